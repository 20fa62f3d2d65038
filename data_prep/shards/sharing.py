"""Find samples that begin with the same tokens and the same image, and store that beginning once."""

from collections.abc import Hashable, Iterable, Iterator

from data_prep.samples.tokens import IMAGE, Sample, Span
from data_prep.shards.pack import Group, with_span


def share_prefixes(samples: Iterable[Sample], seq_len: int) -> list[Group]:
    """Groups of at most `seq_len` computed tokens, in the order of their first samples."""
    families: dict[Hashable, list[Sample]] = {}
    for number, sample in enumerate(samples):
        shareable = sample.span.ids[: _limit(sample)]
        key = sample.span.split(shareable.index(IMAGE) + 1)[0] if IMAGE in shareable else number
        families.setdefault(key, []).append(sample)
    return [group for family in families.values() for group in _groups(family, seq_len)]


def _limit(sample: Sample) -> int:
    """A prefix ends before the position that predicts the first supervised token, so every loss is a branch's."""
    return sample.supervised[0][0] - 1


def _common_length(first: Span, other: Span, limit: int) -> int:
    pictures = zip(first.pictures, other.pictures, strict=False)
    for place, (a, b) in enumerate(zip(first.ids[:limit], other.ids, strict=False)):
        if a != b or (a == IMAGE and len(set(next(pictures))) > 1):
            return place
    return limit


def _groups(family: list[Sample], seq_len: int) -> Iterator[Group]:
    length = min(map(_limit, family)) if len(family) > 1 else 0
    for sample in family[1:]:
        length = _common_length(family[0].span, sample.span, length)
    prefix = family[0].span.split(length)[0]

    branches: list[Sample] = []
    used = prefix.tokens
    for sample in family:
        branch = with_span(sample, sample.span.split(length)[1])
        if used + branch.span.tokens > seq_len:  # The rest repeat the prefix in a group of their own.
            yield Group(prefix, tuple(branches))
            branches, used = [], prefix.tokens
        branches.append(branch)
        used += branch.span.tokens
    yield Group(prefix, tuple(branches))
