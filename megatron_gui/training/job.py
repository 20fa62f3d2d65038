"""Everything about a run that follows from its settings and the machine, worked out before any model is built."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import torch

from data_prep.errors import InputError
from data_prep.jobs.locations import location
from data_prep.samples.model_folder import fetch_model, settings_folder
from data_prep.samples.tokens import ChatTokenizer
from megatron_gui.loading.corpus import Corpus, PackRef
from megatron_gui.loading.order import Order, round_batch
from megatron_gui.model.kernels import Kernels
from megatron_gui.model.layout import Layout, check_sizes
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.tuning import Tuning
from megatron_gui.parallel.cost import CostModel, deal
from megatron_gui.parallel.launch import Seat
from megatron_gui.parallel.memory import MemoryModel
from megatron_gui.parallel.planner import Planner, Request
from megatron_gui.training.checkpoint import list_checkpoints
from megatron_gui.training.config import Config
from megatron_gui.training.limits import check_limits

DEFAULT_BATCH_PACKS = 8
H100_BYTES = 79.2 * 2**30


@dataclass(frozen=True)
class Machine:
    device_type: str
    name: str
    ranks: int
    ranks_per_node: int
    rank_bytes: float

    @classmethod
    def at_hand(cls, config: Config, seat: Seat | None) -> "Machine":
        """Without a launcher: every GPU unless parallel.dp says less, or as many CPU ranks as the layout names."""
        parallel, gpus = config.parallel, torch.cuda.device_count()
        named = math.prod(max(1, size or 1) for size in (parallel.tp, parallel.pp, parallel.dp))
        ranks = gpus if gpus and parallel.dp is None else named
        ranks, local = (seat.ranks, seat.local_ranks) if seat else (ranks, ranks)
        if not gpus:
            return cls("cpu", "CPU", ranks, local, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / local)
        if not seat and ranks > gpus:
            raise InputError(f"the layout has {ranks} ranks but this machine has {gpus} GPUs; submit it to more nodes")
        gpu = torch.cuda.get_device_properties(0)
        return cls("cuda", gpu.name, ranks, local, gpu.total_memory)


class Job:
    """Building one refuses whatever cannot work."""

    def __init__(self, config: Config, machine: Machine) -> None:
        check_limits(config)
        self.config, self.machine, self.run_dir = config, machine, Path(config.run.dir).expanduser().resolve()
        self.folder = settings_folder(self._model_or_run())
        self.shape, self.tokenizer = ModelShape.read(self.folder), ChatTokenizer(self.folder)
        check_sizes(self.shape.decoder, config.parallel.tp, config.parallel.pp)
        model, lora = config.model, config.lora
        self.tuning = Tuning(not model.freeze_tower, not model.freeze_decoder, lora.rank, lora.alpha, (*lora.targets,))
        if not self.tuning.trained_tensors(self.shape):
            raise InputError("model.freeze_tower, model.freeze_decoder and lora.targets leave no weight to train")
        self.cost = CostModel(self.shape, self.tuning)
        self._open_data()
        self._set_length()
        self.kernels = self._choose_kernels()

    @cached_property
    def layout(self) -> Layout:
        return self.planner.choose(self.request, self.machine.ranks, self.machine.ranks_per_node)

    @property
    def request(self) -> Request:
        parallel, recompute = self.config.parallel, self.config.recompute
        sizes = (parallel.tp, parallel.pp, parallel.dp)
        return Request(*sizes, parallel.first_stage_layers, recompute.tower, recompute.decoder)

    @cached_property
    def planner(self) -> Planner:
        largest = self.corpus.largest()
        memory = MemoryModel(self.shape, self.tuning, self.kernels.dtype.itemsize, largest)
        return Planner(self.cost, memory, self.corpus.typical(), self.batch_packs, self.machine.rank_bytes)

    def packs(self, step: int) -> list[PackRef]:
        """The global batch of a step, counted from 1. Skipping a pack or a step moves no other."""
        if step in self.config.train.skip_steps:
            return []
        drawn = self.order.packs((step - 1) * self.batch_packs, min(step * self.batch_packs, self.total_packs))
        return [ref for ref in drawn if ref not in self.skipped]

    def validation_packs(self, step: int) -> list[PackRef]:
        """The same packs each time, after every so many steps and after the last."""
        settings = self.config.validation
        if self.validation is None or (step % settings.every and step != self.steps):
            return []
        order = Order(self.validation.tokens, None, seed=0)
        return order.packs(0, min(settings.packs, order.epoch_packs))

    def hands(self, corpus: Corpus, packs: Sequence[PackRef], ranks: int) -> list[list[PackRef]]:
        """The packs of each data-parallel rank, dealt by cost.

        The costliest go in the middle, since a pipeline fills and drains at the pace of the first and the last.
        """
        hands = deal([self.cost.flops(counts) for counts in corpus.counts(packs)], ranks)
        return [[packs[i] for i in (*hand[1::2][::-1], *hand[::2])] for hand in hands]

    def _model_or_run(self) -> Path:
        """A run with a checkpoint has its own copy of the model's settings, and no longer needs the model."""
        if list_checkpoints(self.run_dir) and not Path(self.config.model.path).expanduser().is_dir():
            return self.run_dir
        return fetch_model(self.config.model.path)

    def _open_data(self) -> None:
        data, tower = self.config.data, self.shape.tower
        objectives = [name for name, weight in vars(self.config.objectives).items() if weight]
        folders = [location(path) for path in (data.path if isinstance(data.path, list) else [data.path])]
        if not folders or (data.weights and (len(data.weights) != len(folders) or min(data.weights) <= 0)):
            raise InputError(f"data.weights needs one number above zero for each of the {len(folders)} in data.path")
        self.corpus = Corpus(folders, objectives)
        self.validation = Corpus([location(data.validation)], objectives, held_out=True) if data.validation else None
        for corpus in filter(None, (self.corpus, self.validation)):
            corpus.check_fits(self.tokenizer, tower.patch * tower.merge, like=self.corpus)
        self.skipped = set(map(self.corpus.find, data.skip_packs))
        self.order = Order(self.corpus.tokens, data.weights, self.config.train.seed)

    def _set_length(self) -> None:
        train, order = self.config.train, self.order
        by_tokens = train.batch_tokens and round_batch(train.batch_tokens / order.mean_tokens)
        self.batch_packs = int(train.global_batch or by_tokens or min(DEFAULT_BATCH_PACKS, order.epoch_packs))
        if train.steps is not None:
            self.total_packs = train.steps * self.batch_packs
        elif train.tokens is not None:
            self.total_packs = order.steps_to(train.tokens, self.batch_packs) * self.batch_packs
        else:
            self.total_packs = max(1, round((train.epochs or 0) * order.epoch_packs))
        self.steps = math.ceil(self.total_packs / self.batch_packs)

    def _choose_kernels(self) -> Kernels:
        on_gpu, chosen, precision = self.machine.device_type == "cuda", self.config.kernels, self.config.train.precision
        wide = precision == "fp32" or (precision == "auto" and not on_gpu)
        available = on_gpu and not wide and find_spec("transformer_engine") is not None
        engine = available if chosen.transformer_engine is None else chosen.transformer_engine
        if (engine and not available) or (precision == "fp8" and not engine):
            raise InputError(
                "train.precision=fp8 and kernels.transformer_engine=true need a GPU and Transformer Engine, which "
                "the Dockerfile's image has. Without them use train.precision=bf16"
            )
        return Kernels(
            dtype=torch.float32 if wide else torch.bfloat16,
            attention="cpu" if not on_gpu else "plain" if wide else "cuda",
            compiled=on_gpu if chosen.compile is None else chosen.compile,
            transformer_engine=engine,
            fp8=precision == "fp8",
        )
