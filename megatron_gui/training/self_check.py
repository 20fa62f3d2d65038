"""Before training, compare the chosen kernels with plain torch, and refuse to train if they disagree.

The subject is the run's own model cut to one layer and two tower blocks, so the kernels see their real head sizes and
widths. The pack has a long shared prefix, short branches, ragged windows and text alone.
"""

import io
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch import distributed as dist

from data_prep.records.geometry import Size
from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import IMAGE, Sample, Span
from data_prep.shards.pack import Group, Pack
from megatron_gui.loading.collate import Collator
from megatron_gui.loading.decoding import ImageDecoder, TorchvisionDecoder
from megatron_gui.model.batch import to_device
from megatron_gui.model.build import build_model
from megatron_gui.model.fused import compiling
from megatron_gui.model.kernels import Kernels
from megatron_gui.model.layout import Layout
from megatron_gui.model.presets import random_tensor
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.store import Rectangle, Store
from megatron_gui.model.tuning import Tuning
from megatron_gui.parallel.groups import Rank
from megatron_gui.parallel.stopping import RunFailed
from megatron_gui.training.job import Job

VOCABULARY = 1024
PIXEL_TOLERANCE = 1.0  # The mean difference from Pillow, of 255.


def self_check(job: Job, rank: Rank, decoder: ImageDecoder | None) -> str | None:
    """Says what it found. The test suite covers the eager CPU kernels, so with those only pixels are checked."""
    kernels, errors = job.kernels, {"pixels": _pixel_error(decoder) if decoder else 0.0}
    if checked := kernels.attention == "cuda" or kernels.compiled:
        errors |= kernel_errors(job.shape, job.layout.tp, rank, kernels)
    worst = torch.tensor(list(errors.values()), dtype=torch.float64, device=rank.device).nan_to_num(torch.inf)
    dist.all_reduce(worst, dist.ReduceOp.MAX)
    errors = dict(zip(errors, worst.tolist(), strict=True))
    if (pixels := errors.pop("pixels")) > PIXEL_TOLERANCE:
        raise RunFailed(f"self-check: decoded pixels are off by {pixels:.1f} of 255; try data.decoder=torchvision")
    if not checked:
        return None
    name, tolerance = (
        max(errors, key=errors.__getitem__),
        0.25 if kernels.fp8 else 0.05 if kernels.dtype.itemsize == 2 else 1e-3,
    )
    if errors[name] > tolerance:
        raise RunFailed(
            f"self-check: with {kernels}, {name} is off by {errors[name]:.1%} from plain torch. Refusing to train; "
            "kernels.transformer_engine=false, kernels.compile=false and train.precision=fp32 each rule out one cause"
        )
    return f"self-check passed: loss and gradients within {errors[name]:.1%} of plain fp32 torch"


def kernel_errors(full: ModelShape, tp: int, rank: Rank, kernels: Kernels) -> dict[str, float]:
    tower = full.tower.model_copy(update={"depth": 2, "full_blocks": (1,)})
    decoder = full.decoder.model_copy(update={"layers": 1, "vocab": VOCABULARY * tp})
    shape, store = full.model_copy(update={"tower": tower, "decoder": decoder}), Store("the self-check")
    for name, size in shape.tensors().items():
        store.add(name, Rectangle.whole(size), partial(random_tensor, name, size, 0, rank.device))
    pack = _branched_pack(tower.patch * tower.merge)
    expected = _loss_and_gradients(shape, tp, rank, Kernels(torch.float32, "plain"), store, pack)
    found = _loss_and_gradients(shape, tp, rank, kernels, store, pack)
    return {name: float((found[name] - value).norm() / value.norm()) for name, value in expected.items()}


def _loss_and_gradients(
    shape: ModelShape, tp: int, rank: Rank, kernels: Kernels, store: Store, pack: Pack
) -> dict[str, Tensor]:
    model, placements = build_model(shape, Layout(tp, 1, (1,)), 0, rank.device, kernels, Tuning(), store)
    for parameter in placements:  # As Megatron's DDP sets them up: fused accumulation writes there, and says so.
        vars(parameter).update(
            main_grad=torch.zeros_like(parameter, dtype=torch.float32), grad_added_to_main_grad=False
        )
    collate = Collator(shape, kernels.attention, TorchvisionDecoder(1), rank.tp, tp, kernels.token_multiple(tp))
    with compiling(kernels.compiled):
        losses = model(to_device(collate(pack), rank.device))
        losses.mean().backward()
    results = {"the loss": losses.detach()}
    for name, parameter in model.named_parameters():
        flags = vars(parameter)
        gradient = flags["main_grad"] if flags["grad_added_to_main_grad"] else flags["main_grad"].add_(parameter.grad)
        if not placements[parameter].split:
            dist.all_reduce(gradient, group=model.tp)
        results[f"the gradient of {name}"] = gradient
    return results


def _screenshot(size: Size, format: str) -> bytes:
    random = np.random.RandomState(size.width)
    image = Image.fromarray(random.randint(0, 256, (9, 16, 3), np.uint8)).resize(size, Image.Resampling.NEAREST)
    for top in range(0, size.height, 40):
        ImageDraw.Draw(image).text((top, top), f"File Edit View {top}", "black")
    encoded = io.BytesIO()
    image.save(encoded, format)
    return encoded.getvalue()


def _pixel_error(decoder: ImageDecoder) -> float:
    images, size = [_screenshot(Size(640, 360), format) for format in ("PNG", "JPEG")], Size(476, 280)
    expected = (np.asarray(Image.open(io.BytesIO(image)).resize(size, Image.Resampling.BICUBIC)) for image in images)
    found = (pixels.cpu().numpy() for pixels in decoder(images, [size, size]))
    return max(np.abs(a.astype(float) - b).mean() for a, b in zip(found, expected, strict=True))


def _branched_pack(unit: int) -> Pack:
    random = np.random.RandomState(0)

    def text(length: int) -> Span:
        return Span(tuple(random.randint(VOCABULARY, size=length).tolist()))

    def branch(span: Span, reply: int) -> Sample:
        return Sample("check", "chat", span, ((len(span.ids) - reply, len(span.ids)),))

    large, small = (Picture(f"{w}.png", Size(w * unit, h * unit), unit) for w, h in ((39, 27), (7, 5)))
    first, second = (text(9) + Span((IMAGE,), (picture,)) for picture in (large, small))
    groups = (
        Group(first, (branch(text(40) + second + text(150), 120), branch(text(70), 60), branch(text(33), 30))),
        Group(second, (branch(text(50), 45), branch(text(21), 20), branch(text(37), 30))),
        Group(Span(), (branch(text(90), 50),)),
    )
    return Pack(groups, {picture.name: _screenshot(picture.size, "PNG") for picture in (large, small)})
