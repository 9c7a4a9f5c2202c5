"""Spreadsheets, through python-calamine."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.layout import Known, Layout
from relae_jax.data.tables.table import Table, find_name, listed
from relae_jax.data.tables.text import first_rows
from relae_jax.errors import import_extra


def read_workbook(path: Path, options: DataOptions, known: Known = None) -> Table:
    """The chosen sheet, or else the first that holds a table. The other sheets are read on demand."""
    calamine = import_extra("python_calamine", "excel")
    with calamine.CalamineWorkbook.from_path(path) as book:
        names, chosen = book.sheet_names, options.sheet
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    if chosen is None:  # a cover sheet has one column, or few rows beside the data's
        tallest = max(names, key=lambda name: sheets[name].height)
        tall = (name for name in visible if 2 * sheets[name].height > sheets[tallest].height)
        chosen = next((name for name in tall if sheets[name].width > 1), tallest)
    is_position = chosen not in names and chosen in map(str, range(-len(names), len(names)))
    chosen = names[int(chosen)] if is_position else find_name(chosen, names, "sheet")

    def read(name: str, options: DataOptions, known: Known = None) -> Table:
        source = path.name if len(names) == 1 else f"{path.name}, sheet {name!r}"
        rows = sheets[name].to_python(skip_empty_area=False)
        spelt = ([cells.spell(cell).strip() for cell in row] for row in rows)
        layout = Layout(source, first_rows(spelt, options), options, known)
        numbered = enumerate(rows[layout.start :], layout.start + 1)
        filled = {number: row for number, row in numbered if any(str(cell).strip() for cell in row)}
        stored = cells.tidy(pd.DataFrame(list(filled.values()), index=list(filled)), options, missing=("",))
        return cells.as_text_file(layout.table(stored), options)

    table = read(chosen, options, known)
    plain = type(options)(missing=options.missing, decimal=options.decimal)
    others = {name: partial(read, name, plain) for name in names if name != chosen}
    notes = (f"sheet {chosen!r} (--sheet); the others are {listed(map(repr, others))}",) if others else ()
    return replace(table, others=others, notes=notes + table.notes)
