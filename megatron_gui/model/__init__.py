"""The mathematics of Qwen2.5-VL, and how its weights map to Hugging Face folders."""
