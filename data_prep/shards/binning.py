"""Fill packs nearly to the brim while keeping groups that show the same screenshots together.

Screenshots make groups large and alike, so best-fit packing leaves gaps of half an image. Each pack is instead
completed by a subset sum over the waiting bundles.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from data_prep.shards.pack import Group, Pack

CLOSE_ENOUGH = 0.005  # Stop searching at a gap of this share of a pack.

Bundle = list[int]  # Indices of groups: the one with most images, then those that reuse its images.


def fill_packs(groups: Sequence[Group], seq_len: int) -> Iterator[Pack]:
    sizes = [group.computed_tokens for group in groups]
    bundles = _bundles(groups, sizes, seq_len)
    waiting = OrderedDict((first, sum(sizes[i] for i in bundles[first])) for first in sorted(bundles))
    for first in sorted(waiting, key=waiting.__getitem__, reverse=True):
        if first in waiting:
            fillers = _subset_sum(waiting, seq_len - waiting.pop(first), seq_len)
            for filler in fillers:
                del waiting[filler]
            yield Pack(tuple(groups[i] for bundle in (first, *fillers) for i in bundles[bundle]))


def _bundles(groups: Sequence[Group], sizes: Sequence[int], seq_len: int) -> dict[int, Bundle]:
    names = [list(dict.fromkeys(picture.name for picture in group.pictures)) for group in groups]
    users: dict[str, list[int]] = defaultdict(list)
    for index in reversed(range(len(groups))):
        for name in names[index]:
            users[name].append(index)

    bundles, taken = {}, set()
    for first in sorted(range(len(groups)), key=lambda index: -len(names[index])):
        if first in taken:
            continue
        taken.add(first)
        bundles[first], room = [first], seq_len - sizes[first]
        for name in names[first]:
            others = users[name]
            while others and (others[-1] in taken or sizes[others[-1]] <= room):
                if (other := others.pop()) not in taken:
                    taken.add(other)
                    bundles[first].append(other)
                    room -= sizes[other]
    return bundles


def _subset_sum(waiting: dict[int, int], room: int, seq_len: int) -> list[int]:
    """The bundles that fill `room` best, preferring those that have waited longest."""
    reachable, within_room = 1, (2 << room) - 1  # Bit n is set when some bundles add up to n.
    trail = []
    for bundle, size in islice(waiting.items(), max(4096, seq_len // 8)):
        if room - (reachable.bit_length() - 1) <= CLOSE_ENOUGH * seq_len:
            break
        if size <= room:
            trail.append((bundle, size, reachable))
            reachable |= (reachable << size) & within_room
    total, chosen = reachable.bit_length() - 1, []
    for bundle, size, before in reversed(trail):
        if not before >> total & 1:
            chosen.append(bundle)
            total -= size
    return chosen[::-1]
