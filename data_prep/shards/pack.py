"""A pack: the samples of one forward pass, as shared prefixes and their branches."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import Sample, Span


@dataclass(frozen=True, slots=True)
class Group:
    """Each branch continues the prefix. A branch's `supervised` ranges count from the branch's own start."""

    prefix: Span
    branches: tuple[Sample, ...]

    @property
    def computed_tokens(self) -> int:
        return self.prefix.tokens + sum(branch.span.tokens for branch in self.branches)

    @property
    def pictures(self) -> list[Picture]:
        return [*self.prefix.pictures, *(picture for branch in self.branches for picture in branch.span.pictures)]

    def samples(self) -> Iterator[Sample]:
        """The samples written out separately."""
        for branch in self.branches:
            yield with_span(branch, self.prefix + branch.span)


def with_span(sample: Sample, span: Span) -> Sample:
    """The sample after its beginning was added or taken away."""
    shift = len(span.ids) - len(sample.span.ids)
    return replace(sample, span=span, supervised=tuple((a + shift, b + shift) for a, b in sample.supervised))


class Counts(NamedTuple):
    samples: int
    tokens: int  # What the samples hold when written out separately.
    supervised_tokens: int
    computed_tokens: int  # What the decoder runs.
    image_tokens: int  # What the tower makes: each distinct image once.
    attention_pairs: int  # Query and key pairs in the decoder, under the causal mask.
    image_pairs: int  # The sum over distinct images of their tokens squared.
    images: int


@dataclass(frozen=True, slots=True)
class Pack:
    groups: tuple[Group, ...] = ()
    content: Mapping[str, bytes] = field(default_factory=dict)  # Encoded images by picture name.

    @property
    def pictures(self) -> list[Picture]:
        """Distinct, in order of first use."""
        return list(dict.fromkeys(picture for group in self.groups for picture in group.pictures))

    def samples(self) -> Iterator[Sample]:
        for group in self.groups:
            yield from group.samples()

    def keeping(self, objectives: Collection[str]) -> "Pack":
        groups = (Group(g.prefix, tuple(b for b in g.branches if b.objective in objectives)) for g in self.groups)
        return Pack(tuple(group for group in groups if group.branches), self.content)

    def counts(self) -> Counts:
        samples = tokens = supervised = computed = pairs = 0
        for group in self.groups:
            prefix, lengths = group.prefix.tokens, [branch.span.tokens for branch in group.branches]
            samples += len(lengths)
            tokens += prefix * len(lengths) + sum(lengths)
            supervised += sum(branch.supervised_tokens for branch in group.branches)
            computed += prefix + sum(lengths)
            pairs += prefix * sum(lengths) + sum(length * (length + 1) // 2 for length in (prefix, *lengths))
        sizes = [picture.tokens for picture in self.pictures]
        return Counts(samples, tokens, supervised, computed, sum(sizes), pairs, sum(n * n for n in sizes), len(sizes))
