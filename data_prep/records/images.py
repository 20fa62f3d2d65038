"""Check an image once, and make it plain, so that every decoder sees the same upright RGB pixels."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from data_prep.errors import InputError
from data_prep.records.geometry import Size

MAX_PIXELS = 80_000_000
MAX_BYTES = 256 * 2**20
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_PNG_BIT_DEPTH = 24  # Byte offset. Pillow opens 16-bit colour as 8-bit without saying so; other decoders do not.


class PlainImage(NamedTuple):
    content: bytes
    extension: str
    size: Size
    untouched: bool


def read_plain(path: Path) -> PlainImage:
    """An ordinary JPEG or PNG keeps its bytes. Anything else becomes a PNG by the rule of `upright_rgb`."""
    if not path.is_file():
        raise InputError(f"image {path} is missing")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"image {path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        content = path.read_bytes()
        image = _decode(content)
        if _is_plain(image, content):
            return PlainImage(content, "png" if image.format == "PNG" else "jpg", Size(*image.size), True)
        image = upright_rgb(image)
    except Image.UnidentifiedImageError as error:
        raise InputError(f"image {path} is damaged, or none of {', '.join(FORMATS)}") from error
    except (InputError, Image.DecompressionBombError) as error:
        raise InputError(f"image {path} has more pixels than the limit of {MAX_PIXELS:,}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"image {path} is damaged or unreadable: {error}") from error
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=3)
    return PlainImage(encoded.getvalue(), "png", Size(*image.size), False)


def upright_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation, keep the top 8 of 16 bits, and put transparent parts on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()
    return image


def _decode(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise InputError("too many pixels")
    image.verify()  # The checksums, which decoding skips. It leaves the image unusable.
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    image.load()
    return image


def _is_plain(image: Image.Image, content: bytes) -> bool:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1 or getattr(image, "is_animated", False):
        return False
    if image.format == "JPEG":
        return image.mode == "RGB"
    if image.format != "PNG" or content[_PNG_BIT_DEPTH] != 8:
        return False
    if image.mode == "RGBA":  # Most screenshot tools write an alpha channel that hides nothing.
        return image.getchannel("A").getextrema() == (255, 255)
    return image.mode == "RGB" and not image.has_transparency_data
