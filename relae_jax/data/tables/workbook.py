"""Spreadsheets, through python-calamine."""

import dataclasses
from functools import partial
from pathlib import Path

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.edges import find_margins, without_footer
from relae_jax.data.tables.layout import SAMPLE_ROWS, Known, find_layout
from relae_jax.data.tables.table import Table, listed, match_names
from relae_jax.errors import InputError, import_extra, unknown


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
    elif (position := match_names([options.sheet], names)[0]) is not None:
        chosen = names[position]
    elif options.sheet.removeprefix("-").isdigit() and -len(names) <= int(options.sheet) < len(names):
        chosen = names[int(options.sheet)]
    else:
        raise unknown("sheet", options.sheet, names)

    def read(name: str, options: DataOptions, known: Known = None) -> Table:
        source = path.name if len(names) == 1 else f"{path.name}, sheet {name!r}"
        return _read_sheet(sheets[name].to_python(skip_empty_area=False), source, options, known)

    table = read(chosen, options, known)
    plain = DataOptions(missing=options.missing, decimal=options.decimal)
    others = {name: partial(read, name, plain) for name in names if name != chosen}
    notes = (f"sheet {chosen!r} (--sheet); the others are {listed(map(repr, others))}",) if others else ()
    return dataclasses.replace(table, others=others, notes=notes + table.notes)


def _read_sheet(rows: list[list[object]], source: str, options: DataOptions, known: Known) -> Table:
    sample = [
        [cells.spell(cell).strip() for cell in row] for row in rows[: SAMPLE_ROWS + (options.skip_rows or 0)]
    ]
    layout = find_layout(sample, options, source, known)
    numbered = enumerate(rows[layout.start :], layout.start + 1)
    filled = {number: row for number, row in numbered if any(str(cell).strip() for cell in row)}
    frame = cells.tidy(pd.DataFrame(list(filled.values()), index=list(filled)), options)
    frame, footer = without_footer(frame, options)
    if frame.empty:
        raise InputError(f"{source} holds no rows")
    decimal = options.decimal or cells.find_decimal(frame, source)
    margins = find_margins(frame, layout.names, sample[layout.start :])
    return Table(source, frame, layout.names, (layout.note + footer,), decimal, margins=margins)
