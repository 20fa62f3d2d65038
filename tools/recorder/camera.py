"""Film the desk with ffmpeg, and find where the video's first frame lies on the input log's clock."""

import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.video.reader import Video
from tools.recorder.desk import Desk, wait_for
from tools.recorder.hand import Hand

HOPS = 12
MOST_DOUBT = 0.5  # Seconds. A pair of hops that was missed gives more.
CORNER = 48  # Pixels.


class Clock(NamedTuple):
    start: float  # The log's time at the first frame.
    doubt: float  # The most, in seconds, by which a calibration hop disagrees.


class Camera:
    def __init__(self, desk: Desk, path: Path, fps: int) -> None:
        self.path, self.fps = path, fps
        source = ["-f", "x11grab", "-framerate", str(fps), "-video_size", "{}x{}".format(*desk.size)]
        codec = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", "10", "-pix_fmt", "yuv420p", "-threads", "1"]
        # Frames keep the time at which they were taken, so a busy machine cannot shift them.
        timing = ["-fps_mode", "passthrough", "-enc_time_base", "1/1000", "-flush_packets", "1"]
        display = desk.environment["DISPLAY"]
        self.process = desk.start("ffmpeg", *source, "-i", display, *codec, *timing, str(path), stdin=subprocess.PIPE)
        if not wait_for(lambda: path.exists() and path.stat().st_size):
            raise SystemExit("ffmpeg cannot film the display; it needs x11grab and libx264")
        self.hops: list[float] = []

    def clap(self, hand: Hand) -> None:
        """Hop the cursor in and out of a corner of the bare desk, at uneven times."""
        time.sleep(1)
        for hop in range(HOPS):
            hand.jump(*((4 * CORNER, 4 * CORNER) if hop % 2 else (CORNER / 3, CORNER / 3)))
            self.hops.append(hand.events[-1]["time_stamp"])
            hand.pause(0.35, 0.5)

    def stop(self) -> None:
        self.process.communicate("q", timeout=120)

    def clock(self) -> Clock:
        video = Video(self.path)
        seen: list[tuple[float, float]] = []
        corner = None
        for number, frame in video.decode(range(len(video.times))):
            before, corner = corner, video.planes(frame).y[:CORNER, :CORNER].astype(int)
            if before is not None and np.abs(corner - before).max() > 40:
                seen.append((video.times[number - 1], video.times[number]))
            if len(seen) == HOPS:
                break
        if len(seen) == HOPS:
            # Each hop happened between the last frame without it and the first frame with it.
            hops, (without, within) = np.array(self.hops), np.array(seen).T
            start = float(np.median(hops - (without + within) / 2))
            doubt = float(np.maximum(without - (hops - start), hops - start - within).max(initial=0))
            if doubt < MOST_DOUBT:
                return Clock(start, doubt)
        raise SystemExit("the calibration hops cannot be matched with the video; record on a quieter machine")

    def export(self, path: Path, start: float, crf: int) -> float:
        """Write the film from about `start` on, at a steady frame rate. Returns the exact time of the cut."""
        video = Video(self.path)
        cut = video.times[video.number_at(start)]
        steady = f"trim=start={cut - 5e-4},setpts=PTS-STARTPTS,fps={self.fps}:round=up"
        codec = ["-c:v", "libx264", "-preset", "veryfast", "-crf", str(crf), "-threads", "1"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", self.path, "-vf", steady, *codec, path], check=True)
        return cut
