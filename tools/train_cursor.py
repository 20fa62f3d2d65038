"""Train the cursor finder of the pixels route, on made-up videos alone.

    python -m tools.train_cursor data_prep/mining/pixels/cursor.onnx

Needs `pip install onnx`, and the fonts, icons and cursor themes that docs/pixels.md lists.
"""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_prep.mining.pixels.finder import SHAPES, STRIDE, network_input
from tools.cursors.scenes import FRAMES, SIDE, Scene, Studio

CROP, BATCH, SCENES = 96, 16, 200


def network() -> nn.Sequential:
    """For each cell of 4 x 4 pixels: whether a cursor's tip is there, where in it, and the cursor's shape."""
    layers: list[nn.Module] = []
    plan = [
        (2, 16, 4, 2, 1),
        (16, 32, 4, 2, 1),
        (32, 32, 3, 1, 1),
        (32, 32, 3, 1, 2),
        (32, 32, 3, 1, 4),
        (32, 32, 3, 1, 1),
    ]
    for inputs, outputs, kernel, stride, dilation in plan:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation, dilation, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    head = nn.Conv2d(32, 3 + len(SHAPES), 1)
    assert head.bias is not None
    head.bias.data[0] = -4.0
    return nn.Sequential(*layers, head)


def batch(scenes: list[Scene], chance: np.random.Generator) -> tuple[Tensor, Tensor]:
    inputs, cursors = [], []
    for _ in range(BATCH):
        scene, now = scenes[chance.integers(len(scenes))], chance.integers(1, FRAMES)
        before = now if chance.random() < 0.08 else now - 1
        x, y = chance.integers(0, SIDE - CROP, 2)
        inputs.append(network_input(*scene.frames[[before, now], y : y + CROP, x : x + CROP]))
        cursors.append(scene.cursors[now] - np.array([x, y, 0], np.float32))
    return torch.from_numpy(np.stack(inputs)), torch.from_numpy(np.stack(cursors))


def loss(outputs: Tensor, cursors: Tensor) -> Tensor:
    """A focal loss on the cell that holds each tip, forgiving its neighbours, plus the offset and the shape."""
    centres = (torch.arange(CROP // STRIDE) + 0.5) * STRIDE
    grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), -1)  # [rows, columns, 2]
    offsets = (cursors[:, None, None, :, :2] - grid[None, :, :, None]) / STRIDE  # [batch, rows, columns, cursors, 2]
    apart, nearest = offsets.norm(dim=-1).min(-1)
    offset = offsets.gather(3, nearest[..., None, None].expand(-1, -1, -1, 1, 2))[..., 0, :]
    shape = cursors[..., 2].long().gather(1, nearest.flatten(1)).view_as(nearest)
    outputs = outputs.permute(0, 2, 3, 1)
    logit, hit, near = outputs[..., 0], apart < 0.85, apart < 1.6
    belief, forgiven = logit.sigmoid(), torch.exp(-(apart**2) / 4)
    found = -(functional.logsigmoid(logit) * (1 - belief))[hit].sum()
    spared = -(functional.logsigmoid(-logit) * belief * (1 - forgiven) ** 2)[~hit].sum()
    placed = functional.smooth_l1_loss(outputs[..., 1:3][near], offset[near], reduction="sum", beta=0.3)
    named = functional.cross_entropy(outputs[..., 3:][near], shape[near], reduction="sum")
    return (found + spared + 0.1 * (placed + named)) / (2 * BATCH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=12_000)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    studio = Studio(seed=0, screens=min(300, options.steps))
    stock = [studio.sprite() for _ in range(min(3000, options.steps))]
    scenes = [studio.scene(stock) for _ in range(min(SCENES, options.steps // 10))]
    model = network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=options.steps, pct_start=0.1)
    losses = []
    for step in range(options.steps):
        if step % 12 == 0:
            scenes[step // 12 % len(scenes)] = studio.scene(stock)
        inputs, cursors = batch(scenes, studio.chance)
        value = loss(model(inputs.contiguous(memory_format=torch.channels_last)), cursors)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        schedule.step()
        losses.append(value.item())
        if (step + 1) % 250 == 0:
            print(f"step {step + 1}: loss {np.mean(losses[-250:]):.3f}", flush=True)
    free = {name: {0: "windows", 2: f"{name}_rows", 3: f"{name}_columns"} for name in ("frames", "cells")}
    names: dict[str, Any] = {"input_names": ["frames"], "output_names": ["cells"]}
    torch.onnx.export(model.eval(), (inputs,), options.out, dynamo=False, dynamic_axes=free, opset_version=13, **names)


if __name__ == "__main__":
    main()
