# @package _global_
# TongUI (arXiv 2504.12679), as in its released configuration. Pack with --dialect tongui --rate traj=0
# --seq-len 8192 --max-image-tokens 1344.
model:
  path: Qwen/Qwen2.5-VL-3B-Instruct
lora:
  rank: 16
  alpha: 32
  targets: [k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj, attn.proj]
train:
  epochs: 3
  batch_tokens: 7.5e5  # Ours: TongUI's 256 samples a step, taken at 3,000 tokens each.
optim:
  lr: 1e-4
  schedule: cosine
  warmup: 0.1
  final: 0.0  # Ours, like the next two: the defaults of the trainer that TongUI used.
  weight_decay: 0.0
  beta2: 0.999
loss:
  normalize: token
