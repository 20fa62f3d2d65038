"""Everything about mining that can be set, from a YAML file and KEY=VALUE overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from data_prep.errors import InputError, reason
from data_prep.mining.annotators.config import AnnotatorConfig
from data_prep.records.actions import Quantity, Strict
from data_prep.samples.dialects import get_dialect

DEFAULT = "default"
_NOT_DECISIVE = {"annotators", "stages", "budget", "cache", "actions_per_minute", "download"}
Share = Annotated[float, Field(ge=0, le=1)]
Score = Annotated[float, Field(ge=1, le=5)]


class Download(Strict):
    max_height: int = Field(1080, gt=0)
    delay: Quantity = 1  # Seconds between searches, and between requests to an article's site.
    options: dict[str, Any] = Field(default_factory=dict)  # Passed to yt-dlp's YoutubeDL, such as cookiefile.


class Metadata(Strict):
    enabled: bool = True
    student: Path | None = None
    threshold: Share = 0.5


class Quality(Strict):
    enabled: bool = True
    student: Path | None = None
    minimum: tuple[Score, Score, Score] | None = None  # Topic, clarity, recording.


class TongUi(Strict):
    dialect: str | None = None  # That of the labelling agent. Without one, any model answers in JSON.
    max_image_tokens: int = Field(3000, ge=100)
    min_score: int = Field(3, ge=0, le=5)

    @field_validator("dialect")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None:
            get_dialect(name)
        return name


class Settings(Strict):
    model_config = ConfigDict(hide_input_in_errors=True)

    annotators: dict[str, AnnotatorConfig]
    stages: dict[str, str] = Field(default_factory=dict)  # The annotator of each stage that does not use the default.
    budget: Quantity | None = None
    cache: Path | None = None
    paper: bool = False
    max_seconds: float | None = Field(None, gt=0)
    window_seconds: float = Field(240, ge=5, le=240)
    actions_per_minute: float = Field(11, gt=0)  # For estimates only.
    whisper: str | None = "openai/whisper-base"
    download: Download = Download()
    metadata: Metadata = Metadata()
    quality: Quality = Quality()
    tongui: TongUi = TongUi()

    @model_validator(mode="after")
    def _stages_have_annotators(self) -> Self:
        if unknown := set(self.stages.values()) - set(self.annotators):
            raise ValueError(f"stages use {', '.join(sorted(unknown))}, which is not among the annotators")
        return self

    def annotator_name(self, stage: str) -> str:
        return self.stages.get(stage, DEFAULT)

    def annotator(self, stage: str) -> AnnotatorConfig:
        return self.annotators[self.annotator_name(stage)]

    def decisive(self) -> dict[str, Any]:
        """What can change the records, apart from the annotators."""
        return self.model_dump(exclude=_NOT_DECISIVE, exclude_defaults=True)


def load_settings(file: Path | None = None, overrides: Sequence[str] = (), **given: Any) -> Settings:
    """Later wins: the file, then `given`, then the overrides."""
    import yaml
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    if bare := next((text for text in overrides if "=" not in text), None):
        raise InputError(f"--set takes KEY=VALUE, not {bare!r}")
    try:
        base = {"annotators": {DEFAULT: {"backend": "gemini"}}}
        stored: Any = OmegaConf.load(file) if file else {}
        merged = OmegaConf.merge(base, stored, given, OmegaConf.from_dotlist(list(overrides)))
        # Unresolved, so that ${oc.env:...} cannot copy a key into what is stored.
        return Settings.model_validate(OmegaConf.to_container(merged, resolve=False))
    except ValidationError as error:
        raise InputError(f"bad mining setting: {reason(error)}") from None
    except (OSError, TypeError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"cannot read the settings{f' in {file}' if file else ''}: {error}") from error
