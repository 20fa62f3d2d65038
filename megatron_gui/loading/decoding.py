"""Encoded screenshots to resized RGB pixels, through DALI or, where that is not installed, torchvision."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import InterpolationMode, resize

from data_prep.errors import InputError
from data_prep.records.geometry import Size


class ImageDecoder(Protocol):
    name: str

    def __call__(self, images: Sequence[bytes], sizes: Sequence[Size]) -> list[Tensor]:
        """uint8 [height, width, 3], resized as Qwen's processor does: bicubic, with antialiasing."""


class TorchvisionDecoder:
    """The processor's own steps, so its very pixels: Pillow decodes, as torchvision is dropping its decoders."""

    name = "torchvision"

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)

    def __call__(self, images: Sequence[bytes], sizes: Sequence[Size]) -> list[Tensor]:
        return list(self._pool.map(self._decode, images, sizes))

    @staticmethod
    def _decode(image: bytes, size: Size) -> Tensor:
        pixels = torch.from_numpy(np.array(Image.open(io.BytesIO(image)).convert("RGB"))).permute(2, 0, 1)
        return resize(pixels, [size.height, size.width], InterpolationMode.BICUBIC, antialias=True).permute(1, 2, 0)


class DaliDecoder:
    BATCH = 64

    def __init__(self, threads: int, device: torch.device) -> None:
        from nvidia import dali

        self._on_gpu = device.type == "cuda"
        self.name = "DALI (nvJPEG)" if self._on_gpu else "DALI (CPU)"
        # No prefetching here: the loader already runs ahead, and it alone knows the position in the data.
        self._pipeline = dali.Pipeline(self.BATCH, threads, device.index, prefetch_queue_depth=1)
        with self._pipeline:
            pixels = dali.fn.decoders.image(
                dali.fn.external_source(name="images"),
                device="mixed" if self._on_gpu else "cpu",
                output_type=dali.types.RGB,
                adjust_orientation=False,
                jpeg_fancy_upsampling=True,
            )
            # Across, then down, clipping to 8 bits between as Pillow does. One pass rings differently around text.
            cubic = {"interp_type": dali.types.INTERP_CUBIC, "mode": "stretch"}
            pixels = dali.fn.resize(pixels, resize_x=dali.fn.external_source(name="widths"), **cubic)
            self._pipeline.set_outputs(
                dali.fn.resize(pixels, resize_y=dali.fn.external_source(name="heights"), **cubic)
            )
        self._pipeline.build()

    def __call__(self, images: Sequence[bytes], sizes: Sequence[Size]) -> list[Tensor]:
        decoded = []
        for batch in (slice(start, start + self.BATCH) for start in range(0, len(images), self.BATCH)):
            (outputs,) = self._pipeline.run(
                images=[np.frombuffer(image, np.uint8) for image in images[batch]],
                widths=np.array([size.width for size in sizes[batch]], np.float32),
                heights=np.array([size.height for size in sizes[batch]], np.float32),
            )
            decoded += [torch.from_dlpack(output).clone() for output in outputs]
            if self._on_gpu:  # The copies must be done before DALI reuses its buffers. Only this thread waits.
                torch.cuda.current_stream().record_event().synchronize()
        return decoded


def make_decoder(choice: str, threads: int, device: torch.device) -> ImageDecoder:
    installed = find_spec("nvidia") is not None and find_spec("nvidia.dali") is not None
    if choice == "dali" and not installed:
        raise InputError("data.decoder=dali, but DALI is not installed: install the `dali` extra")
    return DaliDecoder(threads, device) if installed and choice != "torchvision" else TorchvisionDecoder(threads)
