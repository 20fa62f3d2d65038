"""Real models, local and served, asked as they were trained."""

import base64
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.records.jsonl import read_lines
from data_prep.review.viewer.predictions import Predictions
from data_prep.samples.conversation import Conversation, Turn
from data_prep.samples.dialects import DIALECTS
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.build import build_shards
from data_prep.shards.reader import Shards
from megatron_gui.evaluation.compare import compare, plot
from megatron_gui.evaluation.generation import Generator
from megatron_gui.evaluation.policy import Policy, Setup
from megatron_gui.evaluation.results import RESULT, Result
from megatron_gui.evaluation.run import PREDICTIONS, Request, read_cases, score_model
from megatron_gui.evaluation.tracking import log_results
from megatron_gui.training.export import export
from megatron_gui.training.run_folder import locked
from tests.datasets import BOX, save
from tests.models import train
from tests.processes import cli, free_port
from tools.workloads import Workload


@pytest.fixture
def records(tmp_path):
    work = Workload(tmp_path / "records", 3, [Size(120, 90), Size(60, 200)], "png")
    return work.write([work.trajectory(4, thought_words=2), work.screen(2), work.trajectory(2, thought_words=2)])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_prompt_is_the_start_of_its_training_sample(dialect, records, model, tmp_path, scripted):
    build_shards([records], tmp_path / "shards", str(model), dialect=dialect)
    packed = {
        s.id.replace("/action", "").replace("/ground", "", s.id[0] == "s"): s
        for p in Shards(tmp_path / "shards")
        for s in p.samples()
    }
    policy, tokenizer = scripted([], dialect, ResizeRule.of_processor(model)), ChatTokenizer(model)
    for case in read_cases(Request("records", records), tmp_path):
        prompt, sample = policy.prompt(case.question), packed[case.id]
        asked = tokenizer.encode(Conversation("", "action", [*prompt.turns, Turn("assistant", ())])).span
        assert asked.ids[:-1] == sample.span.ids[: sample.supervised[0][0]]
        assert [p.size for p in asked.pictures] == [p.size for p in sample.span.pictures]
        assert prompt.images[-1] == case.question.screen and len(set(prompt.images)) == len(asked.pictures)


def test_batches_give_the_same_replies_as_one_at_a_time(records, model, tmp_path):
    questions = [case.question for case in read_cases(Request("records", records), tmp_path)]
    alone, together = (
        list(Policy.load(Setup(str(model), dialect="tongui", max_new_tokens=6, batch=n)).answer(questions))
        for n in (1, 5)
    )
    assert alone == together and len({answer.reply for answer in alone}) > 1


def test_an_interrupted_evaluation_asks_only_the_rest_and_never_mixes_models(records, model, tmp_path, monkeypatch):
    request, setup, asked = Request("records", records), Setup(str(model), max_new_tokens=3, batch=2), []
    whole, out = score_model(request, setup, tmp_path / "out")
    saved = (out / PREDICTIONS).read_bytes()
    (out / PREDICTIONS).write_bytes(saved[: len(b"".join(saved.splitlines(True)[:3])) + 9])
    generate = Generator._generate
    monkeypatch.setattr(Generator, "_generate", lambda self, batch: asked.extend(batch) or generate(self, batch))
    assert score_model(request, setup._replace(batch=3), out)[0] == whole
    assert len(asked) == 5 and (out / PREDICTIONS).read_bytes() == saved and whole.summary["unparsable"] == 8
    with pytest.raises(InputError, match="another dialect"):
        score_model(request, setup._replace(dialect="tongui"), out)
    with pytest.raises(InputError, match="another model"):
        score_model(request, setup._replace(model=str(shutil.copytree(model, tmp_path / "other"))), out)


@pytest.mark.long
def test_a_run_is_scored_at_every_checkpoint_as_its_export_is(records, model, tmp_path):
    build_shards([records], tmp_path / "shards", str(model), max_image_tokens=6, dialect="tongui")
    settings = ["train.steps=2", "checkpoint.every=1", "optim.lr=1e-2", "wandb.mode=offline"]
    rows = train(model, tmp_path / "shards", run := tmp_path / "run", *settings)
    done = cli(
        "eval", "records", "--data", records, "--model", run, "--every-checkpoint", "--wandb", "--max-new-tokens", 4
    )
    assert done.returncode == 0, done.stderr
    assert [(row.name, row.step, row.tokens) for row in compare([run])] == [
        ("run", r["step"], r["total_tokens"]) for r in rows
    ]
    assert any(b"eval/records" in path.read_bytes() for path in run.glob("wandb/offline-*/*.wandb"))
    with locked(run), pytest.raises(InputError, match="is training"):
        log_results(run, [], print)

    export(run, tmp_path / "export")
    _, out = score_model(
        Request("records", records), Setup(str(tmp_path / "export"), max_new_tokens=4), tmp_path / "out"
    )
    assert (out / PREDICTIONS).read_text() == next(run.glob(f"evals/records-run-2-*/{PREDICTIONS}")).read_text()
    for trained in (run, tmp_path / "export"):
        policy = Policy.load(Setup(str(trained)))
        assert (policy.dialect, policy.history.images, policy.rule.max_pixels) == (DIALECTS["tongui"], 3, 6 * 28 * 28)
        assert (
            build_shards([records], tmp_path / "again", str(trained)).digest
            == Shards(tmp_path / "shards").manifest.digest
        )


class Server(BaseHTTPRequestHandler):
    """It clicks the first red pixel that it is sent, and answers only once two requests are in flight."""

    def do_GET(self):
        self.send({"data": [{"id": "served"}]})

    def do_POST(self):
        self.server.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.keys.add(self.headers["Authorization"])
        self.server.both.wait(60)
        image = Image.open(
            io.BytesIO(base64.b64decode(body["messages"][1]["content"][0]["image_url"]["url"].split(",")[1]))
        )
        left, top, right, bottom = image.getchannel("G").point(lambda green: green < 99).getbbox()
        point = ((left + right) / 2 / image.width, (top + bottom) / 2 / image.height)
        reply = DIALECTS["ui_tars"].render_action(Action(type="click", point=point), Size(*image.size))
        self.send({"choices": [{"message": {"content": reply}}], "usage": {"prompt_tokens": self.server.tokens}})

    def send(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *arguments):
        pass


def test_a_served_stock_model(model, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-for-another-service")
    elements = [{"description": "<|im_end|>red", "box": BOX}, {"description": "elsewhere", "box": [0, 0, 0.1, 0.1]}]
    request = Request(
        "records",
        save(tmp_path / "in", {"r.jsonl": [{"id": "s", "image": "a.png", "elements": elements}], "a.png": None}),
    )
    stock = shutil.copytree(model, tmp_path / "UI-TARS-1.5-7B", ignore=shutil.ignore_patterns("*.safetensors"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.bodies, server.keys, server.both, server.tokens = [], set(), threading.Barrier(2), 99
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        setup = Setup(str(stock), f"http://127.0.0.1:{server.server_port}/v1", max_image_tokens=50)
        result, out = score_model(request, setup, tmp_path / "out")
        server.tokens = 30
        with pytest.raises(InputError, match="shrank an image of 50 tokens"):
            score_model(request, setup, tmp_path / "shrunk")
        server.shutdown()
    assert result.scores == [1, 0] and server.keys == {"Bearer none"} and "<|im_end|>" not in str(server.bodies)
    assert {(body["model"], body["temperature"]) for body in server.bodies} == {("served", 0)}
    assert [line.json()["id"] for line in read_lines(out / PREDICTIONS)] == ["s/0", "s/1"]
    miss, hit = (Predictions(out).page(number) for number in (0, 1))
    assert (miss.title, miss.sections[0].title, hit.sections[0].title) == ("s/1", "Miss", "Hit")
    assert Predictions(out).image(0, 0).size == (400, 200) and len(miss.sections[0].parts[-1].marks) == 2
    with pytest.raises(InputError, match="the server at"):
        score_model(request, setup._replace(server=f"http://127.0.0.1:{free_port()}/v1"), tmp_path / "gone")


def test_compare_pairs_cases_and_pools_seeds(tmp_path):
    def result(name, scores, tokens=None):
        ids = list(map(str, range(len(scores))))
        lists = {"ids": ids, "scores": scores, "weights": [1] * len(ids), "episodes": ids}
        summary = {"accuracy": sum(scores) / len(scores)}
        made = Result(name=name, benchmark="b", options={}, summary=summary, step=tokens, tokens=tokens, **lists)
        return save(tmp_path / f"{name}{tokens}", {RESULT: made.model_dump()})

    half = [1] * 50 + [0] * 50
    paths = [result("full", half, 10), result("better", [1] * 55 + [0] * 45), result("[red]other", [1, 0])]
    paths += [result(f"part-seed{n}", [1] * right + [0] * (100 - right)) for n, right in enumerate((40, 50, 60))]
    full, better, other, part = compare(paths)
    assert (full.score, full.margin, full.difference) == (0.5, pytest.approx(1.96 * (0.25 / 99) ** 0.5, 1e-3), None)
    assert (better.difference, better.difference_margin) == pytest.approx(
        (0.05, 1.96 * (0.05 * 0.95 / 99) ** 0.5), 1e-3
    )
    assert other.difference is None and (part.name, part.seeds) == ("part", [0.4, 0.5, 0.6])
    assert part.difference == pytest.approx(0) and part.difference_margin > 4.30 * 0.1 / 3**0.5
    assert "+5.0 ± 4.3" in (table := cli("compare", *paths).stdout) and "[red]other" in table
    plot(compare([*paths, result("full", half, 100)]), tmp_path / "curve.svg")
    assert "training tokens" in (tmp_path / "curve.svg").read_text()
