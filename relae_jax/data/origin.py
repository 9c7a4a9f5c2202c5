"""A study's data: where it came from, so that it can be read again and checked."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from relae_jax.data.dataset import Dataset
from relae_jax.data.fingerprint import fingerprint
from relae_jax.data.loading import load_data
from relae_jax.data.options import DataOptions
from relae_jax.data.sources import is_name


@dataclass(frozen=True, eq=False)
class Source:
    dataset: Dataset
    location: str | None
    """A name or an absolute path; None for data that was given in memory."""
    options: DataOptions

    @classmethod
    def read(cls, data: Any, options: DataOptions) -> "Source":
        location = data if isinstance(data, str) else None
        if location and not is_name(location) and Path(location).expanduser().exists():
            location = str(Path(location).expanduser().absolute())
        return cls(load_data(data, **asdict(options)), location, options.anchored())

    @property
    def name(self) -> str:
        return Path(self.location).name if self.location else "data"

    @cached_property
    def record(self) -> dict[str, Any]:
        """What the study folder keeps."""
        columns = self.dataset.columns
        return {
            "name": self.name,
            "location": self.location,
            "options": asdict(self.options),
            "fingerprint": fingerprint(self.dataset),
            "shape": list(self.dataset.x.shape),
            "columns": columns and [asdict(column) for column in columns],
        }
