"""What a tree of pictures means: a sub-folder for each class, perhaps under train/ and test/."""

import re
from pathlib import PurePosixPath

import numpy as np

from relae_jax.data.bundles import Files
from relae_jax.data.cache import Images
from relae_jax.data.images.pictures import Size, common_shape, decode, gather, is_picture, stack
from relae_jax.errors import InputError

SPLIT = re.compile(r"(?i)(?:[a-z0-9]+[-_ ])?(train|test|val)(ing|id|idation)?([-_ ]?(set|data|images))?")

Tree = dict[PurePosixPath, tuple[str, ...]]  # a picture -> the folders above it that are yet to be explained
Classes = dict[PurePosixPath, str | None]


def read_pictures(files: Files, size: Size, is_version_1: bool) -> Images:
    notes: list[str] = []
    tree = {name: name.parts[:-1] for name in sorted(filter(is_picture, files), key=_natural_order)}
    train, test = _split(_unwrapped(tree, keep=0), notes)
    arrays: Images = {}
    for prefix, labels in (("", train), ("test_", test)) if test else [("", train)]:
        stacks = gather((decode(name, files[name](), size, is_version_1) for name in labels), len(labels))
        pictures, frames = [picture for own in stacks for picture in own], list(map(len, stacks))
        shape = arrays["x"].shape[1:] if prefix else common_shape(pictures)
        if resized := sum(picture.shape[:2] != shape[:2] for picture in pictures):
            notes.append(f"resized to {shape[0]} × {shape[1]} (--image-size): {resized:,} of the images")
        arrays[prefix + "x"] = stack(pictures, shape)
        arrays[prefix + "ids"] = np.repeat([str(name) for name in labels], frames)
        if len(set(train.values())) > 1:
            arrays[prefix + "y"] = np.repeat(np.array(list(labels.values())), frames)
    notes.append("sub-folders name the classes" if "y" in arrays else "there are no class sub-folders")
    return arrays | {"notes": np.array(notes)}


def _natural_order(name: PurePosixPath) -> list:
    """2.png comes before 10.png."""
    parts = re.split(r"(\d+)", str(name))
    return [*(int(part) if i % 2 else part for i, part in enumerate(parts)), str(name)]


def _unwrapped(tree: Tree, keep: int) -> Tree:
    """Pass through outer folders that hold every picture, leaving at least `keep` levels."""
    while len({folders[:1] for folders in tree.values()}) == 1 and min(map(len, tree.values())) > keep:
        tree = {name: folders[1:] for name, folders in tree.items()}
    return tree


def _split(tree: Tree, notes: list[str]) -> tuple[Classes, Classes]:
    """The training and test pictures. A folder named train, with no test or val beside it, is a class."""
    parts: dict[str, Tree] = {"train": {}, "val": {}, "test": {}, "other": {}}
    for name, folders in tree.items():
        match = SPLIT.fullmatch(folders[0]) if folders else None
        parts[match[1].lower() if match else "other"][name] = folders[1:]
    if not parts["train"] or not (parts["test"] or parts["val"]):
        return _classes(tree, notes), {}
    train, val, test = (_classes(_unwrapped(parts[role], keep=1), notes) for role in ("train", "val", "test"))
    if parts["other"]:
        notes.append(f"images left out, as outside the train and test folders: {len(parts['other']):,}")
    for role, labels in (("validation", val), ("test", test)):
        if len(set(train.values())) > 1 and None in labels.values():
            notes.append(f"left out the {role} folder, which has no class sub-folders")
            labels.clear()
    if val:
        notes.append(f"the validation folder {'joins the training rows' if test else 'is the test split'}")
    return (train | val, test) if test else (train, val)


def _classes(tree: Tree, notes: list[str]) -> Classes:
    """Each picture's top folder. A few loose pictures beside class folders are left out."""
    labels: Classes = {name: folders[0] for name, folders in tree.items() if folders}
    loose = [name for name, folders in tree.items() if not folders]
    if labels and len(loose) >= len(labels):
        raise InputError(f"{len(loose):,} images such as {loose[0]} lie beside folders; give each a class")
    if labels and loose:
        notes.append(f"images left out, as in no class's folder: {len(loose):,}, such as {loose[0]}")
    return labels or dict.fromkeys(loose)
