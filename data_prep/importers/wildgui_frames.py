"""Where each of WildGUI's frames lies in its thousands of tars. Only the tars' headers are read, once."""

import json
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from data_prep.importers.context import Context
from data_prep.jobs.atomic import replacing
from data_prep.jobs.markers import Watched, file_state, once
from data_prep.jobs.runner import Runner
from data_prep.records.archives import member_path, members

TABLE = "frames.sqlite"


class Indexed(BaseModel):
    videos: int


def index_frames(source: Path, context: Context, runner: Runner) -> object:
    folder = context.root or (source if source.is_dir() else source.parent)
    tars = sorted(folder.rglob("[!.]*.tar"))
    states = [(context.relative(tar), file_state(tar)) for tar in tars]

    def build(_watched: Watched) -> Indexed:
        units = [(tar, context.work / "tars" / f"{number:06d}.jsonl") for number, tar in enumerate(tars)]
        with replacing(context.work / TABLE) as scratch:
            scratch.unlink(missing_ok=True)
            with closing(sqlite3.connect(scratch)) as table, table:
                table.execute("PRAGMA journal_mode = OFF")
                table.execute("CREATE TABLE frames (video, offsets, tar)")
                for (tar, part), _ in zip(units, runner.map(_index, units, "indexing", context.work), strict=True):
                    found = (json.loads(line) for line in part.read_bytes().splitlines())
                    name = context.relative(tar)
                    table.executemany(
                        "INSERT INTO frames VALUES (?, ?, ?)", ((v, json.dumps(o), name) for v, o in found)
                    )
                table.execute("CREATE INDEX by_video ON frames (video)")
                return Indexed(videos=table.execute("SELECT count(*) FROM frames").fetchone()[0])

    once(context.work / "frames.json", states, [context.work / TABLE], Indexed, build)
    return file_state(context.work / TABLE)


def frames_of(video: str, context: Context) -> dict[str, str]:
    """Each frame's path for a record, by its name."""
    with closing(sqlite3.connect(f"{(context.work / TABLE).as_uri()}?immutable=1", uri=True)) as table:
        found = table.execute("SELECT tar, offsets FROM frames WHERE video = ?", (video,)).fetchall()
    return {
        name: member_path(tar, offset, name) for tar, offsets in found for name, offset in json.loads(offsets).items()
    }


def _index(unit: tuple[Path, Path]) -> Indexed:
    tar, part = unit
    return once(part.with_suffix(".json"), tar, [part], Indexed, partial(_list, tar, part))


def _list(tar: Path, part: Path, watched: Watched) -> Indexed:
    watched.add(tar)
    videos: dict[str, dict[str, int]] = {}
    for member in members(tar):
        *_, video, name = f"/{member.name}".split("/")
        videos.setdefault(video, {})[name] = member.offset
    with replacing(part) as scratch:
        scratch.write_text("".join(json.dumps(entry) + "\n" for entry in videos.items()))
    return Indexed(videos=len(videos))
