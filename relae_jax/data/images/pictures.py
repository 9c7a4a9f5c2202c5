"""Decoding pictures of any size, mode and depth into one array."""

import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import numpy as np
from PIL import Image, ImageOps

from relae_jax.data.bundles import check_memory
from relae_jax.errors import InputError, check_limit

ENDINGS = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SHRINK = "shrink the images with --image-size, such as --image-size 64"
LUMA = np.array([0.299, 0.587, 0.114])

Size = tuple[int, int]  # height, width


def is_picture(name: PurePath) -> bool:
    return name.suffix.lower() in ENDINGS


def decode(name: PurePath, content: bytes, size: Size | None) -> np.ndarray:
    """An upright (h, w) or (h, w, 3) array of uint8, or of uint16 for a deeper picture."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=FORMATS) as image,
        ):
            if size is None:
                check_limit("values in an image", image.height * image.width * len(image.getbands()), SHRINK)
            else:
                image.draft(None, (2 * max(size), 2 * max(size)))  # JPEG decodes faster at a smaller scale
            ImageOps.exif_transpose(image, in_place=True)
            pixels = _pixels(name, image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} has too many pixels to decode; shrink or remove it") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} is truncated or is not an image; replace or remove it") from error
    return pixels if size is None else resize(pixels, size)


def _pixels(name: PurePath, image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        values = np.asarray(image) * (65535.0 if image.mode == "F" else 1)
        if not 0 <= values.min() <= values.max() <= 65535:
            raise InputError(f"{name} holds values that are not pixels; give such images as a .npy array")
        return np.rint(values).astype(np.uint16)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[:2] == size:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)):
        return _resized(pixels, size)
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0).astype(np.float32)
    resized = np.dstack([_resized(plane, size) for plane in planes])
    return np.rint(resized).astype(pixels.dtype).reshape(size + pixels.shape[2:])


def _resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))


def common_shape(pictures: Sequence[np.ndarray]) -> tuple[int, ...]:
    """The median height and width, with as many channels as any picture has."""
    height, width = np.sort([picture.shape[:2] for picture in pictures], axis=0)[(len(pictures) - 1) // 2]
    return (int(height), int(width), *max(picture.shape[2:] for picture in pictures))


def check_room(count: int, values: int) -> None:
    check_limit("values in an image", values, SHRINK)
    check_memory(count * values * 5, f"{count:,} images", SHRINK)  # as bytes, and again as float32


def gather(pictures: Iterable[np.ndarray], count: int) -> list[np.ndarray]:
    """Decode `count` pictures, but stop early if those so far show that the rest cannot fit."""
    decoded, values = [], 0
    for picture in pictures:
        decoded.append(picture)
        values += picture.size
        if len(decoded) % 1000 == 20:
            check_room(count, values // len(decoded))
    return decoded


def stack(pictures: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """(n, *shape): each picture resized, made grey or coloured, and brought to the greatest depth."""
    check_room(len(pictures), int(np.prod(shape)))
    dtype = np.result_type(*{picture.dtype for picture in pictures})
    stacked = np.empty((len(pictures), *shape[:2], shape[2] if len(shape) > 2 else 1), dtype)
    for target, picture in zip(stacked, pictures, strict=True):
        pixels = np.atleast_3d(resize(picture, (shape[0], shape[1])))
        if pixels.dtype != dtype:
            pixels = pixels.astype(dtype) * 257
        if (pixels.shape[2], target.shape[2]) == (3, 1):
            pixels = np.rint(pixels @ LUMA)[..., None]
        elif pixels.shape[2] not in (1, target.shape[2]):
            raise InputError(f"images have {pixels.shape[2]} channels, but {target.shape[2]} are needed")
        target[...] = pixels
    return stacked.reshape(len(pictures), *shape)
