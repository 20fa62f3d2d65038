# @package _global_
# VideoAgentTrek (arXiv 2510.19488), stage 2: conversations with loss on the assistant's turns.
# model.path is the finished stage 1 run.
train:
  tokens: 8e9
  batch_tokens: 2.7e6  # Derived: 8B tokens in 3,000 steps.
optim:  # Ours, all of it: the paper gives no optimizer settings.
  lr: 1e-5
loss:
  normalize: token
