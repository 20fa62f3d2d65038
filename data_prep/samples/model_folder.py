"""The small files of a Hugging Face model folder, read without Transformers, which would load torch."""

from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.records.jsonl import read_json

RUN_FILE, CHECKPOINTS = "run.json", "checkpoints"
RUN_BASE = "base"  # Where a training run keeps these files.
AGENT_FILE = "megatron_gui.json"  # Names the dialect of an exported model.
_SMALL_FILES = ["*.json", "*.jinja", "*.txt"]


def fetch_model(name: str, weights: bool = False) -> Path:
    """A local folder as it is, or a Hub repository such as Qwen/Qwen2.5-VL-7B-Instruct through the Hub's cache."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if name.count("/") != 1 or path.is_absolute() or path.parent.exists():
        raise InputError(f"model folder {name} does not exist")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_SMALL_FILES + ["*.safetensors"] * weights))
    except Exception as error:
        raise InputError(f"{name} is not a folder, and the Hugging Face Hub did not give it: {error}") from error


def settings_folder(model: Path) -> Path:
    """Where config.json is, given a model folder, a training run or one of a run's checkpoints."""
    run = model.parent.parent if model.parent.name == CHECKPOINTS else model
    folder = run / RUN_BASE if (run / RUN_FILE).is_file() else model
    if (folder / "config.json").is_file():
        return folder
    raise InputError(f"{model} has no config.json: it is not a Hugging Face model folder, a run or a checkpoint")


def trained_settings(folder: Path) -> dict[str, Any]:
    """The dialect and limits that a run or an export recorded; nothing for any other model."""
    path = folder.parent / RUN_FILE if folder.name == RUN_BASE else folder / AGENT_FILE
    return read_json(path) if path.is_file() else {}


def image_settings(folder: Path) -> dict[str, Any]:
    """Transformers 5 nests them in processor_config.json and prefers that copy; published models have a file."""
    nested = folder / "processor_config.json"
    if nested.is_file() and (settings := read_json(nested).get("image_processor")):
        return settings
    return read_json(folder / "preprocessor_config.json")


def chat_template(folder: Path) -> str:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8")
    for path in (folder / "chat_template.json", folder / "tokenizer_config.json"):
        if path.is_file() and (template := read_json(path).get("chat_template")):
            return template
    raise InputError(f"{folder} has no chat template; copy chat_template.json from the model it was made from")
