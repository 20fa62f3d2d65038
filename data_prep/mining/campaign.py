"""What all the sources of one `mine` command share: the folder, the settings and the annotators."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from data_prep.errors import InputError
from data_prep.mining.annotators.annotator import Annotator
from data_prep.mining.annotators.base import Deferred, Halt, digest
from data_prep.mining.annotators.ledger import Ledger
from data_prep.mining.routes import get_route
from data_prep.mining.settings import Settings

Item = TypeVar("Item")
Result = TypeVar("Result")


class Campaign:
    def __init__(self, route: str, out: Path, settings: Settings) -> None:
        self.name, self.route, self.out, self.settings = route, get_route(route), out.resolve(), settings
        if unknown := set(settings.stages) - set(self.route.stages):
            stages = ", ".join(self.route.stages) or "none"
            raise InputError(f"{route} has no stage {', '.join(sorted(unknown))}; its stages are {stages}")
        self.scratch = self.out / "work"
        self.ledger = Ledger(self.scratch, settings.budget)
        self.max_seconds = settings.max_seconds or self.route.max_seconds
        self._annotators: dict[str, Annotator] = {}
        self._lock, self._halt = threading.Lock(), list[str]()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own clients and reads keys from its own environment, so no key is ever pickled."""
        return Campaign, (self.name, self.out, self.settings)

    @property
    def stages(self) -> list[str]:
        """Those that ask a model under these settings."""
        filters: dict[str, Any] = {"metadata": self.settings.metadata, "quality": self.settings.quality}
        skipped = {name for name, choice in filters.items() if choice.student or not choice.enabled}
        return [stage for stage in self.route.stages if stage not in skipped]

    def fingerprint(self, *more: Any) -> str:
        models = {stage: self.settings.annotator(stage).decisive() for stage in self.stages}
        folders = (self.settings.metadata.student, self.settings.quality.student)
        students = [stamp(path) for folder in folders if folder for path in sorted(folder.glob("*.safetensors"))]
        return digest([self.name, self.settings.decisive(), models, students, *more])

    def annotator(self, stage: str) -> Annotator:
        if self._halt:
            raise Halt(self._halt[0])
        with self._lock:
            if (name := self.settings.annotator_name(stage)) not in self._annotators:
                cache = self.settings.cache or self.out / "cache"
                self._annotators[name] = Annotator(self.settings.annotators[name], self.ledger, cache)
            return self._annotators[name]

    def annotators(self, stages: Iterable[str]) -> list[Annotator]:
        return list(dict.fromkeys(map(self.annotator, stages)))

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map on threads. If some items wait for a batch job, the rest still queue their questions."""

        def guarded(item: Item) -> Result:
            try:
                if self._halt:
                    raise Halt(self._halt[0])
                return function(item)
            except Halt as error:
                self._halt.append(str(error))
                raise

        threads = max((self.settings.annotator(stage).concurrency for stage in self.stages), default=1)
        with ThreadPoolExecutor(threads) as pool:
            try:
                futures = [pool.submit(guarded, item) for item in items]
                errors = [error for future in futures if (error := future.exception())]
            except KeyboardInterrupt:  # Requests in flight are paid for, so they finish; no new one starts.
                self._halt.append("interrupted")
                raise
        if errors:
            raise min(errors, key=lambda error: (not isinstance(error, Halt), isinstance(error, Deferred)))
        return [future.result() for future in futures]


def stamp(path: Path | None) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path and path.exists() else None
