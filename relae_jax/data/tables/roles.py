"""Which columns are plainly IDs or the label, where no flag says."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from relae_jax.data.tables import cells
from relae_jax.data.tables.cells import holds_dates
from relae_jax.data.tables.columns import read_text
from relae_jax.data.tables.table import Table, listed
from relae_jax.errors import InputError

LABEL_NAME = re.compile(r"labels?|class|target", re.I)
LIKELY_LABEL_NAME = re.compile(r"(?i)y|outcome|response|diagnosis|survived|(.+[ _])?(label|target)(_.+)?")
_SUBJECTS = "subj|subject|patient|participant|donor|speaker|user|individual|animal|mouse|sample"
SUBJECT_NAME = re.compile(rf"(?i)({_SUBJECTS})[ _.-]?(id|no|number|code|name)?")
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|date|timestamp)|.*[a-z]I[dD]")
INDEX_NAME = re.compile(r"|unnamed: 0(\.\d+)?|__index_level_\d+__|row[ _.]?(names?|number)", re.I)
COUNTER_NAME = re.compile(r"(?i:index|idx|#|row|record)|[Nn]o\.?")  # or else a measurement
QUANTITY = re.compile(r"([<>≤≥~]=? ?)?[-+]?\d+(?:[.,]\d+)? ?([^\W\d_][^\d\s]{0,9}\d?|[°%+].?)?")


def find_ids(table: Table, candidates: Sequence[int]) -> list[int]:
    """Columns named as IDs, a row number in front, dates, and text that names rows."""

    def is_id(position: int) -> bool:
        name = table.names[position] if table.names and (table.names[position] or not position) else "?"
        named = bool(ID_NAME.fullmatch(name) or INDEX_NAME.fullmatch(name))
        is_subject, may_count = SUBJECT_NAME.fullmatch(name), COUNTER_NAME.fullmatch(name)
        if table.kinds[position] in "biuf" and position and not (named or is_subject or may_count):
            return False
        column = table[position]
        named |= bool(is_subject) and (column.nunique() > 4 or bool(re.search(r"\d", str(column.iloc[0]))))
        if holds_dates(column):
            return True
        if column.dtype.kind not in "biuf" and (named or holds_words(table, position)):
            return named or _names_rows(column.dropna(), position)
        values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if named or (values % 1 > 0).any():
            return named and not (values % 1 > 0).any()
        if not (may_count or position == 0) or not column.is_unique or not np.isfinite(values).all():
            return False
        # Rows are numbered 1, 2, 3 or 007, 012; in a longer table, also shuffled or with some rows gone.
        steps, count = np.diff(values), len(values)
        counts = (steps > 0).all() if may_count else count > 3 and values[0] in (0, 1) and (steps == 1).all()
        is_dense = count >= 30 and np.ptp(values) < 3 * count
        return bool(counts or is_dense or read_text(table, [position])[0].str.fullmatch(r"0\d+").any())

    return list(filter(is_id, candidates))


def _names_rows(text: pd.Series, position: int) -> bool:
    """Most rows have their own word, or there are many codes such as MUSK-188."""
    distinct = text.unique()
    are_codes = len(distinct) > 1000 or all(re.search(r"\d", str(word)) for word in distinct[:50])
    enough = min(0.9 * len(text), max(50, len(text) / (10 if are_codes else 2)))
    return text.dtype != "category" and len(text) > (5 if position else 1) and len(distinct) > enough


def refuse_unclear(table: Table, candidates: Sequence[int]) -> None:
    """Stop at a column that may as well be a measurement as an ID or a category."""
    may_count = 0 in candidates and not table.names and table.kinds[0] in "iu" and len(table) >= 30
    if may_count and (np.diff(table[0]) > 0).all() and not find_ids(table, [0]):
        raise InputError(f"{table.source}: column 0 only rises; give --ids 0, or --ids alone to keep it")
    for p in (p for p in candidates if table.kinds[p] == "O" and not ID_NAME.fullmatch(table.name(p))):
        distinct = list(map(str, table[p].dropna().unique()[:60])) if table[p].dtype != "category" else []
        found, flag = list(filter(None, map(QUANTITY.fullmatch, distinct))), table.argument(p)
        odd = [match[0] for match in found if match[1] or match[2]]
        is_measured = len(found) > 10 or any(re.search(r"\d[.,]\d", word) for word in odd)
        if not odd and not table.typed and holds_words(table, p):
            odd = [word for word in distinct if not cells.is_number(word)]
        if odd and is_measured and 2 * len(found) > len(distinct) and len({match[2] for match in found}) < 4:
            fix = f"write plain numbers, or give --missing, --categorical {flag} or --drop {flag}"
            raise InputError(f"{table.source}: {flag} mixes numbers and text, as in {odd[0]!r}; {fix}")


def holds_words(table: Table, position: int) -> bool:
    """Whether the column is categories, or text that mostly does not spell numbers."""
    if table.kinds[position] != "O" or table[position].dtype == "category":
        return table.kinds[position] == "O"
    sample = table[position].dropna().iloc[:200].tolist()
    words = [c for c in sample if isinstance(c, str) and (table.typed or not cells.is_number(c))]
    return 2 * sum(word.casefold() not in cells.TRUTH for word in words) > len(sample)


def named_as_label(table: Table, candidates: Sequence[int], name: re.Pattern[str] = LABEL_NAME) -> list[int]:
    return [position for position in candidates if name.fullmatch(table.name(position).strip())]


def find_label(table: Table, candidates: Sequence[int]) -> list[int]:
    """The column that the format marks or that is named as the label, or the only text if it is last."""
    named, marked = named_as_label(table, candidates), [p for p in table.label if p in candidates]
    if len(candidates) < 2:
        return []
    if marked and (not named or set(named) & set(marked)):
        return marked
    words = [p for p in candidates if holds_words(table, p)]
    last = words if words == [candidates[-1]] else []
    likely = named_as_label(table, candidates, LIKELY_LABEL_NAME)
    names = {table.name(position).casefold() for position in candidates}
    if "x" in names and ("z" in names or last or len(likely) > 1):  # then y is a coordinate
        likely = [position for position in likely if table.name(position).casefold() != "y"]
    found = named or sorted({*likely, *last})
    if len(found) > 1 or (found and not named and not last and table[found[0]].nunique() > 30):
        fix = f"give --label {table.argument(found[0])} or another, or --label none"
        raise InputError(f"{table.source}: {listed(map(table.name, found))} may be the label; {fix}")
    return found
