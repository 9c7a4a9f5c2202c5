"""`relae export`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from relae_jax.cli.parsing import parse, run_config
from relae_jax.cli.run_flags import RunFlags
from relae_jax.errors import InputError


@dataclass(frozen=True)
class Export:
    """Save one run, with its preprocessing, as a single file for `relae encode` and `relae_jax.load`."""

    folder: tyro.conf.Positional[Path]
    """The study folder."""
    out: Path
    """The model file, NAME.safetensors."""
    all_rows: bool = False
    """First train the chosen settings again, on all rows but the data's own test split."""
    data: str | None = None
    """Where the study's data is now, if it has moved. Only --all-rows reads it."""
    config: Path | None = None
    """A Python file that registers the study's own network or model."""
    choice: RunFlags = field(default_factory=RunFlags)


def run(arguments: Sequence[str]) -> None:
    flags, _ = parse(Export, "export", arguments)
    if flags.out.suffix != ".safetensors":
        raise InputError(f"a model is a safetensors file; give --out {flags.out.stem or 'model'}.safetensors")
    if flags.config:
        run_config(flags.config)

    from relae_jax import api
    from relae_jax.cli.run_selection import check_spares_study, select_run

    results = api.load_study(flags.folder, flags.data)
    check_spares_study(flags.out, results)
    chosen = select_run(results, flags.choice, settings_only=flags.all_rows)
    model = api.refit(results, chosen) if flags.all_rows else results.model(chosen)
    model.save(flags.out)
    print(f"wrote {flags.out}")
