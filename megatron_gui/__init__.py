"""The trainer: Qwen2.5-VL on Megatron-Core, paying for each screenshot once."""

import logging
import warnings

# Importing Megatron prints a page about optional packages. A run states its kernels in one line instead.
warnings.filterwarnings("ignore", module=r"megatron\.")
warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated")  # Megatron's calls, on a newer torch.
logging.getLogger("megatron").setLevel(logging.ERROR)
