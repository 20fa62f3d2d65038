"""The real google-genai and openai clients, against a loopback server that misbehaves."""

import itertools
import os
import pickle
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from pydantic import BaseModel

from data_prep.errors import InputError
from data_prep.mining import run
from data_prep.mining.annotators import gemini
from data_prep.mining.annotators.base import BadReply, Halt, Refused, ServiceError, Unanswered, digest, retry_after
from data_prep.mining.campaign import Campaign
from data_prep.mining.settings import load_settings
from tests.mining import KEY, log_annotator, mine, reasons, records, settings_for
from tests.processes import EXECUTABLE, cli, free_port, wait_for
from tools.loopback import Answer, Loopback

both = pytest.mark.parametrize("backend", ["gemini", "openai"])
PRICED = {"price": {"input": 2, "output": 12}, "max_output_tokens": 4000, "fps": 0.2, "frame_side": 64}


class Number(BaseModel):
    value: int


def annotator_at(server, folder, backend="openai", budget=None, **options):
    return Campaign("video2gui", folder, settings_for(server, backend, options, budget=budget)).annotator("extract")


def in_turn(*answers):
    remaining = iter(answers)
    return Loopback(lambda question: next(remaining))


def repeats(server):
    return [key for key, count in Counter(digest(question.body) for question in server.answered).items() if count > 1]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@both
@pytest.mark.parametrize(
    "first", [Answer("{"), Answer(""), Answer('{"value": 1}', "cut off"), Answer('{"value": "x"}')]
)
def test_one_repair_then_the_cache(tmp_path, backend, first):
    with in_turn(first, 'Sure!\n```json\n{"value": 7}\n```') as server:
        for _ in range(2):
            assert annotator_at(server, tmp_path, backend).ask("extract", ["How many?"], Number).value == 7
    assert len(server.answered) == 2 and "could not be used" in server.answered[1].text


@both
@pytest.mark.parametrize(("answers", "why"), [(["no", "still no"], "repair"), ([Answer(ending="blocked")], "blocked")])
def test_a_useless_reply_is_not_bought_twice(tmp_path, backend, answers, why):
    with in_turn(*answers) as server:
        for _ in range(2):
            with pytest.raises(BadReply, match=why):
                annotator_at(server, tmp_path, backend).ask("extract", ["How many?"], Number)
    assert len(server.answered) == len(answers)


@both
def test_retries_wait_as_long_as_the_server_says(tmp_path, backend, fake_clock):
    busy, start = Answer("slow down", status=429, headers={"Retry-After": "40"}), fake_clock.now
    with in_turn(busy, Answer(status=500), Answer(ending="no answer"), {"value": 1}) as server:
        annotator = annotator_at(server, tmp_path, backend, **PRICED)
        assert annotator.ask("extract", ["How many?"], Number).value == 1
    assert 40 <= fake_clock.now - start < 41
    spending = annotator.service.ledger.read().stages["extract"]
    thinking = 100 if backend == "gemini" else 0
    assert (spending.requests, spending.output_tokens, spending.thinking_tokens) == (1, 3, thinking)
    assert spending.dollars == pytest.approx((len(server.answered[0].text) // 4 * 2 + (3 + thinking) * 12) / 1e6)
    assert 0.048 < spending.unconfirmed_dollars < 0.05  # The dropped connection, at its worst.


def test_retry_after_may_be_a_date():
    assert retry_after({"retry-after": formatdate(time.time() + 1000)}) == pytest.approx(1000, abs=100)
    assert retry_after({"retry-after": "soon"}) is None


@both
@pytest.mark.parametrize(("status", "error"), [(503, Unanswered), (400, Refused), (403, Halt)])
def test_failures_are_not_cached(tmp_path, backend, status, error):
    with in_turn(*[Answer(status=status)] * (2 if status == 503 else 1), {"value": 1}) as server:
        with pytest.raises(error, match=f"answered {status}"):
            annotator_at(server, tmp_path, backend, attempts=2).ask("extract", ["How many?"], Number)
        assert annotator_at(server, tmp_path, backend).ask("extract", ["How many?"], Number).value == 1


@both
def test_a_silent_server_times_out(tmp_path, backend):
    release = threading.Event()
    with Loopback(lambda question: release.wait(60) and Answer(ending="no answer")) as server:
        with pytest.raises(Unanswered, match=r"did not answer.*Timeout"):
            annotator_at(server, tmp_path, backend, attempts=1, timeout=0.2).ask("extract", ["How many?"], Number)
        release.set()


def test_the_rate_limit_holds_across_workers(tmp_path, fake_clock):
    start = fake_clock.now
    with Loopback(lambda question: {"value": 1}) as server:
        for number in range(4):
            annotator_at(server, tmp_path, requests_per_minute=6).ask("extract", [f"{number}?"], Number)
    assert fake_clock.now - start == pytest.approx(30)


def test_concurrency_is_reached_not_passed_and_twins_pay_once(tmp_path):
    together, inside, most = threading.Barrier(3, timeout=60), set(), []

    def answer(question):
        inside.add(question.text)
        most.append(len(inside))
        together.wait()
        inside.remove(question.text)
        return {"value": 1}

    with Loopback(answer) as server, ThreadPoolExecutor(12) as pool:
        annotator = annotator_at(server, tmp_path, concurrency=3)
        list(pool.map(lambda number: annotator.ask("extract", [f"{number % 6}?"], Number), range(12)))
    assert len(server.answered) == 6 and max(most) == 3


@both
def test_faults_and_a_kill_cost_no_answer_twice(short, tmp_path, backend):
    log, count, stuck, release = (
        log_annotator(short, window=15),
        itertools.count(),
        threading.Event(),
        threading.Event(),
    )
    busy = Answer(f"{KEY} is over its quota", status=429, headers={"Retry-After": "0.01"})
    faults = {
        0: busy,
        1: Answer(""),
        3: Answer(status=500),
        4: Answer('{"shots', "cut off"),
        5: Answer(ending="no answer"),
    }

    def answer(question):
        number = next(count)
        if question.schema == "Grounding" and "[1." in question.text and not release.is_set():
            stuck.set()
            release.wait(120)
            return Answer(ending="no answer")
        if question.schema == "Grounding" and "[0.0]" in question.text:
            return Answer(KEY, "blocked")
        return faults.get(number) or log(question)

    with Loopback(answer, KEY) as server:
        options = server.annotator(backend, key_env="GEMINI_API_KEY", concurrency=1, fps=0.2)
        settings = [f"--set=annotators.default.{name}={value}" for name, value in options.items()]
        command = ["mine", str(short.path), "--out", str(tmp_path), "--set=window_seconds=15", *settings]
        with subprocess.Popen([*EXECUTABLE, *command]) as first:
            wait_for(lambda: stuck.is_set() or first.poll() is not None)
            os.kill(first.pid, signal.SIGKILL)
        release.set()
        assert first.returncode == -signal.SIGKILL and not records(tmp_path)
        second = cli(*command)
    assert second.returncode == 0, second.stderr
    assert not repeats(server)
    assert sum(len(record.steps) for record in records(tmp_path)) == len(short.actions) + len(short.tasks) - 1
    assert len(reasons(tmp_path)) == 1 and "blocked" in reasons(tmp_path)[0]
    assert KEY.encode() not in stored_bytes(tmp_path) + (second.stdout + second.stderr).encode()


def test_a_source_that_the_service_fails_is_left_for_the_next_run(short, tmp_path):
    log, down = log_annotator(short), {"Grounding"}
    with Loopback(lambda question: Answer(status=500) if question.schema in down else log(question)) as server:
        with pytest.raises(InputError, match=r"unfinished.*answered 500"):
            mine([short.path], tmp_path, server, annotator=PRICED | {"attempts": 1}).check(1)
        assert not records(tmp_path) and not reasons(tmp_path)
        down.clear()
        mine([short.path], tmp_path, server, annotator=PRICED).check(0)
    assert not repeats(server)


@both
def test_a_missing_key_a_wrong_key_and_no_server_fail_at_once(short, tmp_path, backend, monkeypatch):
    with Loopback(log_annotator(short), "another-key") as server:
        with pytest.raises(InputError, match=r"answered 401.*\[key\] is not.*GEMINI_API_KEY"):
            mine([short.path], tmp_path / "out", server, backend, annotator={"key_env": "GEMINI_API_KEY"})
        with pytest.raises(InputError, match="MY_KEY is not set"):
            mine([short.path], tmp_path / "out", server, backend, annotator={"key_env": "MY_KEY"})
        url = f"http://127.0.0.1:{free_port()}"
        with pytest.raises(InputError, match=f"{url} cannot be reached"):
            mine([short.path], tmp_path / "out", server, backend, annotator={"url": url})
    assert not (tmp_path / "out").exists()


def test_keys_go_nowhere_else(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Loopback(lambda question: {"value": 1}) as server:
        annotator_at(server, tmp_path).ask("extract", ["How many?"], Number)
        assert KEY not in server.keys_seen
        (campaign := Campaign("video2gui", tmp_path, settings_for(server, "gemini"))).annotator("extract")
    assert KEY.encode() not in pickle.dumps(campaign)
    for setting in (f"key_env={KEY}", f"url=http://me:{KEY}@host/v1", f"api_key={KEY}"):
        with pytest.raises(InputError) as error:
            load_settings(None, [f"annotators.default.{setting}"])
        assert KEY not in str(error.value)


@pytest.mark.parametrize("batch", [False, True])
def test_the_budget_is_a_hard_stop_that_resumes(short, tmp_path, batch):
    options = PRICED | {"batch": batch, "max_output_tokens": 2000}
    with Loopback(log_annotator(short)) as server:
        stopped = mine(
            [short.path], tmp_path, server, "gemini", annotator=options, budget=(limit := 0.08 / (1 + batch))
        )
        assert 0 < stopped.summary()["dollars"] <= limit and not records(tmp_path)
        with pytest.raises(InputError, match="larger --budget"):
            stopped.check(1)
        mine([short.path], tmp_path, server, "gemini", annotator=options, budget=1).check(0)
    assert not repeats(server) and len(records(tmp_path)) == len(short.tasks)


def test_batches_give_the_same_records_at_half_the_price(short, tmp_path, monkeypatch):
    monkeypatch.setattr(gemini, "INLINE_BYTES", 0)
    dollars = []
    with Loopback(log_annotator(short, window=20)) as server:
        for batch in (False, True):
            options = PRICED | {"batch": batch}
            report = mine([short.path], tmp_path / str(batch), server, "gemini", annotator=options, window_seconds=20)
            dollars.append(report.summary()["dollars"])
            if not batch:
                assert sorted(server.deleted) == sorted(server.files) != []
    assert records(tmp_path / "True") == records(tmp_path / "False") != []
    assert dollars[1] == pytest.approx(dollars[0] / 2)
    assert len(server.batches) == 1 + len(server.answer.windows) + 1  # All the grounding goes in one job.


@pytest.mark.parametrize("dies_in", ["submit", "collect"])
def test_a_batch_job_outlives_the_command(short, tmp_path, monkeypatch, dies_in):
    real = getattr(gemini.Gemini, dies_in)

    def die(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with Loopback(log_annotator(short)) as server:
        settings = settings_for(server, "gemini", PRICED | {"batch": True})
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(gemini.Gemini, dies_in, die)
            run.mine([short.path], tmp_path, "video2gui", settings)
        report = run.mine([short.path], tmp_path, "video2gui", settings)
    report.check(0)
    assert len(server.batches) == 3 and not repeats(server)
    assert sum(stage["requests"] for stage in report.summary()["stages"].values()) == len(server.answered)
    assert not report.campaign.ledger.read().holds


def test_each_stage_can_have_its_own_annotator(short, tmp_path):
    with Loopback(log_annotator(short)) as large, Loopback(large.answer) as small:
        annotators = {"default": large.annotator("gemini"), "small": small.annotator("openai", model="small")}
        run.mine([short.path], tmp_path, "video2gui", load_settings(annotators=annotators, stages={"ground": "small"}))
    assert {question.schema for question in small.answered} == {"Grounding"}
    assert {question.schema for question in large.answered} == {"QualityReply", "Extraction"}
    assert records(tmp_path)[0].source["models"]["ground"] == "small"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("windw=3", "windw"),
        ("window_seconds=241", "240"),
        ("stages.ground=x", "not among"),
        ("stages.gruond=default", "no stage gruond"),
        ("paper", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_named(tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        Campaign("video2gui", tmp_path, load_settings(None, [setting]))


def test_a_refused_batch_job_leaves_nothing_in_the_way(short, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise ServiceError("not on this tier", 400)

    monkeypatch.setattr(gemini.Gemini, "submit", refuse)
    with Loopback(log_annotator(short)) as server:
        refused = mine([short.path], tmp_path, server, "gemini", annotator={"batch": True})
        assert "not on this tier" in refused.stopped and not refused.campaign.ledger.read().holds
        mine([short.path], tmp_path, server, "gemini").check(0)


def test_nested_work_shares_one_allowance_of_threads(tmp_path):
    campaign = Campaign("video2gui", tmp_path, load_settings(None, ["annotators.default.concurrency=3"]))
    together, inside, most = threading.Barrier(3, timeout=60), set(), []

    def leaf(number, wait):
        inside.add(number)
        most.append(len(inside))
        if wait:
            together.wait()
        inside.remove(number)
        return number

    assert campaign.each(lambda number: leaf(number, True), range(6)) == list(range(6))
    nested = campaign.each(lambda row: campaign.each(lambda n: leaf(100 * row + n, False), range(50)), range(20))
    assert nested == [[100 * row + n for n in range(50)] for row in range(20)] and max(most) == 3
