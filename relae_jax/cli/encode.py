"""`relae encode`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tyro

from relae_jax.cli.parsing import parse, run_config
from relae_jax.cli.run_flags import RunFlags
from relae_jax.errors import InputError


@dataclass(frozen=True)
class Reading:
    """How to read the new file. These override what is remembered from training."""

    ids: tuple[str, ...] | None = None
    """The columns to copy to the output, in front of the features; `--ids` alone means none."""
    drop: tuple[str, ...] = ()
    """Columns to pass over, in a file that has no header."""
    missing: tuple[str, ...] = ()
    """Cells that mean a missing value, besides the usual ones."""
    header_rows: int | None = None
    """How many rows of column names there are; 0 for none."""
    skip_rows: int | None = None
    """How many rows of titles stand above the table."""
    skip_footer: int | None = None
    """How many rows of totals or notes stand beneath it."""
    delimiter: str | None = None
    """One character, `tab` or `space`. Found afresh for each file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Found afresh for each file."""
    encoding: str | None = None
    """Such as `cp1252`. Found afresh for each file."""
    date_format: str | None = None
    """How dates are written, such as `%d/%m/%Y`."""
    sheet: str | None = None
    """The workbook's sheet, by name or position."""
    key: str | None = None
    """The array of a .npz, .mat or HDF5 file, or the layer of a .h5ad file."""
    transpose: bool = False
    """The file has a column for each sample."""


@dataclass(frozen=True)
class Encode:
    """Turn each row of a file, or each image of a folder, into features with a trained run."""

    model: tyro.conf.Positional[Path]
    """A study folder, or a model file from `relae export`."""
    source: tyro.conf.Positional[str]
    """The rows to encode: anything that `relae train --data` takes. Columns are matched by name."""
    out: Path
    """Where the features go: a .csv, .parquet, .h5ad or .npy file."""
    config: Path | None = None
    """A Python file that registers the study's own network."""
    choice: RunFlags = field(default_factory=RunFlags)
    reading: Reading = field(default_factory=Reading)


def run(arguments: Sequence[str]) -> None:
    flags, typed = parse(Encode, "encode", arguments)
    if flags.config:
        run_config(flags.config)

    from relae_jax import api
    from relae_jax.cli.run_selection import check_network, check_spares_study, select_run
    from relae_jax.host.atomic import is_same_file
    from relae_jax.results.encoding import check_output, encode_file
    from relae_jax.storage.trained import TrainedModel

    check_output(flags.out.expanduser(), flags.source)
    if flags.model.is_file() and Path(flags.source, "study.json").exists():
        raise InputError(f"{flags.model} is not a model; write relae encode {flags.source} {flags.model}")
    model = api.load(flags.model)
    if isinstance(model, TrainedModel):
        if flags.choice != RunFlags():
            raise InputError(f"{flags.model} holds one model; --run, --where and --best need a study folder")
        if is_same_file(flags.out, flags.model):
            raise InputError(f"{flags.out} is the model; give another --out")
        check_network(model.architecture.network)
    else:
        check_spares_study(flags.out, model)
        model = model.model(select_run(model, flags.choice))
    options = {name: value for name, value in typed.items() if name in vars(flags.reading)}
    print(*encode_file(model, flags.source, flags.out, **options), sep="\n")
