"""Pages for packs, as the model sees them. Text and targets are read back from the stored tokens."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from PIL import Image

from data_prep.review.drawing import answered, as_seen
from data_prep.review.viewer.pages import Mark, Page, Section, Shot, Text, fields
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import get_dialect
from data_prep.samples.tokens import IMAGE, ChatTokenizer, Span
from data_prep.shards.pack import Group
from data_prep.shards.reader import Shards


class Packs:
    def __init__(self, shards: Shards) -> None:
        self._shards, self._read = shards, lru_cache(4)(shards.read)
        self._tokenizer, self._dialect = ChatTokenizer(shards.folder), get_dialect(shards.manifest.dialect)

    def count(self) -> int:
        return len(self._shards)

    def page(self, number: int) -> Page:
        pack = self._read(range(len(self._shards))[number])
        counts, numbers = pack.counts(), {picture: place for place, picture in enumerate(pack.pictures)}
        names = ("samples", "images", "tokens", "computed_tokens", "supervised_tokens")
        about = Section(title="Pack", parts=fields(**{name: f"{getattr(counts, name):,}" for name in names}))
        sections = [section for group in pack.groups for section in self._sections(group, numbers)]
        return Page(title=self._shards.key(number), sections=[about, *sections])

    def image(self, number: int, image: int) -> Image.Image:
        pack = self._read(range(len(self._shards))[number])
        return as_seen(pack, pack.pictures[image])

    def _sections(self, group: Group, numbers: dict[Picture, int]) -> list[Section]:
        """A reply's target is drawn on the last image before it, which may be the prefix's."""
        shared = list(self._parts(group.prefix, (), numbers))
        title = f"Prefix of {group.prefix.tokens:,} tokens, computed once for {len(group.branches)} samples"
        sections = [Section(title=title, parts=shared, style="prefix")] * bool(shared)
        for number, branch in enumerate(group.branches, 1):
            parts = list(self._parts(branch.span, branch.supervised, numbers))
            shots = [part for part in shared if isinstance(part, Shot)]
            for part in parts:
                if isinstance(part, Shot):
                    shots.append(part)
                elif part.style == "supervised" and shots:
                    size, reply = list(numbers)[shots[-1].image].size, part.text.removesuffix("<|im_end|>")
                    if action := answered(self._dialect, branch.objective, reply, size):
                        shots[-1].marks.append(Mark.of(action, str(number)))
            title = f"{number}. {branch.id} ({branch.objective})"
            sections.append(Section(title=title, parts=parts, style="branch" if shared else "plain"))
        return sections

    def _parts(
        self, span: Span, supervised: tuple[tuple[int, int], ...], numbers: dict[Picture, int]
    ) -> Iterator[Text | Shot]:
        learned, pictures = {place for start, stop in supervised for place in range(start, stop)}, iter(span.pictures)
        for (is_image, is_learned), run in groupby(enumerate(span.ids), lambda at: (at[1] == IMAGE, at[0] in learned)):
            ids = [id for _, id in run]
            if not is_image:
                yield Text(text=self._tokenizer.decode_text(ids), style="supervised" if is_learned else "plain")
            for picture in (next(pictures) for _ in ids if is_image):
                caption = f"{picture.size.width}x{picture.size.height}, {picture.tokens:,} tokens"
                yield Shot(image=numbers[picture], caption=caption)
