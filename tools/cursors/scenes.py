"""Short grey videos of cluttered screens that change while many cursors move, passed through H.264."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tools.cursors import sprites

SIDE, FRAMES, CURSORS = 384, 7, 14
LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + "IIll1||[]TfJ<>/+-.,:" + " " * 16)


class Scene(NamedTuple):
    frames: np.ndarray  # [frames, side, side]
    cursors: np.ndarray  # [frames, cursors, 3]: x, y and shape; far outside the frame when hidden.


class Studio:
    def __init__(self, seed: int, screens: int) -> None:
        self.chance = np.random.default_rng(seed)
        paths = [p for p in sorted(Path("/usr/share/fonts/truetype").rglob("*.ttf")) if "Emoji" not in p.name]
        self.fonts = [
            ImageFont.truetype(self.pick(paths), self.between(9, 30 if n % 4 == 0 else 18)) for n in range(150)
        ]
        icons = [p for size in (16, 24, 32, 48) for p in sorted(sprites.ICONS.glob(f"*/{size}x{size}/*/*.png"))]
        self.icons = [Image.open(self.pick(icons)).convert("RGBA").convert("LA") for _ in range(2500)]
        self.themes = sprites.installed()
        self.screens = [self.screen() for _ in range(screens)]

    def pick(self, options: Sequence[Any]) -> Any:
        return options[self.between(0, len(options))]

    def between(self, low: float, high: float) -> int:
        return int(self.chance.integers(int(low), int(high)))

    def screen(self) -> np.ndarray:
        pixels = np.full((SIDE, SIDE), self.between(215, 256), np.uint8)
        for _ in range(self.between(0, 3)):  # Pictures.
            x, y, grain = self.between(0, SIDE - 40), self.between(0, SIDE - 40), self.between(2, 24)
            part = pixels[y : y + self.between(40, 200), x : x + self.between(40, 200)]
            part[:] = cv2.resize(
                self.chance.integers(0, 256, (grain, grain), np.uint8), part.shape[::-1], None, 0, 0, 2
            )
        image = Image.fromarray(pixels)
        for _ in range(self.between(25, 130)):
            self.add_control(image, self.between(-30, SIDE), self.between(-10, SIDE))
        return np.array(image)

    def add_control(self, image: Image.Image, x: int, y: int) -> None:
        draw, kind = ImageDraw.Draw(image), self.chance.random()
        under = int(np.asarray(image.crop((x, y, x + 8, y + 8))).mean())
        ink = self.between(0, 110) if under > 128 else self.between(170, 256)
        if kind < 0.45:
            draw.text((x, y), "".join(self.chance.choice(LETTERS, self.between(1, 24))), ink, self.pick(self.fonts))
        elif kind < 0.7:
            grey, opacity = self.pick(self.icons).split()
            image.paste(grey, (x, y), opacity)
        elif kind < 0.85:
            box = x, y, x + self.between(10, 200), y + self.between(10, 50)
            fill = self.pick([None, 255, self.between(190, 256), self.between(0, 256)])
            draw.rounded_rectangle(box, self.between(0, 5), fill, self.pick([None, ink]), self.between(1, 3))
        elif kind < 0.9:
            draw.line((x, y, x, y + self.between(10, 26)), ink, self.between(1, 3))
        elif kind < 0.95:
            draw.circle((x, y), self.between(4, 12), self.pick([None, ink, 255]), ink, self.between(1, 3))
        else:
            circle = x, y, self.between(4, 10)
            draw.regular_polygon(circle, self.between(3, 5), 90 * self.between(0, 4), self.pick([None, ink]), ink)

    def sprite(self) -> sprites.Sprite:
        shape = int(self.chance.choice(4, p=[0.42, 0.26, 0.27, 0.05]))
        if shape != sprites.OTHER and self.chance.random() < 0.45:
            return sprites.varied(sprites.drawn(shape, self.chance), self.chance)
        return sprites.varied(self.pick(self.pick(self.themes[shape])), self.chance)

    def evolve(self, screen: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Another page, a scroll, or small changes: hover shades, typed letters, controls that come and go."""
        kind = self.chance.random()
        if kind < 0.1:
            return self.pick(self.screens)
        if kind < 0.17:
            return np.roll(screen, self.between(-60, 60), 0)
        image = Image.fromarray(screen)
        for _ in range(self.between(0, 14)):
            x, y = self.between(0, SIDE), self.between(0, SIDE)
            if self.chance.random() < 0.5:
                self.add_control(image, x, y)
            else:
                ImageDraw.Draw(image).text((x, y), self.pick(LETTERS) + self.pick(["", "|"]), 0, self.pick(self.fonts))
        screen = np.array(image)
        for x, y in places[self.chance.random(len(places)) < 0.15].clip(0, SIDE - 1).astype(int):
            part = screen[
                max(y - self.between(2, 25), 0) : y + self.between(2, 25), max(x - self.between(5, 90), 0) : x + 60
            ]
            part[:] = 255 - part if self.chance.random() < 0.2 else part * self.chance.uniform(0.7, 0.97)
        return screen

    def scene(self, stock: list[sprites.Sprite]) -> Scene:
        screen, cast = self.pick(self.screens), [self.pick(stock) for _ in range(CURSORS)]
        places, dark, contrast = (
            self.chance.uniform(0, SIDE, (CURSORS, 2)),
            self.chance.random() < 0.4,
            self.chance.uniform(0.7, 1),
        )
        frames, cursors = [], []
        for _ in range(FRAMES):
            screen = self.evolve(screen, places)
            reach = self.chance.choice([0, 2, 8, 30, 120], (CURSORS, 1), p=[0.25, 0.15, 0.2, 0.2, 0.2])
            places = (places + self.chance.normal(size=(CURSORS, 2)) * reach) % SIDE
            cast = [self.pick(stock) if self.chance.random() < 0.1 else sprite for sprite in cast]
            ink = (255.0 - screen) * contrast
            frame = np.pad(ink + 255 * (1 - contrast) / 2 if dark else 255 - ink, 64)
            labels = []
            for sprite, place in zip(cast, places, strict=True):
                left, top = (place - sprite.tip).round().astype(int).clip(-60, SIDE)
                part = frame[
                    top + 64 : top + 64 + sprite.pixels.shape[0], left + 64 : left + 64 + sprite.pixels.shape[1]
                ]
                part[:] = part * (1 - sprite.pixels[..., 1]) + sprite.pixels[..., 0]
                labels.append([left + sprite.tip[0], top + sprite.tip[1], sprite.shape])
            frames.append((16 + frame[64:-64, 64:-64].clip(0, 255) * 219 / 255).astype(np.uint8))
            cursors.append(labels)
        return Scene(self.compress(frames), np.array(cursors, np.float32))

    def compress(self, frames: list[np.ndarray]) -> np.ndarray:
        if (blur := self.chance.uniform(-0.6, 0.9)) > 0.3:
            frames = [cv2.GaussianBlur(frame, (0, 0), blur) for frame in frames]
        encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
        encoder.width, encoder.height, encoder.pix_fmt = SIDE, SIDE, "yuv420p"
        encoder.options = {"qp": str(self.between(18, 43)), "preset": "veryfast", "threads": "1"}
        colour = np.full((SIDE // 2, SIDE), 128, np.uint8)
        packets = []
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.vstack([pixels, colour]), "yuv420p")
            frame.pts = number
            packets += encoder.encode(frame)
        decoded = [frame for packet in [*packets, *encoder.encode(None), None] for frame in decoder.decode(packet)]
        return np.stack([frame.to_ndarray()[:SIDE] for frame in decoded])
