# NVIDIA's PyTorch image brings Transformer Engine, Apex and DALI, all built for its own torch.
ARG NGC_TAG=26.04-py3
FROM nvcr.io/nvidia/pytorch:${NGC_TAG}

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/megatron-gui
COPY pyproject.toml README.md ./
COPY conf conf
COPY data_prep data_prep
COPY megatron_gui megatron_gui
COPY tools tools

# Pinned to what the image has, pip fails rather than replace its torch, which would break those three.
RUN pip list --format=freeze | grep -iE '^(torch|torchvision|triton|pytorch.triton|numpy)==' > /opt/image-pins.txt \
    && pip install --no-cache-dir --constraint /opt/image-pins.txt . \
    && megatron-gui --help

WORKDIR /workspace
CMD ["megatron-gui", "--help"]
