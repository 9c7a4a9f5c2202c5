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
from relae_jax.storage.table import write_csv

FOLDERS = TABLES, FIGURES = "tables", "figures"
RECORD = ".written"
"""Lists a sub-folder's files that a report wrote, so that the next can remove those and no others."""

_LATEX = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "#$%&_{}"},
        **{letter: f"{{{letter}}}" for letter in "[*"},  # these would join the \\ of the row above
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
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
            figure.savefig(
                svg, format="svg", dpi=170, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
            figure.set_layout_engine(None)  # laying out takes as long as drawing, and is done
            figure.savefig(pdf, format="pdf", dpi=250)
        write_bytes(self.folder / link, pdf.getvalue())
        return link, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    def remove_stale(self) -> None:
        for name in FOLDERS:
            folder = self.folder / name
            ours = {Path(link).name for link in self.written if link.startswith(name)}
            if (record := folder / RECORD).exists():
                stale = set(record.read_text(errors="replace").splitlines()) - ours
                for path in [path for path in folder.iterdir() if path.name in stale]:
                    path.unlink()
            if ours or record.exists():
                write_bytes(record, "\n".join(sorted(ours)).encode())

    def _link(self, folder: str, name: str, suffix: str) -> str:
        self.written.append(f"{folder}/{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:100]}.{suffix}")
        return self.written[-1]


def latex(text: pd.DataFrame) -> str:
    """A booktabs tabular."""

    def line(cells: Any) -> str:
        return " & ".join(printable(cell, 200).translate(_LATEX) for cell in cells) + r" \\"

    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            rf"\begin{{tabular}}{{l{'r' * (text.shape[1] - 1)}}}",
            r"\toprule",
            line(text.columns),
            r"\midrule",
            *map(line, text.itertuples(index=False)),
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )
