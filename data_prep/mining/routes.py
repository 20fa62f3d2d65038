"""The ways to mine. A route is one module that defines a `Route`, and one line here."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from data_prep.errors import InputError

if TYPE_CHECKING:
    from data_prep.mining.annotators.base import Load
    from data_prep.mining.campaign import Campaign
    from data_prep.mining.settings import Settings
    from data_prep.mining.sources.source import Source
    from data_prep.mining.work import Work
    from data_prep.records.schema import Record

ROUTES = {
    "video2gui": "data_prep.mining.video2gui.route:ROUTE",
    "tongui": "data_prep.mining.tongui.route:ROUTE",
    "videoagenttrek": "data_prep.mining.videoagenttrek.route:ROUTE",
    "pixels": "data_prep.mining.pixels.route:ROUTE",
}


class Demand(NamedTuple):
    """What one source is expected to ask of one stage."""

    stage: str
    requests: float
    load: "Load"  # Of each request.
    output_tokens: float


@dataclass(frozen=True)
class Route:
    mine: Callable[["Work"], Iterable["Record"]]
    stages: tuple[str, ...] = ()  # Those that can ask a model.
    demands: Callable[["Source", float, "Settings"], Iterable[Demand]] = lambda source, seconds, settings: ()
    # Before anything is downloaded: for each source, why it is not wanted, or None.
    select: Callable[[Sequence["Source"], "Campaign"], Sequence[str | Exception | None]] | None = None
    max_seconds: float | None = None
    articles: bool = False


def get_route(name: str) -> Route:
    if name not in ROUTES:
        raise InputError(f"unknown route {name!r}; choose from {', '.join(ROUTES)}")
    return pkgutil.resolve_name(ROUTES[name])
