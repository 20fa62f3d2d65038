"""The size at which the model sees an image. It is decided once, here, by the rule of Qwen's processor."""

import math
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from data_prep.errors import InputError
from data_prep.records.geometry import Size
from data_prep.samples.model_folder import image_settings

DEFAULT_MAX_TOKENS = 4096  # Video2GUI's limit. It keeps a 1440p screen nearly whole.
MAX_ASPECT = 200


class ResizeRule(BaseModel):
    model_config = ConfigDict(frozen=True)

    unit: int  # The side of the square of pixels that becomes one token.
    min_pixels: int
    max_pixels: int

    @classmethod
    def of_processor(cls, folder: Path) -> "ResizeRule":
        settings = image_settings(folder)
        unit = settings.get("patch_size", 14) * settings.get("merge_size", 2)
        size = settings.get("size") or {}
        least = settings.get("min_pixels") or size.get("shortest_edge", 4 * unit**2)
        most = settings.get("max_pixels") or size.get("longest_edge", 1280 * unit**2)
        return cls(unit=unit, min_pixels=least, max_pixels=most)

    def for_packing(self, max_tokens: int | None) -> "ResizeRule":
        most = max_tokens * self.unit**2 if max_tokens else min(self.max_pixels, DEFAULT_MAX_TOKENS * self.unit**2)
        return ResizeRule(unit=self.unit, min_pixels=min(self.min_pixels, most), max_pixels=most)

    def resized(self, size: Size) -> Size:
        if max(size) / min(size) > MAX_ASPECT:
            raise InputError(f"an image of {size.width}x{size.height} is over {MAX_ASPECT} times as long as wide")
        # The order of these divisions is the processor's: another order rounds differently at exact multiples.
        units = [round(side / self.unit) for side in size]
        area = math.prod(units) * self.unit**2
        if area > self.max_pixels:
            shrink = math.sqrt(math.prod(size) / self.max_pixels)
            units = [max(1, math.floor(side / shrink / self.unit)) for side in size]
        elif area < self.min_pixels:
            grow = math.sqrt(self.min_pixels / math.prod(size))
            units = [math.ceil(side * grow / self.unit) for side in size]
        return Size(units[0] * self.unit, units[1] * self.unit)


QWEN_RULE = ResizeRule(unit=28, min_pixels=3136, max_pixels=12_845_056)  # That of the published Qwen2.5-VL models.
