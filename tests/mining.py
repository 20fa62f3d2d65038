"""Short ways to mine a drawn recording against a loopback server, and to read the result."""

import json
import mimetypes
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from data_prep.jobs.runner import Runner
from data_prep.mining import run
from data_prep.mining.settings import load_settings
from data_prep.mining.video2gui.extraction import windows
from data_prep.records.actions import Action
from data_prep.records.jsonl import read_lines
from data_prep.records.rejects import read_rejects
from data_prep.records.schema import Step, Trajectory
from data_prep.video.reader import Video
from data_prep.video.scan import scan
from tools.log_annotator import LogAnnotator

KEY = "dummy-key-0123456789"


def true_tasks(made):
    def step(true):
        action = Action(type=true.type, point=true.point, box=true.box, text=true.text, direction=true.direction)
        return Step(image="none", action=action, time=true.time, description=true.description)

    return [Trajectory(id=task, task=task, steps=list(map(step, actions))) for task, actions in made.tasks.items()]


def log_annotator(made, window=240, paper=False, **options):
    video = Video(made.path)
    spans = [(0, video.duration)] if paper else scan(video).active_spans()
    return LogAnnotator(true_tasks(made), windows(spans, window), **options)


def settings_for(server, backend="openai", annotator=(), **more):
    return load_settings(annotators={"default": server.annotator(backend, **dict(annotator))}, **more)


def mine(sources, out, server, backend="openai", route="video2gui", annotator=(), select_only=False, **more):
    return run.mine(sources, out, route, settings_for(server, backend, annotator, **more), Runner(1), select_only)


def records(out):
    return [line.record() for path in sorted(out.glob("*.jsonl")) for line in read_lines(path)]


def reasons(out):
    return [reject.reason for reject in read_rejects(out)]


def filtered(out):
    return [json.loads(line) for path in sorted(out.glob("filtered/*")) for line in path.read_text().splitlines()]


def packs_and_trains(out, model, folder):
    from data_prep.review.statistics import statistics
    from data_prep.shards.build import build_shards
    from tests.models import train

    build_shards([out], folder / "shards", str(model), seq_len=4096, max_image_tokens=12, runner=Runner(1))
    assert statistics(folder / "shards")["rejected"] == 0
    (row,) = train(model, folder / "shards", folder / "run", "train.steps=1", "train.global_batch=1")
    assert 0 < row["loss"] < 100
    return row


@contextmanager
def website(files):
    """Serve a dict of paths on loopback. A value is the content, or a status and a place to redirect to."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments): ...

        def do_GET(self):
            server.requests.append(self.path)
            content = files.get(self.path, (404, ""))
            status, place, content = (*content, b"") if isinstance(content, tuple) else (200, "", content)
            content = content.encode() if isinstance(content, str) else content
            self.send_response(status)
            self.send_header("Location", place)
            self.send_header("Content-Type", mimetypes.guess_type(self.path)[0] or "text/html")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def feed(*addresses):
    """An RSS feed, which yt-dlp lists as it does a channel or a search."""
    items = "".join(f"<item><title>{url.rpartition('/')[2]}</title><link>{url}</link></item>" for url in addresses)
    return f'<?xml version="1.0"?><rss version="2.0"><channel><title>Feed</title>{items}</channel></rss>'
