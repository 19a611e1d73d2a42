"""Pictures as a model's input."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Array, Tensor

# Pillow knows more formats, but starts other programs for some of them.
FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".jfif": "JPEG", ".png": "PNG", ".bmp": "BMP", ".gif": "GIF"}
FORMATS |= {".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP", ".ppm": "PPM", ".pgm": "PPM"}

_IMAGENET = {3: ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), 1: ((0.449,), (0.226,))}
_USUAL_SIDE = 224
_CROP_SHARE = 0.875


@dataclass(frozen=True)
class ImageFolder:
    """A folder of pictures, and how each becomes an input: (pixel / 255 - mean) / std, with ImageNet's by default.

    The shorter side is scaled to `resize`, and the centre is cut out. By default the cut keeps 87.5% of that side,
    and a picture that has the right size is left as it is. `stretch` scales both sides to fit instead. `size` is
    the height and width, for a model that leaves them open. An integer input gets the pixels themselves.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    resize: int | None = None
    size: tuple[int, int] | None = None
    stretch: bool = False
    bgr: bool = False


def channel_axis(tensor: Tensor) -> int | None:
    """Where an input has its colours, counted from the end. None if it takes no pictures."""
    return next((axis for axis in (-3, -1) if tensor.rank in (3, 4) and tensor.shape[axis] in _IMAGENET), None)


class Pictures:
    """Files seen as one array, and decoded when it is sliced."""

    def __init__(self, files: Sequence[Path], options: ImageFolder, tensor: Tensor, axis: int) -> None:
        self.files, self.options, self.channels_first = files, options, axis == -3
        self.channels = tensor.sizes[axis]
        sides = tensor.shape[-2:] if self.channels_first else tensor.shape[-3:-1]
        wished = options.size or (_USUAL_SIDE, _USUAL_SIDE)
        self.height, self.width = (s if isinstance(s, int) else w for s, w in zip(sides, wished, strict=True))
        size = self.height, self.width
        self.shape = (len(files), self.channels, *size) if self.channels_first else (len(files), *size, self.channels)
        self.is_raw = tensor.dtype.kind != "f"
        mean, std = _IMAGENET[self.channels]
        order = -1 if options.bgr else 1
        self.mean = self._for_each_channel("mean", mean[::order] if options.mean is None else options.mean)
        self.std = self._for_each_channel("std", std[::order] if options.std is None else options.std)
        self._check(list(sides))

    def __getitem__(self, rows: Any) -> Array:
        pixels = np.stack([self._decode(file) for file in self.files[rows]])[..., :: -1 if self.options.bgr else 1]
        values = pixels if self.is_raw else (pixels.astype("float32") / 255 - self.mean) / self.std
        return np.moveaxis(values, -1, 1) if self.channels_first else values

    def __str__(self) -> str:
        colours = "grey" if self.channels == 1 else "BGR" if self.options.bgr else "RGB"
        side = self.options.resize or round(min(self.height, self.width) / _CROP_SHARE)
        fit = "stretched" if self.options.stretch else f"shorter side scaled to {side}, centre cut"
        kept = "" if self.options.stretch or self.options.resize else " (unless of that size)"
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        values = "pixels 0 to 255" if self.is_raw else f"(pixel / 255 - {mean}) / {std}"
        return f"{colours}, {fit} to {self.height}x{self.width}{kept}, {values}"

    def _for_each_channel(self, option: str, given: float | Sequence[float]) -> Array:
        values = np.ravel(given).astype("float32")
        if len(values) not in (1, self.channels) or not np.isfinite(values).all():
            raise QuantirError(f"{option} takes one finite number, or one for each of the {self.channels} channel(s)")
        return values

    def _check(self, sides: list[Any]) -> None:
        options, least = self.options, min(self.height, self.width)
        faults = {
            "std must be positive": (self.std <= 0).any(),
            "the mean is on a scale of 0 to 1; divide mean and std by 255": (self.mean > 1).any(),
            "the size must be positive": least < 1,
            f"the size contradicts the model's, {sides}": options.size
            and tuple(options.size) != (self.height, self.width),
            f"resize must be at least {least}, the side that is cut out": (options.resize or least) < least,
            "give resize or stretch, not both": options.resize and options.stretch,
            "the model takes integer pixels, so mean and std do not apply": self.is_raw
            and (options.mean is not None or options.std is not None),
        }
        for message in filter(faults.get, faults):
            raise QuantirError(message)

    def _decode(self, file: Path) -> Array:
        from PIL import Image, ImageOps

        try:
            with Image.open(file, formats=list(dict.fromkeys(FORMATS.values()))) as stored:
                picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
                picture = Image.fromarray(np.rint(np.asarray(picture) / 257).clip(0, 255).astype("uint8"))
            if picture.mode == "F":
                raise ValueError("its pixels are floats of unknown range")
            picture = picture.convert("RGBA") if picture.mode == "P" else picture
            picture = picture.convert("L" if self.channels == 1 else "RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise QuantirError(f"cannot read the picture ({error}); remove or replace it", Place(str(file))) from None
        fitted = picture.resize((self.width, self.height), Image.Resampling.BILINEAR, self._box(*picture.size))
        return np.asarray(fitted).reshape(self.height, self.width, self.channels)

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The part of a picture that the input shows: whole pixels of the scaled picture, as in a resize and a crop."""
        if self.options.stretch or (not self.options.resize and (width, height) == (self.width, self.height)):
            return 0, 0, width, height
        cover = max(self.width / width, self.height / height)
        scale = max(self.options.resize / min(width, height), cover) if self.options.resize else cover / _CROP_SHARE

        def centre(whole: int, part: int) -> tuple[float, float]:
            scaled = max(int(whole * scale + 1e-6), part)
            start = (scaled - part) // 2
            return start * whole / scaled, (start + part) * whole / scaled

        (left, right), (top, bottom) = centre(width, self.width), centre(height, self.height)
        return left, top, right, bottom
