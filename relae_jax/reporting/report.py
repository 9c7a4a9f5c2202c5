"""`report.html`."""

import html
from pathlib import Path

from relae_jax.reporting.summary import summary_text
from relae_jax.results import Results
from relae_jax.storage.files import write_bytes


def write_report(results: Results, folder: str | Path) -> Path:
    path = Path(folder) / "report.html"
    write_bytes(path, f'<meta charset="utf-8"><pre>{html.escape(summary_text(results))}</pre>'.encode())
    return path
