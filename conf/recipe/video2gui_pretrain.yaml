# @package _global_
# Video2GUI (arXiv 2605.14747), stage 1. Pack with the defaults: 32,768 tokens a pack, 4,096 an image.
model:
  path: Qwen/Qwen2.5-VL-7B-Instruct
train:
  tokens: 200e9
  batch_tokens: 8.3e6  # Derived: 200B tokens in 24,000 steps.
optim:
  lr: 2.5e-5
  final: 0.4  # 1e-5
  tower_lr: 8e-6
  tower_final: 1.0
  weight_decay: 0.05
  schedule: cosine  # Ours: the paper names both a cosine and a linear decay.
  warmup: 0.01  # Ours, as are the default betas and clipping.
loss:
  normalize: objective
