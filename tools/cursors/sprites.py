"""Cursor pictures: those of installed X themes, and drawn ones in the manner of Windows and macOS."""

import struct
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

ICONS = Path("/usr/share/icons")
# Bibata, Breeze, Comix and Paper are left out, so that recordings made with them test the finder.
FAMILIES = ("DMZ-*", "Adwaita", "oxy-[bw]*", "Chameleon-*-Regular", "crystal*e_nonanim", "*glass")
FILES = (("left_ptr",), ("hand2",), ("xterm",), ("sb_h_double_arrow", "sb_v_double_arrow", "fleur", "grabbing"))
ARROW, HAND, BEAM, OTHER = range(4)
IMAGE_CHUNK = 0xFFFD0002
FINE = 8  # Drawn this much larger, then shrunk.


class Sprite(NamedTuple):
    pixels: np.ndarray  # [height, width, 2]: grey times opacity, and opacity from 0 to 1.
    tip: np.ndarray  # x, y
    shape: int


def read_xcursor(path: Path, shape: int) -> list[Sprite]:
    content = path.read_bytes()
    sprites = {}
    for entry in range(struct.unpack_from("<I", content, 12)[0]):
        kind, size, offset = struct.unpack_from("<3I", content, 16 + 12 * entry)
        if kind == IMAGE_CHUNK and size <= 64:
            width, height, x, y = struct.unpack_from("<4I", content, offset + 16)
            bgra = np.frombuffer(content, np.uint8, width * height * 4, offset + 36).reshape(height, width, 4)
            pixels = np.dstack([cv2.cvtColor(bgra, cv2.COLOR_BGRA2GRAY), bgra[..., 3] / 255]).astype(np.float32)
            sprites[size] = Sprite(pixels, np.array([x, y]) + 0.5, shape)
    return list(sprites.values())


def installed() -> list[list[list[Sprite]]]:
    """By shape, then by family of themes."""
    by_shape = []
    for shape, names in enumerate(FILES):
        paths = [[path for name in names for path in sorted(ICONS.glob(f"{f}/cursors/{name}"))] for f in FAMILIES]
        by_shape.append([[s for path in family for s in read_xcursor(path, shape)] for family in paths if family])
    return by_shape


def drawn(shape: int, chance: np.random.Generator) -> Sprite:
    """About 20 units tall, with its tip at (16, 16)."""
    body: np.ndarray = np.zeros((48 * FINE, 48 * FINE), np.uint8)

    def place(points: object) -> np.ndarray:
        return ((np.array(points) + 16) * FINE).round().astype(np.int32)

    def line(points: object, width: float) -> None:
        cv2.polylines(body, [place(points)], False, 255, round(width * FINE))

    rim = chance.uniform(0.8, 1.6)
    if shape == ARROW:
        wing, notch = np.array([chance.uniform(9, 13), chance.uniform(9, 13)]), chance.uniform(10, 13)
        stem = [(3.3, notch), (6, notch + 6.5), (8.3, notch + 5.5), (5.7, notch - 0.7)]
        tail = stem if chance.random() < 0.7 else [(chance.uniform(3.5, 5), notch)]
        cv2.fillPoly(body, [place([(0.5, 1), (chance.uniform(0.3, 1.5), chance.uniform(14, 17)), *tail, wing])], 255)
        if chance.random() < 0.4:
            body = cv2.morphologyEx(body, cv2.MORPH_OPEN, _disc(chance.uniform(0.4, 1.0)))
    elif shape == HAND:
        pitch = chance.uniform(2.7, 3.5)
        for finger, top in enumerate((1.5, *(chance.uniform(5, 8) + np.arange(3) * chance.uniform(0.3, 1.2)))):
            line([(finger * pitch, top), (finger * pitch, 13)], pitch - 0.9)
        line([(chance.uniform(-5, -3), chance.uniform(8.5, 11)), (0.5, 15.5)], 2.5)
        wrist = chance.uniform(16, 20)
        cv2.fillPoly(body, [place([(-1, 10), (3.35 * pitch, 10), (3.3 * pitch, 14), (8, wrist), (1, wrist)])], 255)
    else:
        half, serif, width = chance.uniform(7, 9), chance.uniform(2, 3.5), chance.uniform(0.9, 2)
        dip = chance.choice([0, 1.5])
        line([(0, dip - half), (0, half - dip)], width)
        for end in (-1, 1):
            line(
                [
                    (-serif, end * half),
                    (-1.2, end * half),
                    (0, end * (half - dip)),
                    (1.2, end * half),
                    (serif, end * half),
                ],
                width,
            )
        if dip and chance.random() < 0.5:
            line([(-1.5, 0), (1.5, 0)], width)
        rim *= chance.random() < 0.6
    opacity = cv2.dilate(body, _disc(rim)) / 255
    inside = chance.choice(
        [chance.uniform(0, 40), chance.uniform(235, 255), chance.uniform(0, 255)], p=[0.45, 0.45, 0.1]
    )
    grey = np.where(body > 0, inside, 255.0 * (inside < 128)) * opacity
    if chance.random() < 0.5 and rim:
        shadow = np.roll(cv2.blur(opacity, (3 * FINE, 3 * FINE)), (FINE, FINE // 2), (0, 1))
        opacity = np.maximum(opacity, shadow * chance.uniform(0.2, 0.5))
    pixels = cv2.resize(np.dstack([grey, opacity]).astype(np.float32), (96, 96), interpolation=cv2.INTER_AREA)
    return Sprite(pixels, np.array([32.0, 32.0]), shape)


def _disc(radius: float) -> np.ndarray:
    side = 2 * round(radius * FINE) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def varied(sprite: Sprite, chance: np.random.Generator) -> Sprite:
    """At another size and width, and perhaps with light and dark swapped."""
    left, top, width, height = cv2.boundingRect((sprite.pixels[..., 1] > 0.03).astype(np.uint8))
    pixels = sprite.pixels[top : top + height, left : left + width].copy()
    if chance.random() < 0.25:
        pixels[..., 0] = 255 * pixels[..., 1] ** 2 - pixels[..., 0] * pixels[..., 1]
    scale = float(np.clip(chance.lognormal(np.log(23), 0.33), 11, 52)) / max(width, height)
    size = np.maximum(np.round([width * scale * chance.uniform(0.85, 1.2), height * scale]), 3).astype(int)
    pixels = cv2.resize(pixels, tuple(size), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return Sprite(pixels, (sprite.tip - (left, top)) * size / (width, height), sprite.shape)
