"""Draw labels on screenshots, as the model sees both."""

import io
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image, ImageDraw

from data_prep.records.geometry import Point
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import Dialect
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.pack import Pack


def draw_marker(image: Image.Image, point: Point, colour: str = "red") -> None:
    centre, radius = (point.x * image.width, point.y * image.height), max(5, max(image.size) // 100)
    draw = ImageDraw.Draw(image)
    draw.circle(centre, radius, outline=colour, width=max(2, radius // 4))
    draw.circle(centre, 1, fill=colour)


def labelled_screens(pack: Pack, tokenizer: ChatTokenizer, dialect: Dialect) -> Iterator[tuple[Image.Image, str]]:
    """For each screenshot, one reply that points at it, read back from the tokens: the marked image and the text."""
    seen: set[Picture] = set()
    for sample in pack.samples():
        if sample.objective not in ("ground", "action") or (picture := sample.span.pictures[-1]) in seen:
            continue
        start, stop = sample.supervised[-1]
        reply, point = tokenizer.decode_text(sample.span.ids[start : stop - 1]), None
        with suppress(ValueError):  # A chat record may name an objective without speaking the dialect.
            is_ground = sample.objective == "ground"
            point = (
                dialect.parse_point(reply, picture.size)
                if is_ground
                else dialect.parse_action(reply, picture.size).point
            )
        if point:
            seen.add(picture)
            image = Image.open(io.BytesIO(pack.content[picture.name])).convert("RGB").resize(picture.size)
            draw_marker(image, point)
            yield image, reply
