"""The benchmark's peer: a Transformers training loop with every setting in its favour.

No padding, no recomputation, fused AdamW without fp32 master weights, logits on supervised positions only, and
images prepared ahead in workers. On a GPU, samples are packed and attention is FlashAttention 2 over variable lengths.
The CPU has no such kernel, so there each sample is a micro-batch.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.utils.data import DataLoader, Dataset
from transformers import AutoConfig, Qwen2_5_VLModel
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from data_prep.jobs.pool import available_cores
from data_prep.records.schema import Chat
from tools.reference import IGNORED, Encoder, load_model

ON_GPU = torch.cuda.is_available()


class MicroBatches(Dataset[dict[str, Any]]):
    def __init__(self, model: Path, unpacked: Path, samples: Sequence[Chat], seq_len: int, dtype: torch.dtype) -> None:
        self.encode, self.dtype = Encoder(model, unpacked), dtype
        with torch.device("meta"):
            self.positions = Qwen2_5_VLModel(AutoConfig.from_pretrained(model)).get_rope_index
        self.encode(samples[0])  # The first call sets the tokenizer up, which is not safe in threads.
        self.supervised = Counter[str]()
        self.bins: list[list[Chat]] = []
        sized = []
        with ThreadPoolExecutor(available_cores()) as pool:
            all_labels = list(pool.map(lambda sample: self.encode(sample)["labels"], samples))
        for sample, labels in zip(samples, all_labels, strict=True):
            self.supervised[sample.objective] += int((labels != IGNORED).sum())
            sized.append((labels.numel(), sample))
        room: list[int] = []
        for size, sample in sorted(sized, key=lambda pair: -pair[0]):  # First fit, largest first.
            place = next((i for i, left in enumerate(room) if ON_GPU and size <= left), len(room))
            if place == len(room):
                room.append(seq_len)
                self.bins.append([])
            room[place] -= size
            self.bins[place].append(sample)

    def __getitem__(self, index: int) -> dict[str, Any]:
        samples = self.bins[index % len(self.bins)]
        rows = [self.encode(sample) for sample in samples]
        labels, lengths = torch.cat([row["labels"][0] for row in rows]), [row["labels"].numel() for row in rows]
        weights = torch.tensor([1 / self.supervised[s.objective] for s in samples]).repeat_interleave(
            torch.tensor(lengths)
        )
        positions = (self.positions(r["input_ids"], r["mm_token_type_ids"], r["image_grid_thw"])[0] for r in rows)
        supervised = (labels != IGNORED).nonzero().squeeze(1)
        return {
            "input_ids": torch.cat([row["input_ids"] for row in rows], 1),
            "position_ids": torch.cat(list(positions), 2),
            "pixel_values": torch.cat([row["pixel_values"].to(self.dtype) for row in rows]),
            "image_grid_thw": torch.cat([row["image_grid_thw"] for row in rows]),
            "starts": torch.tensor([0, *accumulate(lengths)], dtype=torch.int32),
            "longest": max(lengths),
            "supervised": supervised,
            "targets": labels[supervised],
            "weights": weights[supervised],
        }


class PackedAttention:
    """What `flash_attention_2` does, on torch's copy of that kernel, so that the flash-attn package is not needed."""

    starts: Tensor
    longest: int

    @torch.compiler.disable
    def __call__(
        self, module: Any, q: Tensor, k: Tensor, v: Tensor, *_mask: Any, **options: Any
    ) -> tuple[Tensor, None]:
        q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
        starts, longest = options.get("cu_seq_lens_q", self.starts), int(options.get("max_length_q", self.longest))
        window = (-1, 0) if module.is_causal else (-1, -1)
        grouped = {"enable_gqa": True} if "enable_gqa" in (varlen_attn.__kwdefaults__ or {}) else {}
        out: Any = varlen_attn(q, k, v, starts, starts, longest, longest, window_size=window, **grouped)  # type: ignore[arg-type]
        return out.unsqueeze(0), None


class Peer:
    def __init__(self, model: Path, dtype: torch.dtype, compiled: bool) -> None:
        self.folder, self.dtype = model, dtype
        self.model = load_model(model, dtype, "cuda" if ON_GPU else "cpu")
        self.attention = PackedAttention()
        if ON_GPU:
            ALL_ATTENTION_FUNCTIONS["flash_attention_2"] = self.attention
            for config in (self.model.config.text_config, self.model.config.vision_config):
                config._attn_implementation_internal = "flash_attention_2"
        if compiled:
            _compile_pointwise_parts(self.model)
        # A rate of zero does the same work, and keeps every workload's loss comparable with ours.
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.0, fused=True)

    def steps(self, unpacked: Path, samples: Sequence[Chat], seq_len: int, count: int) -> Iterator[dict[str, float]]:
        data = MicroBatches(self.folder, unpacked, samples, seq_len, self.dtype)
        workers = max(1, available_cores() - 2)
        order = range(count * len(data.bins))
        # Spawned, as they would be in this spawned process, the workers take minutes to start one after another.
        batches = iter(
            DataLoader(
                data, None, sampler=order, num_workers=workers, pin_memory=ON_GPU, multiprocessing_context="fork"
            )
        )
        for _ in range(count):
            start = time.perf_counter()
            loss = torch.stack([self._backward(next(batches)) for _ in data.bins]).sum()
            norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            yield {"loss": loss.item(), "grad_norm": norm.item(), "step_seconds": time.perf_counter() - start}

    def _backward(self, batch: dict[str, Any]) -> Tensor:
        self.attention.longest = batch.pop("longest")
        batch = {name: value.to(self.model.device, non_blocking=True) for name, value in batch.items()}
        self.attention.starts, targets, weights = (batch.pop(name) for name in ("starts", "targets", "weights"))
        logits = self.model(logits_to_keep=batch.pop("supervised") - 1, **batch, use_cache=False).logits[0]
        loss = (torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none") * weights).sum()
        loss.backward()
        return loss.detach()


def _compile_pointwise_parts(model: Any) -> None:
    """Norms, MLPs and rotary embeddings, as Liger would fuse them. Whole layers break at variable-length attention."""
    from transformers.models.qwen2_5_vl import modeling_qwen2_5_vl as modeling

    for module in model.modules():
        if type(module).__name__.endswith(("RMSNorm", "MLP")):
            module.compile(dynamic=True)
    for name in [name for name in vars(modeling) if name.startswith("apply_") and "rotary" in name]:
        setattr(modeling, name, torch.compile(getattr(modeling, name), dynamic=True))
