# Every setting and its default is in megatron_gui/training/config.py, and described in docs/training.md.
defaults:
  - schema
  - _self_
  - recipe: null
  - model: null
