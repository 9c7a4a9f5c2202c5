"""Where a study's folds, checkpoints and outcomes are kept: in a folder, or in memory."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from relae_jax.errors import InputError
from relae_jax.storage import files
from relae_jax.storage.files import Arrays
from relae_jax.storage.manifest import Manifest, check_whole, migrated

MANIFEST, LOCK = "study.json", ".lock"


class Store:
    """Keeps everything in memory, and takes no checkpoints."""

    folder: Path | None = None
    keeps_checkpoints = False

    def __init__(self) -> None:
        self._arrays: dict[str, Arrays] = {}

    def write(self, name: str, arrays: Arrays) -> None:
        self._arrays[name] = arrays

    def has(self, name: str) -> bool:
        return name in self._arrays

    def read(self, name: str, keys: Iterable[str] | None = None) -> Arrays:
        return self._arrays[name]

    def write_outcome(self, group: int, arrays: Arrays) -> None:
        self.write(f"groups/{group}/outcome", arrays)

    def read_outcome(self, group: int, keys: Iterable[str] | None = None) -> Arrays | None:
        """None until the group has finished once."""
        name = f"groups/{group}/outcome"
        return self.read(name, keys) if self.has(name) else None

    def read_manifest(self) -> Manifest | None:
        return None

    def write_manifest(self, manifest: Manifest) -> None:
        """The results hold it."""

    def check_ours(self) -> None:
        """There is nothing else here."""

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def epochs_trained(self, group: int) -> int:
        """The most that any of the group's members has had."""
        records = self.read_outcome(group, ["epoch"]), self.restore_checkpoint(group, lambda line: None)
        return max((int(record["epoch"].max()) for record in records if record), default=0)

    def save_checkpoint(self, group: int, arrays: Arrays) -> None:
        """Nothing outlives the process, so there is nothing to resume from."""

    def restore_checkpoint(self, group: int, warn: Callable[[str], None]) -> Arrays | None:
        return None


class StudyFolder(Store):
    folder: Path
    keeps_checkpoints = True

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._sound: dict[int, Path] = {}

    def write(self, name: str, arrays: Arrays) -> None:
        files.write_arrays(self.folder / f"{name}.safetensors", arrays)

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.safetensors").exists()

    def read(self, name: str, keys: Iterable[str] | None = None) -> Arrays:
        return files.read_arrays(self.folder / f"{name}.safetensors", keys)[0]

    def save_checkpoint(self, group: int, arrays: Arrays) -> None:
        self._sound[group] = _checkpoints().save(
            self._checkpoint_folder(group), arrays, self._sound.get(group)
        )

    def restore_checkpoint(self, group: int, warn: Callable[[str], None]) -> Arrays | None:
        if found := _checkpoints().restore(self._checkpoint_folder(group), warn):
            arrays, self._sound[group] = found
            return arrays
        return None

    def _checkpoint_folder(self, group: int) -> Path:
        return self.folder / "groups" / str(group) / "checkpoints"

    def read_manifest(self) -> Manifest | None:
        path = self.folder / MANIFEST
        if not path.exists():
            return None
        try:
            manifest = json.loads(path.read_bytes())
            files.check_version(path, manifest["format_version"])
            check_whole(manifest := migrated(manifest))
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged, or is not a relae-jax study ({error!r})") from error
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        files.write_bytes(self.folder / MANIFEST, json.dumps(manifest, indent=1).encode())

    def check_ours(self) -> None:
        """Refuse a folder that holds other things."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file; --out takes a folder")
        names = {path.name for path in self.folder.glob("*") if not path.name.startswith(".")}
        if names and MANIFEST not in names:
            raise InputError(
                f"{self.folder} holds {min(names)} and no study; give an empty or new --out folder"
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other writers. The system frees the lock if this process is killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another process is writing to {self.folder}; wait, or give another --out"
            ) from None
        with held:
            yield


def _checkpoints() -> Any:
    return import_module("relae_jax.storage.checkpoints")  # orbax takes a while to import
