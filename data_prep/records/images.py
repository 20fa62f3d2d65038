"""Check an image once, and make it plain, so that every decoder sees the same upright RGB pixels."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from data_prep.errors import InputError
from data_prep.records import archives
from data_prep.records.geometry import Size

MAX_PIXELS = 80_000_000
MAX_BYTES = 256 * 2**20
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_PNG_BIT_DEPTH = 24  # Byte offset. Pillow opens 16-bit colour as 8-bit without saying so; other decoders do not.
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations.


class PlainImage(NamedTuple):
    content: bytes
    extension: str
    size: Size
    untouched: bool


def read_plain(path: Path) -> PlainImage:
    """An ordinary JPEG or PNG keeps its bytes. Anything else becomes a PNG by the rule of `upright_rgb`."""
    content = read_content(path)
    with opened(content, path) as image:
        image.verify()  # The checksums, which decoding skips. It leaves the image unusable.
    with opened(content, path) as image:
        if _is_plain(image, content):
            size = Size(*image.size)
            image.draft(None, (1, 1))  # A JPEG at an eighth of its size still goes through all of its data.
            image.load()
            return PlainImage(content, "png" if image.format == "PNG" else "jpg", size, True)
        image = upright_rgb(image)
    return PlainImage(to_png(image), "png", Size(*image.size), False)


def read_pixels(path: Path, at_least: Size | None = None) -> Image.Image:
    """With `at_least`, a JPEG may be decoded smaller, which is faster."""
    with opened(read_content(path), path) as image:
        image.draft(None, at_least)
        return upright_rgb(image)


def read_size(path: Path) -> Size:
    """Upright, from the header alone."""
    with opened(path if path.is_file() else read_content(path), path) as image:
        exif = Image.Image.getexif(image)  # A PNG's own method would decode it to look behind the pixels.
        return Size(*image.size[:: -1 if exif.get(ExifTags.Base.Orientation) in _ON_ITS_SIDE else 1])


def read_content(path: Path) -> bytes:
    try:
        return archives.read_bytes(path, MAX_BYTES)
    except InputError as error:
        raise InputError(f"image {path} {error}") from error
    except OSError as error:
        raise InputError(f"image {path} is unreadable: {error}") from error


@contextmanager
def opened(source: bytes | Path, name: object) -> Iterator[Image.Image]:
    """Not yet decoded. Damage that the block comes upon is reported as the image's."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.UnidentifiedImageError as error:
        raise InputError(f"image {name} is damaged, or none of {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"image {name} has more pixels than the limit of {MAX_PIXELS:,}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"image {name} is damaged or unreadable: {error}") from error


def upright_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation, keep the top 8 of 16 bits, and put transparent parts on white."""
    if _is_turned(image):  # Otherwise it would only copy.
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()
    return image


def content_name(content: bytes, extension: str) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.{extension}"


def to_png(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()


def _is_turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation, 1) != 1


def _is_plain(image: Image.Image, content: bytes) -> bool:
    if _is_turned(image) or getattr(image, "is_animated", False):
        return False
    if image.format == "JPEG":
        return image.mode == "RGB"
    if image.format != "PNG" or content[_PNG_BIT_DEPTH] != 8:
        return False
    if image.mode == "RGBA":  # Most screenshot tools write an alpha channel that hides nothing.
        return image.getchannel("A").getextrema() == (255, 255)
    return image.mode == "RGB" and not image.has_transparency_data
