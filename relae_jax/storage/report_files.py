"""The files of a report, as far as they can be checked or removed without drawing one."""

import re
from collections.abc import Collection
from pathlib import Path

from relae_jax.storage.files import write_bytes

REPORT = "report.html"
FOLDERS = TABLES, FIGURES = "tables", "figures"
RECORD = ".written"
"""Lists a sub-folder's files that a report wrote, so that the next can remove those and no others."""


def shows(folder: Path, stamp: str) -> bool:
    """Whether the folder's report was made from what `stamp` stands for, and still has all of its files."""
    if not (folder / REPORT).is_file():
        return False
    page = (folder / REPORT).read_text("utf-8", errors="replace")
    links = re.findall(rf'href="((?:{TABLES}|{FIGURES})/[^"]*)', page)
    return stamp in page and all((folder / link).is_file() for link in links)


def keep_only(folder: Path, links: Collection[str]) -> None:
    """Remove the tables and figures of earlier reports, other than `links`. Users' own files stay."""
    for name in FOLDERS:
        ours = {Path(link).name for link in links if link.startswith(name)}
        if (record := folder / name / RECORD).exists():
            stale = set(record.read_text(errors="replace").splitlines()) - ours
            for path in [path for path in record.parent.iterdir() if path.name in stale]:
                path.unlink()
        if ours or record.exists():
            write_bytes(record, "\n".join(sorted(ours)).encode())


def remove_report(folder: Path) -> None:
    (folder / REPORT).unlink(missing_ok=True)
    keep_only(folder, ())
