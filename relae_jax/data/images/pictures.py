"""Decoding pictures of any size, mode and depth into one array."""

import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from relae_jax.data.bundles import check_memory
from relae_jax.errors import InputError, check_limit

ENDINGS = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SHRINK = "shrink the images with --image-size, such as --image-size 64"
LUMA = np.array([0.299, 0.587, 0.114])

Size = tuple[int, ...]  # height, width and perhaps channels; empty where it is left to the pictures


def is_picture(name: PurePath) -> bool:
    return name.suffix.lower() in ENDINGS


def decode(name: PurePath, content: bytes, size: Size, is_version_1: bool) -> list[np.ndarray]:
    """Each frame, upright, as (h, w) or (h, w, 3): uint8, uint16, or float32 for measurements."""
    try:
        with warnings.catch_warnings(action="ignore"):
            frames = _tiff_frames(content) if content[:2] in (b"II", b"MM") and not is_version_1 else []
            frames = frames or _frames(content, size, is_version_1)
    except (OSError, ValueError, SyntaxError, IndexError, Image.DecompressionBombError) as error:
        cause = "it is not a picture" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"cannot decode {name}: {cause}") from error
    return [resize(frame, size) if size else frame for frame in frames]


def _tiff_frames(content: bytes) -> list[np.ndarray]:
    """Empty where Pillow does better: one 8-bit picture, a palette, or a compression that tifffile lacks."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page, frames = file.pages.first, []
        is_deep, is_stack = page.bitspersample > 8, file.series[0].size > page.size and not page.extrasamples
        is_known = page.compression in tifffile.TIFF.DECOMPRESSORS or (is_deep and page.samplesperpixel > 1)
        for own in file.series if page.photometric in (1, 2) and is_known and (is_deep or is_stack) else ():
            check_memory(5 * own.size, "the stack", "split it")
            x = np.moveaxis(own.asarray(), own.axes.index("S"), -1) if "S" in own.axes else own.asarray()
            x = x.reshape(-1, page.imagelength, page.imagewidth, page.samplesperpixel)
            frames += list(_as_stored(x[..., :3] if x.shape[-1] > 2 else x[..., 0]))
        return frames


def _frames(content: bytes, size: Size, is_version_1: bool) -> list[np.ndarray]:
    with Image.open(io.BytesIO(content), formats=FORMATS) as image:
        if size:
            image.draft(None, (2 * max(size), 2 * max(size)))  # JPEG decodes faster at a smaller scale
        else:
            check_limit("values in an image", image.height * image.width * len(image.getbands()), SHRINK)
        if image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B") and not is_version_1:
            # Pillow keeps each sample's first byte, so a second pass in the other byte order gives the rest.
            low = Image.open(io.BytesIO(content))
            low.tile = [(*tile[:3], f"{image.mode};16L") for tile in low.tile]  # type: ignore[misc]
            first, second = (np.asarray(ImageOps.exif_transpose(part), np.uint16) for part in (image, low))
            ink, opacity = np.split(first << 8 | second, [3], axis=2)
            return [np.rint(65535 - (65535 - ink) * (opacity / 65535)).astype("u2") if opacity.size else ink]
        if image.mode == "F" and is_version_1:
            return [np.rint(np.asarray(image) * 65535.0).astype(np.uint16)]
        is_single = is_version_1 or image.format == "MPO"  # a phone's JPEG holds a preview as a second frame
        return [_pixels(frame) for frame in ([image] if is_single else ImageSequence.Iterator(image))]


def _pixels(image: Image.Image) -> np.ndarray:
    if (image := ImageOps.exif_transpose(image)).mode[0] in "IF":
        return _as_stored(np.asarray(image))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _as_stored(x: np.ndarray) -> np.ndarray:
    """Whole numbers that fit in 16 bits are pixels. Anything else keeps its own units."""
    is_pixels = x.dtype == np.uint16 or (x.dtype.kind in "iu" and 0 <= x.min() <= x.max() <= 65535)
    return x if x.dtype == np.uint8 else x.astype(np.uint16 if is_pixels else np.float32, copy=False)


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[:2] == size:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)):
        return _resized(pixels, size)
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0).astype(np.float32)
    resized = np.dstack([_resized(plane, size) for plane in planes])
    resized = resized if pixels.dtype.kind == "f" else np.rint(resized)
    return resized.astype(pixels.dtype).reshape(size + pixels.shape[2:])


def _resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def white(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def common_shape(pictures: Sequence[np.ndarray]) -> Size:
    """The median height and width, with as many channels as any picture has."""
    height, width = np.sort([picture.shape[:2] for picture in pictures], axis=0)[(len(pictures) - 1) // 2]
    return (int(height), int(width), *max(picture.shape[2:] for picture in pictures))


def check_room(count: int, values: int) -> None:
    check_limit("values in an image", values, SHRINK)
    check_memory(count * values * 5, f"{count:,} images", SHRINK)  # as bytes, and again as float32


def gather(stacks: Iterable[list[np.ndarray]], count: int) -> list[list[np.ndarray]]:
    """Decode the frames of `count` files, but stop early if those so far show that the rest cannot fit."""
    decoded, values = [], 0
    for frames in stacks:
        decoded.append(frames)
        values += frames[0].size
        if len(decoded) % 1000 == 20:
            check_room(count, values // len(decoded))
    return decoded


def stack(pictures: Sequence[np.ndarray], shape: Size) -> np.ndarray:
    """(n, *shape): each picture resized, made grey or coloured, and brought to the greatest depth."""
    check_room(len(pictures), int(np.prod(shape)))
    dtype = np.result_type(*{picture.dtype for picture in pictures})
    if {(picture.shape, picture.dtype) for picture in pictures} == {(shape, dtype)}:
        return np.array(pictures)
    stacked = np.empty((len(pictures), *shape[:2], shape[2] if len(shape) > 2 else 1), dtype)
    for target, picture in zip(stacked, pictures, strict=True):
        pixels = np.atleast_3d(resize(picture, shape[:2]))
        if pixels.dtype != dtype:
            pixels = pixels * (white(dtype) / white(pixels.dtype))
        if (pixels.shape[2], target.shape[2]) == (3, 1):
            pixels = (pixels @ LUMA)[..., None].round(15 if dtype.kind == "f" else 0)
        elif pixels.shape[2] not in (1, target.shape[2]):
            raise InputError(f"images have {pixels.shape[2]} channels, but {target.shape[2]} are needed")
        target[...] = pixels
    return stacked.reshape(len(pictures), *shape)
