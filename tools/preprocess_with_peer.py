"""For bench_pack.py, in a peer's own environment: preprocess FOLDER/data.json, and print samples and seconds."""

import json
import os
import sys
import time
from collections.abc import Callable, Sized
from pathlib import Path

CORES, PIXELS, LENGTH = len(os.sched_getaffinity(0)), 4096 * 28 * 28, 32_768


def swift(model: str, folder: Path) -> Callable[[], Sized]:
    from swift.dataset import AddLengthPreprocessor, load_dataset
    from swift.model import get_processor
    from swift.template import get_template

    processor = get_processor(model, model_type="qwen2_5_vl")
    template = get_template(processor, template_type="qwen2_5_vl", max_length=LENGTH, max_pixels=PIXELS)
    template.set_mode("train")
    data = load_dataset([str(folder / "data.json")])[0]
    return lambda: AddLengthPreprocessor(template)(data, num_proc=CORES, load_from_cache_file=False)


def llamafactory(model: str, folder: Path) -> Callable[[], Sized]:
    from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer

    tags = {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}
    tags["system_tag"] = "system"
    columns = {"messages": "messages", "images": "images"}
    about = {"file_name": "data.json", "formatting": "sharegpt", "columns": columns, "tags": tags}
    (folder / "dataset_info.json").write_text(json.dumps({"data": about}))
    settings = {"model_name_or_path": model, "dataset": "data", "dataset_dir": str(folder), "template": "qwen2_vl"}
    limits = {"cutoff_len": LENGTH, "image_max_pixels": PIXELS, "preprocessing_num_workers": CORES}
    run = {"output_dir": str(folder / "unused"), "overwrite_cache": True, "use_cpu": True, "report_to": "none"}
    model_args, data_args, training_args, *_ = get_train_args({**settings, **limits, **run})
    parts = load_tokenizer(model_args)
    template = get_template_and_fix_tokenizer(parts["tokenizer"], data_args)
    return lambda: get_dataset(template, model_args, data_args, training_args, "sft", **parts)["train_dataset"]


if __name__ == "__main__":
    peer, model_folder, data_folder = sys.argv[1:]
    os.environ.update(HF_HOME=f"{data_folder}/cache", MODELSCOPE_CACHE=f"{data_folder}/cache", HF_HUB_OFFLINE="1")
    preprocess = {"swift": swift, "llamafactory": llamafactory}[peer](model_folder, Path(data_folder))
    start = time.perf_counter()
    print(json.dumps([len(preprocess()), time.perf_counter() - start]))
