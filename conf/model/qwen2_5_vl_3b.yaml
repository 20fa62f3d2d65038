path: Qwen/Qwen2.5-VL-3B-Instruct
