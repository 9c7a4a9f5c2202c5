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

from relae_jax.errors import InputError

Files = dict[PurePosixPath, Callable[[], bytes]]  # a path inside the bundle -> a call that reads it
ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2")
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_ENDINGS)


def check_memory(size: int, what: str, hint: str) -> None:
    if size > (total := psutil.virtual_memory().total):
        raise InputError(f"{what} would need {size / 2**30:,.1f} GiB of {total / 2**30:.1f} GiB; {hint}")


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
            depth = len(path.parts)
            files = {PurePosixPath(*file.parts[depth:]): file.read_bytes for file in walk(path)}
            yield {name: read for name, read in files.items() if wanted(name)}
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                yield _zip_files(archive, keep)
        else:
            yield _tar_files(path, keep)
    except DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"cannot read {path} ({reason}); if it is cut short, copy it again") from error


def _zip_files(archive: zipfile.ZipFile, keep: Callable[[PurePosixPath], bool]) -> Files:
    entries = [e for e in archive.infolist() if not e.is_dir() and keep(PurePosixPath(e.filename))]
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{archive.filename} has a password; unpack it and give the folder")
    check_memory(max((e.file_size for e in entries), default=0), f"a file in {archive.filename}", "remove it")
    return {PurePosixPath(entry.filename): functools.partial(archive.read, entry) for entry in entries}


def _tar_files(path: Path, keep: Callable[[PurePosixPath], bool]) -> Files:
    """A compressed tar can only be read from front to back, so the wanted files are held in memory."""
    contents, links, size, checked = {}, {}, 0, 0
    with tarfile.open(path) as archive:
        for member in archive:
            if not keep(name := PurePosixPath(member.name)):
                continue
            if member.islnk() or member.issym():
                start = name.parent if member.issym() else ""
                links[name] = PurePosixPath(posixpath.normpath(posixpath.join(start, member.linkname)))
            elif file := archive.extractfile(member):
                if (size := size + member.size) > 2 * checked:
                    check_memory(2 * (checked := size), str(path), "unpack it and give the folder")
                contents[name] = file.read()
        # tarfile takes a missing header for the end, so look for the block of zeros that marks the real one.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end")
    for name, target in links.items():
        if target not in contents:
            raise InputError(f"{name} in {path} links to a file that is not there; pack it with tar -h")
        contents[name] = contents[target]
    return {name: functools.partial(bytes, content) for name, content in contents.items()}


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _refuse(error: OSError) -> None:
    raise InputError(f"cannot list {error.filename} ({error.strerror}); check its permissions")
