"""The largest inputs that are accepted. Anything past them is refused before memory is spent on it."""

from relae_jax.errors import InputError

LIMITS = {
    "runs": 100_000,
    "rows": 500_000_000,
    "columns": 1_000_000,
    "categories in a column": 10_000,
    "values in an image": 3 * 1024 * 1024,
    "epochs": 1_000_000,
}


def check_limit(what: str, count: int, hint: str = "") -> None:
    if count > LIMITS[what]:
        raise InputError(f"{count:,} {what} is past the limit of {LIMITS[what]:,}{hint and '; ' + hint}")
