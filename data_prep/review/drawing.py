"""Draw labels on screenshots, as the model sees both."""

import io
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image, ImageDraw

from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size
from data_prep.records.schema import Objective
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import Dialect
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.pack import Pack


def draw_marker(image: Image.Image, point: Point, colour: str = "red") -> None:
    centre, radius = (point.x * image.width, point.y * image.height), max(5, max(image.size) // 100)
    draw = ImageDraw.Draw(image)
    draw.circle(centre, radius, outline=colour, width=max(2, radius // 4))
    draw.circle(centre, 1, fill=colour)


def as_seen(pack: Pack, picture: Picture) -> Image.Image:
    return Image.open(io.BytesIO(pack.content[picture.name])).convert("RGB").resize(picture.size)


def answered(dialect: Dialect, objective: Objective, reply: str, size: Size) -> Action | None:
    """None if the reply does not speak the dialect, as a chat record's need not."""
    with suppress(ValueError):
        if objective == "ground":
            return Action(type="click", point=dialect.parse_point(reply, size))
        return dialect.parse_action(reply, size)
    return None


def labelled_screens(pack: Pack, tokenizer: ChatTokenizer, dialect: Dialect) -> Iterator[tuple[Image.Image, str]]:
    """For each screenshot, one reply that points at it, read back from the tokens: the marked image and the text."""
    seen: set[Picture] = set()
    for sample in pack.samples():
        if sample.objective not in ("ground", "action") or not sample.span.pictures:
            continue
        (start, stop), picture = sample.supervised[-1], sample.span.pictures[-1]
        reply = tokenizer.decode_text(sample.span.ids[start : stop - 1])
        if (
            picture not in seen
            and (action := answered(dialect, sample.objective, reply, picture.size))
            and action.point
        ):
            seen.add(picture)
            draw_marker(image := as_seen(pack, picture), action.point)
            yield image, reply
