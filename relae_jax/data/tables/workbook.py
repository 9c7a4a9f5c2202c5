"""Spreadsheets, through python-calamine."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.layout import SAMPLE_ROWS, Known, find_layout, framed
from relae_jax.data.tables.table import Table, find_name, listed
from relae_jax.errors import import_extra


def read_workbook(path: Path, options: DataOptions, known: Known = None) -> Table:
    """The chosen sheet, or else the first that holds a table. The other sheets are read on demand."""
    calamine = import_extra("python_calamine", "excel")
    with calamine.CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    if options.sheet is None:
        # A cover sheet has one column, or few rows beside the data's.
        tallest = max(sheet.height for sheet in sheets.values())
        tables = (name for name in visible if sheets[name].width > 1 and 2 * sheets[name].height > tallest)
        chosen = next(tables, max(names, key=lambda name: sheets[name].height))
    elif options.sheet not in names and options.sheet in map(str, range(-len(names), len(names))):
        chosen = names[int(options.sheet)]
    else:
        chosen = find_name(options.sheet, names, "sheet")

    def read(name: str, options: DataOptions, known: Known = None) -> Table:
        source = path.name if len(names) == 1 else f"{path.name}, sheet {name!r}"
        return _read_sheet(sheets[name].to_python(skip_empty_area=False), source, options, known)

    table = read(chosen, options, known)
    plain = type(options)(missing=options.missing, decimal=options.decimal)
    others = {name: partial(read, name, plain) for name in names if name != chosen}
    notes = (f"sheet {chosen!r} (--sheet); the others are {listed(map(repr, others))}",) if others else ()
    return replace(table, others=others, notes=notes + table.notes)


def _read_sheet(rows: list[list[object]], source: str, options: DataOptions, known: Known) -> Table:
    top = rows[: max(10, min(SAMPLE_ROWS, 20_000 // len(rows[0])) if rows else 0) + (options.skip_rows or 0)]
    sample = [[cells.spell(cell).strip() for cell in row] for row in top]
    layout = find_layout(sample, options, source, known)
    numbered = enumerate(rows[layout.start :], layout.start + 1)
    filled = {number: row for number, row in numbered if any(str(cell).strip() for cell in row)}
    stored = cells.tidy(pd.DataFrame(list(filled.values()), index=list(filled)), options, missing=("",))
    table = framed(source, cells.tidy(stored, options), layout, sample[layout.start :], options)
    decimal = options.decimal or cells.find_decimal(table.values, source)
    return replace(table, decimal=decimal, written=stored.__getitem__)
