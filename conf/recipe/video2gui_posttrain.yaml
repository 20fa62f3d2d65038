# @package _global_
# Video2GUI (arXiv 2605.14747), stage 2: about 15B tokens. model.path is the finished stage 1 run.
train:
  epochs: 3
  batch_tokens: 7.5e6  # Derived: 15B tokens in 2,000 steps.
optim:
  lr: 1e-5
  final: 0.1  # 1e-6
  tower_lr: 8e-6
  tower_final: 0.1  # 8e-7
  weight_decay: 0.05
  schedule: cosine  # Ours: the paper names both a cosine and a linear decay.
  warmup: 0.03  # Ours, as are the default betas and clipping.
loss:
  normalize: token  # Ours: each dataset of the mixture counts by its tokens.
