"""The batch files of CIFAR-10 and CIFAR-100, in their binary and their Python versions."""

import pickletools
import re
from pathlib import PurePath

import numpy as np

from relae_jax.data.bundles import Files
from relae_jax.data.cache import Images
from relae_jax.errors import InputError

PIXELS = 3 * 32 * 32
CIFAR10 = ([f"data_batch_{number}" for number in range(1, 6)], "test_batch")
CIFAR100 = (["train"], "test")
NAME = re.compile(r"(?:^|/)(?:data_batch_[1-5]|test_batch|cifar-100-\w+/(?:train|test))(?:\.bin)?$")


def is_cifar(name: PurePath) -> bool:
    return NAME.search(name.as_posix()) is not None


def read_cifar(files: Files) -> Images:
    """(n, 32, 32, 3) images with class numbers; CIFAR-100 gives its fine classes."""
    names = {name.stem: name for name in sorted(files, key=lambda name: name.suffix) if is_cifar(name)}
    train, test = CIFAR100 if names.keys() <= {"train", "test"} else CIFAR10
    batches = []
    for stem in [*train, test]:
        if stem not in names:
            raise InputError(f"CIFAR's {stem} file is missing; unpack the whole archive, or give the archive")
        try:
            content = files[name := names[stem]]()
            pixels, labels = _binary(content, len(train) == 1) if name.suffix else _opcodes(content)
        except ValueError as error:
            raise InputError(f"{name} is truncated or damaged; fetch CIFAR's binary version") from error
        batches.append((pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels))
    if len({len(labels) for _, labels in batches[:-1]}) > 1:
        raise InputError("CIFAR's training batches differ in size, so one is truncated; fetch them again")
    x, y = (np.concatenate(part) for part in zip(*batches[:-1], strict=True))
    return {"x": x, "y": y, "test_x": batches[-1][0], "test_y": batches[-1][1]}


def _binary(content: bytes, has_coarse_label: bool) -> tuple[np.ndarray, np.ndarray]:
    width = has_coarse_label + 1 + PIXELS
    records = np.frombuffer(content, np.uint8).reshape(len(content) // width or 1, width)
    return records[:, -PIXELS:], records[:, -PIXELS - 1]


def _opcodes(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Pick pixels and labels out of a pickle's list of instructions, none of which is carried out.

    The pixels are its longest string, and the labels are the integers that follow the labels' key.
    """
    pixels, labels, key, previous, is_fortran = b"", [], b"", "", False
    for opcode, argument, _ in pickletools.genops(content):
        if isinstance(argument, str | bytes):
            key = argument.encode("latin-1") if isinstance(argument, str) else argument
            if len(key) > len(pixels):
                pixels, is_fortran = key, previous == "NEWTRUE"
        elif opcode.name.startswith("BININT") and key in (b"labels", b"fine_labels"):
            labels.append(argument)
        previous = opcode.name
    rows = np.frombuffer(pixels, "u1").reshape((len(labels) or 1, PIXELS), order="F" if is_fortran else "C")
    return rows, np.array(labels)
