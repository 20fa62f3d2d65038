"""What all the sources of one `mine` command share: the folder, the settings and the annotators."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from data_prep.errors import InputError
from data_prep.jobs.markers import file_state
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
        threads = max((settings.annotator(stage).concurrency for stage in self.stages), default=1)
        self._spare = threading.Semaphore(threads - 1)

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
        students = [file_state(path) for folder in folders if folder for path in sorted(folder.glob("*.safetensors"))]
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
        """Map on threads. If some items wait for a batch job, the rest still queue their questions.

        Calls nest, and each thread holds frames, so all calls share one allowance of threads: a caller works
        through its own items, and takes on help while there is some to spare.
        """
        todo, helpers = deque(enumerate(items)), list[threading.Thread]()
        results, errors = dict[int, Result](), dict[type, Exception]()

        def work() -> None:
            while not self._halt:
                try:
                    place, item = todo.popleft()
                except IndexError:
                    return
                if todo and self._spare.acquire(blocking=False):
                    (helper := threading.Thread(target=assist)).start()
                    helpers.append(helper)
                try:
                    results[place] = function(item)
                except Halt as error:
                    self._halt.append(str(error))
                except Exception as error:
                    errors.setdefault(type(error), error)

        def assist() -> None:
            try:
                work()
            finally:
                self._spare.release()

        try:
            work()
            self._spare.release()  # While this thread only waits.
            for helper in helpers:
                helper.join()
            self._spare.acquire()
        except KeyboardInterrupt:  # The helpers' requests in flight are paid for, so they finish; no new one starts.
            self._halt.append("interrupted")
            for helper in helpers:
                helper.join()
            raise
        if self._halt:
            raise Halt(self._halt[0])
        if errors:
            raise min(errors.values(), key=lambda error: isinstance(error, Deferred))
        return [results[place] for place in range(len(results))]
