"""The JSON files that describe what we store. Each names the version of its format."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from data_prep.errors import InputError, reason
from data_prep.records.jsonl import read_json


class Versioned(BaseModel):
    format_version: int = 1  # A subclass whose format changes raises this default, and migrates older files.

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = read_json(path)
        if fields.get("format_version", 0) > cls.model_fields["format_version"].default:
            raise InputError(f"{path} has format {fields['format_version']}; upgrade megatron-gui to read it")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {reason(error)}") from error
