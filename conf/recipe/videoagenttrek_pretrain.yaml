# @package _global_
# VideoAgentTrek (arXiv 2510.19488), stage 1: whole trajectories, with grounding pairs mixed in.
model:
  path: Qwen/Qwen2.5-VL-7B-Instruct
train:
  tokens: 26e9
  batch_tokens: 4e6  # Derived: 26B tokens in 6,500 steps.
objectives:
  action: 0
optim:  # Ours, all of it: the paper gives no optimizer settings.
  lr: 1e-5
  warmup: 0.01
loss:
  normalize: token
