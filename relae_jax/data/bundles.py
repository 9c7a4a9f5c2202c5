"""The files of a folder, a tar archive or a zip archive, seen alike. Nothing is unpacked to disk."""

import functools
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import psutil

from relae_jax.errors import InputError, in_brief

Files = dict[PurePosixPath, Callable[[], bytes]]  # a path inside the bundle -> a call that reads it
MEMORY = psutil.virtual_memory().total
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


def check_memory(size: int, what: str, hint: str) -> None:
    if size > MEMORY:
        raise InputError(f"{what} would need {size / 2**30:,.1f} GiB of {MEMORY / 2**30:.1f} GiB; {hint}")


def walk(folder: Path) -> list[Path]:
    """Every file under a folder that is not hidden, sorted. Linked folders are followed, once each."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        base = Path(parent)
        seen.add(base.resolve())
        folders[:] = sorted(n for n in folders if _is_visible(n) and (base / n).resolve() not in seen)
        found += [base / name for name in sorted(names) if _is_visible(name)]
    return found


@contextmanager
def open_bundle(path: Path, wanted: Callable[[PurePosixPath], bool]) -> Iterator[Files]:
    """The wanted files in `path`. A failure to read any of them becomes a one-line error."""

    def keep(name: PurePosixPath) -> bool:
        return wanted(name) and all(map(_is_visible, name.parts))

    try:
        if path.is_dir():
            files = {PurePosixPath(*file.parts[len(path.parts) :]): file.read_bytes for file in walk(path)}
            yield {name: read for name, read in files.items() if wanted(name)}
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                yield _zip_files(archive, keep)
        else:
            yield _tar_files(path, keep)
    except DAMAGE as error:
        raise InputError(f"cannot read {path}: {in_brief(error)}") from error


def _zip_files(archive: zipfile.ZipFile, keep: Callable[[PurePosixPath], bool]) -> Files:
    entries = [e for e in archive.infolist() if not e.is_dir() and keep(PurePosixPath(e.filename))]
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{archive.filename} has a password; unpack it and give the folder")
    check_memory(max((e.file_size for e in entries), default=0), f"a file in {archive.filename}", "remove it")
    return {PurePosixPath(entry.filename): functools.partial(archive.read, entry) for entry in entries}


def _tar_files(path: Path, keep: Callable[[PurePosixPath], bool]) -> Files:
    """A compressed tar can only be read from front to back, so the wanted files are held in memory."""
    contents, links, size = {}, {}, 0
    with tarfile.open(path) as archive:
        for member in archive:
            if keep(name := PurePosixPath(member.name)) and (member.islnk() or member.issym()):
                start = name.parent if member.issym() else ""
                links[name] = PurePosixPath(posixpath.normpath(posixpath.join(start, member.linkname)))
            elif keep(name) and (file := archive.extractfile(member)):
                check_memory(2 * (size := size + member.size), str(path), "unpack it and give the folder")
                contents[name] = file.read()
        # tarfile takes a missing header for the end, so look for the block of zeros that marks the real one.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end")
    if broken := [name for name, target in links.items() if target not in contents]:
        raise InputError(f"{broken[0]} in {path} links to a file that is not there; pack it with tar -h")
    return {name: functools.partial(bytes, contents[links.get(name, name)]) for name in (*contents, *links)}


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot list {error.filename} ({error.strerror}); check its permissions")
