# @package _global_
# The tiny preset from nothing on one-step episodes, whose trajectory samples would only repeat their action samples.
train: {steps: 700, global_batch: 2, precision: fp32}
optim: {lr: 2e-3, warmup: 0.05, final: 0.02, weight_decay: 0.0}
objectives: {traj: 0}
parallel: {tp: 1, pp: 1}
kernels: {compile: false}
