"""The files of a Hugging Face folder, with weights in either layout of names."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_json
from data_prep.records.jsonl import read_json
from megatron_gui.model.store import Rectangle, Store, open_safetensors, write_safetensors

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SETTINGS = ("*config.json", "*token*.json", "chat_template.*", "vocab.json", "merges.txt", "LICENSE*")
FILE_BYTES = 4 * 10**9
DTYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16, "F64": torch.float64, "I64": torch.int64}


class TensorInfo(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return torch.Size(self.shape).numel() * DTYPES[self.dtype].itemsize


Inventory = dict[str, TensorInfo]  # By the names in the files.


def published_name(key: str) -> str:
    """Transformers 4.52 and later put `model.visual` and `model.language_model` where checkpoints had less."""
    if key.startswith("model.visual."):
        return key.removeprefix("model.")
    return key.replace("model.language_model.", "model.", 1)


def loaded_name(name: str) -> str:
    """The other way: the module's name in a model that Transformers has loaded."""
    return f"model.{name}" if name.startswith("visual.") else name.replace("model.", "model.language_model.", 1)


def add_folder(store: Store, folder: Path) -> Inventory:
    if (folder / SINGLE).is_file():
        files = [SINGLE]
    elif (folder / INDEX).is_file():
        files = sorted(set(read_json(folder / INDEX)["weight_map"].values()))
    else:
        raise InputError(f"{folder} has neither {SINGLE} nor {INDEX}; pickled .bin weights are not read")
    inventory = {}
    for file in map(open_safetensors, (folder / name for name in files)):
        for key in file.keys():  # noqa: SIM118
            header = file.get_slice(key)
            inventory[key] = TensorInfo(header.get_dtype(), tuple(header.get_shape()))
            if inventory[key].dtype not in DTYPES:
                raise InputError(f"{key} in {folder} is {inventory[key].dtype}; quantized weights cannot be trained")
            store.add(published_name(key), Rectangle.whole(inventory[key].shape), partial(file.get_tensor, key))
    return inventory


def copy_settings(source: Path, target: Path) -> None:
    """The config, tokenizer, chat template and processor, byte for byte."""
    target.mkdir(parents=True, exist_ok=True)
    for pattern in SETTINGS:
        for path in source.glob(pattern):
            shutil.copyfile(path, target / path.name)


def write_weights(folder: Path, inventory: Inventory, read: Callable[[str, tuple[int, ...]], Tensor]) -> None:
    """`read` takes a published name and a shape. Only one file's tensors are in memory at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    files = list(_files(inventory))
    names = [f"model-{n:05d}-of-{len(files):05d}.safetensors" for n in range(1, len(files) + 1)]
    if len(files) == 1:
        names = [SINGLE]
    else:
        weight_map = {key: name for name, keys in zip(names, files, strict=True) for key in keys}
        size = sum(info.bytes for info in inventory.values())
        write_json(folder / INDEX, {"metadata": {"total_size": size}, "weight_map": weight_map})
    for name, keys in zip(names, files, strict=True):
        tensors = {
            key: read(published_name(key), inventory[key].shape).to(DTYPES[inventory[key].dtype]) for key in keys
        }
        write_safetensors(folder / name, tensors)


def _files(inventory: Inventory) -> Iterator[list[str]]:
    keys: list[str] = []
    size = 0
    for key, info in inventory.items():
        if keys and size + info.bytes > FILE_BYTES:
            yield keys
            keys, size = [], 0
        keys.append(key)
        size += info.bytes
    yield keys
