"""The files beside a report: tables as CSV and LaTeX, and figures as PDF."""

import base64
import io
import re
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes

from relae_jax.reporting.tables import Table
from relae_jax.reporting.wording import printable
from relae_jax.storage.files import write_bytes
from relae_jax.storage.report_files import FIGURES, TABLES
from relae_jax.storage.table import write_csv

# What pandas' own escaping leaves.
_LATEX = str.maketrans(
    {
        **{letter: f"{{{letter}}}" for letter in "[*"},  # these would join the \\ of the row above
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"$^2$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
    }
)


class Attachments:
    """Writes files under `folder`, and gives their paths as a page there would link to them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: list[str] = []

    def add_table(self, name: str, table: Table) -> dict[str, str]:
        links = {"CSV": self._link(TABLES, name, "csv"), "LaTeX": self._link(TABLES, name, "tex")}
        write_csv(table.numbers, self.folder / links["CSV"])
        write_bytes(self.folder / links["LaTeX"], latex(table.text).encode())
        return links

    def add_figure(self, name: str, ax: Axes) -> tuple[str, str]:
        """The PDF's path, and the figure as an SVG data address."""
        figure: Any = ax.figure
        link, svg, pdf = self._link(FIGURES, name, "pdf"), io.BytesIO(), io.BytesIO()
        # Text stays text in the page, so that the browser's fonts supply any letters that matplotlib's lack.
        with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)  # or each file would be drawn twice, to lay it out again
            figure.savefig(
                svg, format="svg", dpi=170, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
            figure.savefig(pdf, format="pdf", dpi=250)
        write_bytes(self.folder / link, pdf.getvalue())
        return link, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    def _link(self, folder: str, name: str, suffix: str) -> str:
        self.written.append(f"{folder}/{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:100]}.{suffix}")
        return self.written[-1]


def latex(text: pd.DataFrame) -> str:
    """A booktabs tabular."""
    cells = text.map(printable, most=200).set_axis([printable(name, 200) for name in text.columns], axis=1)
    style = cells.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    tabular = style.to_latex(hrules=True, column_format="l" + "r" * (text.shape[1] - 1))
    begin, body = tabular.split("\n", 1)
    return f"% Needs \\usepackage{{booktabs}}\n{begin}\n{body.translate(_LATEX)}"
