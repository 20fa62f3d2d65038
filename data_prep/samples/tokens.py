"""Conversations to token ids in Qwen's ChatML, and back."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import cast

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from data_prep.errors import InputError
from data_prep.records.schema import Objective, Role
from data_prep.samples.conversation import Conversation, Picture, Turn
from data_prep.samples.model_folder import chat_template

IMAGE = -1  # Stands for all the tokens of one image.
CONTROL_TOKENS = ("<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>")
QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True, slots=True)
class Span:
    """Token ids, with one `IMAGE` in the place of each of `pictures`."""

    ids: tuple[int, ...] = ()
    pictures: tuple[Picture, ...] = ()

    @property
    def tokens(self) -> int:
        return len(self.ids) + sum(picture.tokens - 1 for picture in self.pictures)

    def __add__(self, other: "Span") -> "Span":
        return Span(self.ids + other.ids, self.pictures + other.pictures)

    def split(self, at: int) -> tuple["Span", "Span"]:
        before = self.ids[:at].count(IMAGE)
        return Span(self.ids[:at], self.pictures[:before]), Span(self.ids[at:], self.pictures[before:])


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    objective: Objective
    span: Span
    supervised: tuple[tuple[int, int], ...]  # Start and stop in `span.ids` of each reply, with its end-of-turn token.

    @property
    def supervised_tokens(self) -> int:
        return sum(stop - start for start, stop in self.supervised)

    def spread_replies(self) -> Iterator[tuple[int, int]]:
        """`supervised`, counted with every image spread into its tokens."""
        pictures, extra, seen = iter(self.span.pictures), 0, 0
        for start, stop in self.supervised:
            extra += sum(next(pictures).tokens - 1 for _ in range(self.span.ids[seen:start].count(IMAGE)))
            seen = stop
            yield start + extra, stop + extra


class ChatTokenizer:
    def __init__(self, folder: Path, tokenizer: Tokenizer | None = None) -> None:
        self.folder = folder
        try:
            self._tokenizer = tokenizer or Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        except Exception as error:
            raise InputError(f"cannot read {folder / 'tokenizer.json'}: {error}") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # Text that spells a control token stays text.
        special = {t.content: id for id, t in self._tokenizer.get_added_tokens_decoder().items() if t.special}
        if missing := [name for name in CONTROL_TOKENS if name not in special]:
            raise InputError(f"{folder} is not a Qwen2.5-VL model: its tokenizer has no special token {missing[0]}")
        control = [special[name] for name in CONTROL_TOKENS]
        self.turn_start, self.turn_end, self.image_start, self.image_end, self.image = control
        self._text = lru_cache(maxsize=1024)(self._encode_text)

    @classmethod
    def estimating(cls) -> "ChatTokenizer":
        """For counting without a model: each piece that Qwen's tokenizer starts from stands for one token."""
        tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{Han}{1,2}|" + QWEN_SPLIT), "isolated")
        tokenizer.add_special_tokens(list(CONTROL_TOKENS))
        estimator = cls(Path(), tokenizer)
        estimator.default_system = None
        return estimator

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tokenizers that give each id the same meaning, however their files were saved."""
        saved = json.loads(self._tokenizer.to_str())
        meaning = sorted(self._tokenizer.get_vocab().items()), saved["model"].get("merges")
        return hashlib.sha256(json.dumps(meaning).encode()).hexdigest()[:16]

    @cached_property
    def default_system(self) -> str | None:
        """The system prompt that the model's template adds at inference to a conversation without one."""
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        try:
            jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
            text = jinja.from_string(chat_template(self.folder)).render(messages=[{"role": "user", "content": "?"}])
        except TemplateError as error:
            raise InputError(f"cannot render the chat template of {self.folder}: {error}") from error
        match = re.fullmatch(
            r"(?:<\|im_start\|>system\n(.*)<\|im_end\|>\n)?<\|im_start\|>user\n\?<\|im_end\|>\n?", text, re.DOTALL
        )
        if match is None:
            raise InputError(f"the chat template of {self.folder} is not Qwen's ChatML: it renders {text!r}")
        return match[1]

    def encode(self, conversation: Conversation) -> Sample:
        ids: list[int] = []
        supervised = []
        for turn in conversation.turns:
            ids += self._turn(turn, first=not ids)
            if turn.role == "assistant":
                supervised.append((len(ids) - len(self._content(turn.parts)) - 1, len(ids)))
        pictures = tuple(part for turn in conversation.turns for part in turn.parts if isinstance(part, Picture))
        return Sample(conversation.id, conversation.objective, Span(tuple(ids), pictures), tuple(supervised))

    def count(self, turns: Iterable[Turn]) -> int:
        """The tokens that these turns add to a conversation that has begun."""
        return sum(
            len(self._turn(turn, first=False)) + sum(p.tokens - 1 for p in turn.parts if isinstance(p, Picture))
            for turn in turns
        )

    def decode(self, span: Span) -> list[Turn]:
        turns, pictures = [], iter(span.pictures)
        start = 0
        while start < len(span.ids):
            start = span.ids.index(self.turn_start, start) + 1
            stop = span.ids.index(self.turn_end, start)
            body = [id for id in span.ids[start:stop] if id not in (self.image_start, self.image_end)]
            parts: list[str | Picture] = []
            for is_image, run in itertools.groupby(body, IMAGE.__eq__):
                ids = list(run)
                parts += [next(pictures) for _ in ids] if is_image else [self.decode_text(ids)]
            role, _, text = cast(str, parts[0]).partition("\n")
            turns.append(Turn(cast(Role, role), tuple(part for part in (text, *parts[1:]) if part)))
            start = stop + 1
        return turns

    def decode_text(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(list(ids), skip_special_tokens=False)

    def _turn(self, turn: Turn, first: bool) -> list[int]:
        header = f"{turn.role}\n"
        if turn.role == "assistant":  # At inference the header ends the prompt, so it cannot merge with the reply.
            body = [*self._text(header), *self._content(turn.parts)]
        else:
            body = self._content((header, *turn.parts))
        return [*(() if first else self._text("\n")), self.turn_start, *body, self.turn_end]

    def _content(self, parts: Iterable[str | Picture]) -> list[int]:
        ids: list[int] = []
        for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                ids += self._text("".join(cast(Iterable[str], run)))
            else:
                ids += [self.image_start, IMAGE, self.image_end] * len(list(run))
        return ids

    def _encode_text(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)
