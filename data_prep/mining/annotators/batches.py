"""The half-price Batch API.

A question that is not cached is queued, and its source put aside. The queue goes out as jobs, their replies go into
the cache, and the sources run again, one question further. So a route is written as if every answer came at once.
"""

import shutil
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pydantic import BaseModel

from data_prep.jobs.atomic import replacing, write_text
from data_prep.mining.annotators.base import BatchBackend, Deferred, Halt, Refused, Reply, Request, ServiceError
from data_prep.mining.annotators.cache import Cache
from data_prep.mining.annotators.ledger import Hold
from data_prep.mining.annotators.service import Service
from data_prep.records.stored import Versioned

MAX_JOB_BYTES, MAX_JOBS = 2**30, 16  # The service takes 2 GB a file, and stores 20 GB.


class Queued(BaseModel):
    stage: str
    ceiling: float
    video_seconds: float


class BatchJob(Versioned):
    name: str | None = None  # Unknown until the service has confirmed the job.
    requests: dict[str, Queued]


@dataclass(frozen=True)
class Batches:
    folder: Path
    service: Service
    cache: Cache

    @property
    def _backend(self) -> BatchBackend:
        return cast(BatchBackend, self.service.backend)

    def defer(self, stage: str, key: str, request: Request) -> Exception:
        """Queue a request, and return what to raise."""
        if (refusal := self.folder / "queue" / f"{key}.refused").exists():
            return Refused(refusal.read_text(encoding="utf-8"))
        if not (path := self.folder / "queue" / f"{key}.request").exists():
            seconds = request.load().video_seconds
            head = Queued(stage=stage, ceiling=self.service.ceiling(request), video_seconds=seconds)
            line = self.service.persist(lambda: self._backend.batch_line(key, request))
            write_text(path, f"{head.model_dump_json()}\n{line}\n")
        return Deferred()

    def resume(self) -> None:
        """Collect the jobs that an earlier run left. What it had only queued may no longer be wanted."""
        self._finish_jobs()
        shutil.rmtree(self.folder / "queue", ignore_errors=True)

    def flush(self) -> None:
        """Send as much of the queue as the budget allows, and wait for the replies."""
        for _, requests in zip(range(MAX_JOBS), self._affordable_jobs(), strict=False):
            write_text(self.folder / "jobs" / f"{uuid.uuid4().hex}.json", BatchJob(requests=requests).model_dump_json())
        sent, answered = self._finish_jobs()
        if sent and not answered:
            raise Halt(f"the batch jobs of {self.service.config.model} ended with no reply; run the command again")

    def _affordable_jobs(self) -> Iterator[dict[str, Queued]]:
        ledger, requests, size = self.service.ledger, dict[str, Queued](), 0
        room = ledger.room(books := ledger.read())
        for place, path in enumerate(sorted(self.folder.glob("queue/*.request"))):
            with path.open("rb") as file:
                queued = Queued.model_validate_json(file.readline())
            if (room := room - queued.ceiling) < 0:
                if not place:
                    raise ledger.exhausted(books, queued.ceiling)
                break
            if requests and size + path.stat().st_size > MAX_JOB_BYTES:
                yield requests
                requests, size = {}, 0
            requests[path.stem], size = queued, size + path.stat().st_size
        if requests:
            yield requests

    def _finish_jobs(self) -> tuple[int, int]:
        jobs = {path: self._submitted(path) for path in sorted(self.folder.glob("jobs/[!.]*.json"))}
        sent, answered = len(jobs), 0
        for path, job in jobs.items():
            pause = self.service.config.backoff
            while (results := self._results(job)) is None:
                time.sleep(pause := min(1.5 * pause, 60))
            answered += self._store(path.stem, job, results)
            path.unlink()
        return sent, answered

    def _results(self, job: BatchJob) -> dict[str, Reply | ServiceError] | None:
        return self.service.persist(lambda: self._backend.collect(str(job.name)))

    def _submitted(self, path: Path) -> BatchJob:
        """The job's file comes first and its label finds it again, so no crash can get it submitted twice."""
        job = BatchJob.load(path)
        if job.name is None:
            with self.service.ledger.edit() as books:
                dollars = sum(queued.ceiling for queued in job.requests.values())
                books.holds[path.stem] = Hold(stage="batch", dollars=dollars, expires=None)
            with replacing(lines := path.with_suffix(".jsonl")) as scratch, scratch.open("wb") as file:
                for key in job.requests:
                    file.write((self.folder / "queue" / f"{key}.request").read_bytes().partition(b"\n")[2])
            try:
                job.name = self.service.persist(lambda: self._backend.submit(lines, path.stem))
            except Refused as error:
                self._store(path.stem, job, {})
                path.unlink()
                raise Halt(f"the batch job was refused: {error}") from None
            finally:
                lines.unlink()
            write_text(path, job.model_dump_json())
        return job

    def _store(self, label: str, job: BatchJob, results: dict[str, Reply | ServiceError]) -> int:
        replies, refusals = {}, 0
        for key in job.requests:
            if isinstance(result := results.get(key), Reply):
                with self.cache.entry(key) as entry:
                    entry.write(self.service.without_key(result))
                replies[key] = result
            elif result is not None and not result.passing:
                write_text(self.folder / "queue" / f"{key}.refused", self.service.scrub(str(result)))
                refusals += 1
            (self.folder / "queue" / f"{key}.request").unlink(missing_ok=True)
        with self.service.ledger.edit() as books:
            if books.holds.pop(label, None):  # Absent if a crash came after this entry was made.
                for key, reply in replies.items():
                    queued = job.requests[key]
                    books.enter(queued.stage, reply, self.service.bill(reply, queued.ceiling), queued.video_seconds)
        return len(replies) + refusals
