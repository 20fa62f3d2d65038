"""`eval`: read a benchmark's cases, get or read the answers, and score them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.errors import InputError
from data_prep.importers.run import find_files
from data_prep.importers.units import MALFORMED, explain, items_of
from data_prep.jobs.atomic import replacing, write_json
from data_prep.jobs.lock import own_folder
from data_prep.jobs.runner import Runner
from data_prep.records.jsonl import read_json
from data_prep.records.paths import relative
from data_prep.review.viewer.predictions import JUDGED, Judged
from megatron_gui.evaluation.benchmarks import BENCHMARKS
from megatron_gui.evaluation.benchmarks.base import Case, Images, Reader, weights
from megatron_gui.evaluation.live import miniwob
from megatron_gui.evaluation.policy import Policy, Setup
from megatron_gui.evaluation.predictions import Prediction, appending, read_predictions, resume
from megatron_gui.evaluation.results import RESULT, Result, Scored, summarise
from megatron_gui.evaluation.subject import Subject

PREDICTIONS, ASKED = "predictions.jsonl", "asked.json"
LIVE = "miniwob"


class Request(NamedTuple):
    benchmark: str
    data: Path | None = None
    images: Path | None = None
    options: Mapping[str, str] | None = None
    name: str | None = None
    progress: bool = False

    def settings(self) -> dict[str, str]:
        if self.benchmark not in (*BENCHMARKS, LIVE):
            raise InputError(f"unknown benchmark {self.benchmark!r}; choose from {', '.join([*BENCHMARKS, LIVE])}")
        defaults = miniwob.OPTIONS if self.benchmark == LIVE else BENCHMARKS[self.benchmark].options
        if unknown := sorted((self.options or {}).keys() - defaults.keys()):
            raise InputError(f"{self.benchmark} has no option {unknown[0]!r}; it has {', '.join(defaults) or 'none'}")
        return {**defaults, **(self.options or {})}


def score_model(request: Request, setup: Setup, out: Path | None = None) -> tuple[Result, Path]:
    """Run again with the same folder, it asks only what is not yet answered."""
    subject, settings = Subject.of(setup), request.settings()
    asked = {"benchmark": request.benchmark, "data": str(request.data and request.data.resolve()), **settings}
    key = hashlib.sha256(repr((asked, subject.identity)).encode()).hexdigest()[:8]
    out = (out or subject.results / f"{request.benchmark}-{subject.label}-{key}").resolve()
    with _folder(out, asked | subject.identity):
        path, track = out / PREDICTIONS, Runner(progress=request.progress).track
        if request.benchmark == LIVE:
            saved = resume(path)
            if left := [id for id in miniwob.episodes(settings) if id not in saved]:
                _save(path, track(miniwob.play(Policy.load(subject.setup), left, settings), "playing", len(left)))
            cases = []
        else:
            cases, saved = read_cases(request, out), resume(path)
            if open_cases := [case for case in cases if case.id not in saved]:
                answers = Policy.load(subject.setup).answer([case.question for case in open_cases])
                made = (
                    (c.id, Prediction(action, reply)) for c, (reply, action) in zip(open_cases, answers, strict=True)
                )
                _save(path, track(made, "asking", len(open_cases)))
        result = _result(request, request.name or subject.name, cases, read_predictions(path), out)
        write_json(out / RESULT, (result := result.model_copy(update=subject.progress)).model_dump())
    return result, out


def score_predictions(request: Request, path: Path, out: Path | None = None) -> Result:
    request.settings()
    with _folder(out, {"benchmark": request.benchmark, "predictions": str(path.resolve())}) if out else nullcontext():
        cases = (
            []
            if request.benchmark == LIVE
            else read_cases(request, (out or Path()).resolve(), "if there" if out else "unused")
        )
        result = _result(request, request.name or path.stem, cases, read_predictions(path), out)
        if out:
            write_json(out / RESULT, result.model_dump())
    return result


def read_cases(request: Request, out: Path, images: Images = "needed") -> list[Case]:
    """A row that cannot be read stops the run: leaving it out would change the denominator."""
    if request.data is None:
        raise InputError(f"{request.benchmark} needs --data, the benchmark's own file or folder")
    benchmark, cases = BENCHMARKS[request.benchmark], dict[str, Case]()
    reader = Reader(out, out, request.images and request.images.absolute(), request.settings(), images=images)
    data = request.data.absolute()
    for path in (
        benchmark.files(data)
        if benchmark.files
        else find_files(benchmark.importer, data, None if images == "unused" else out)
    ):
        for item in items_of(benchmark.importer, path):
            try:
                for case in benchmark.cases(item, reader):
                    if cases.setdefault(case.id, case) is not case:
                        raise InputError(f"id {case.id} comes twice; name one version's file or folder with --data")
            except MALFORMED as error:
                raise InputError(f"{path}, item {item.line or item.number or 1}: {explain(error)}") from error
    if not cases:
        raise InputError(f"found no {request.benchmark} case in {request.data}")
    return list(cases.values())


def _result(request: Request, name: str, cases: list[Case], saved: dict[str, Prediction], out: Path | None) -> Result:
    settings, benchmark = request.settings(), BENCHMARKS.get(request.benchmark)
    if benchmark:
        scored = [
            Scored(
                case.id,
                case.judge(saved.get(case.id, Prediction(None)).action),
                weight,
                case.episode or case.id,
                case.groups,
            )
            for case, weight in zip(cases, weights(cases, benchmark.average), strict=True)
        ]
    else:
        scored = miniwob.scored(settings, saved)
    answered = [saved[case.id] for case in scored if case.id in saved]
    if not answered:
        raise InputError(f"no prediction has the id of a case; the first case is {scored[0].id!r}")
    summary: dict[str, Any] = {
        "benchmark": request.benchmark,
        **{key: value for key, value in settings.items() if value},
    }
    summary |= {"missing": len(scored) - len(answered), "unparsable": sum(not p.action for p in answered)}
    summary |= {"unknown_ids": len(saved) - len(answered), **summarise(scored, bool(benchmark and benchmark.episodes))}
    if out and benchmark:
        _write_judged(out, cases, scored, saved)
    ids, scores, case_weights, episodes, _ = map(list, zip(*scored, strict=True))
    lists = {"ids": ids, "scores": [s["accuracy"] for s in scores], "weights": case_weights, "episodes": episodes}
    return Result.model_validate(
        {"name": name, "benchmark": request.benchmark, "options": settings, "summary": summary, **lists}
    )


def _write_judged(out: Path, cases: Sequence[Case], scored: Sequence[Scored], saved: dict[str, Prediction]) -> None:
    """For `view`, the misses first."""
    with replacing(out / JUDGED) as scratch, scratch.open("w", encoding="utf-8") as file:
        for case, (_, scores, *_) in sorted(
            zip(cases, scored, strict=True), key=lambda pair: pair[1].scores["accuracy"]
        ):
            assert isinstance(case.question.screen, Path)
            action, reply, _ = saved.get(case.id, Prediction(None))
            image, text = relative(case.question.screen, out), case.question.text
            judged = Judged(
                id=case.id,
                text=text,
                image=image,
                truth=case.truth,
                answer=action,
                reply=reply,
                score=scores["accuracy"],
            )
            print(judged.model_dump_json(exclude_none=True), file=file)


def _save(path: Path, predictions: Iterator[tuple[str, Prediction]]) -> None:
    with appending(path) as write:
        for id, prediction in predictions:
            write(id, prediction)


@contextmanager
def _folder(out: Path, asked: dict[str, Any]) -> Iterator[None]:
    """Answers of another model, or to other questions, are never mixed in or replaced."""
    with own_folder(out, ASKED, "a folder of scores"):
        before = read_json(out / ASKED) if (out / ASKED).exists() else asked
        changed = [key for key in before | asked if before.get(key) != asked.get(key)]
        if changed and any((out / name).exists() and (out / name).stat().st_size for name in (PREDICTIONS, RESULT)):
            raise InputError(f"{out} holds scores with another {', '.join(changed)}; choose another --out")
        write_json(out / ASKED, asked)
        yield
