"""The `relae` command. Each subcommand is a module with `run(arguments)`, imported only when it is used."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from relae_jax.cli.compilation_cache import use_compilation_cache
from relae_jax.errors import InputError, unknown

COMMANDS = {
    "train": "train a study: one run, or a sweep",
    "evaluate": "score a study's runs; write results.csv and report.html",
    "encode": "turn a file into features with a trained run",
    "export": "save one run as a single model file",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status. Mistakes in the input are printed as one line."""
    command, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        lines = [f"  {name:10}{text}" for name, text in COMMANDS.items()]
        print("usage: relae COMMAND [--help]\n", *lines, sep="\n")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # notes quote users' text, which a terminal may lack
        sys.stdout.reconfigure(errors="replace")
    try:
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        use_compilation_cache(rest)
        import_module(f"{__name__}.{command}").run(rest)
    except (InputError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "stopped", file=sys.stderr)
        return 128 + getattr(interrupt, "signal", 2)
    return 0
