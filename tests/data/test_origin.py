"""Reading a study's data again. version_1_records.json is what release 0.1.0 recorded for `FILES`."""

import json
from pathlib import Path

import pytest

from relae_jax.data.options import DataOptions
from relae_jax.data.origin import Source
from relae_jax.errors import InputError

RECORDS = json.loads(Path(__file__).with_name("version_1_records.json").read_text())


def table(**columns):
    """24 rows as text: a number, and these columns, each a cycle of cells."""
    rows = ([f"{i * i % 29}.5", *(own[i % len(own)] for own in columns.values())] for i in range(24))
    return "\n".join(",".join(map(str, row)) for row in (["a", *columns], *rows))


NAMES = [f"S{i}" for i in range(24)]
# The data, and perhaps a file of labels, that today's rules read differently or refuse.
FILES = {
    "unlabelled rows": (table(label=["x", "", "y"]), None),
    "classes": (table(zone=["EU", "NA", "eu", "AS"], label=["NA", "Cat", "cat"]), None),
    "copy of the label": (table(kind=["u", "v"], target=[0, 1]), None),
    "likely label": (table(b=[0.5, 1.5, 2.5], Outcome=[0, 1]), None),
    "subjects": (table(patient_id=range(6), label=["x", "x", "y", "y", "y"]), None),
    "units": (table(mass=[f"{i}.5 kg" for i in range(24)], b=[0.5, 1.5]), None),
    "labels by order": (table(name=NAMES), table(who=NAMES[::-1], label=["x", "y", "y"])),
}


@pytest.mark.parametrize("case", FILES)
def test_a_version_1_record_gives_the_rows_that_it_trained_on(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (text, labels), record = FILES[case], RECORDS[case]
    Path("x.csv").write_text(text)
    Path("y.csv").write_text(labels or "")
    again = json.loads(json.dumps(Source.reread(record).record))
    assert all(again[name] == record[name] for name in ("fingerprint", "shape", "columns"))
    assert Source.reread(again).record["fingerprint"] == record["fingerprint"]  # as a resumed study stores it

    Path("moved.csv").write_text(text.replace(".5,", ".25,"))
    with pytest.raises(InputError, match=r"moved\.csv no longer holds the rows"):
        Source.reread(record, "moved.csv")


def test_a_new_record_notices_a_label_that_was_removed(tmp_path):
    (path := tmp_path / "x.csv").write_text(table(label=["x", "y", "x"]))
    record = Source.read(path, DataOptions()).record
    assert Source.reread(record).record == record
    path.write_text(table(label=["x", "y", ""]))  # the placeholder is "x" too
    with pytest.raises(InputError, match="no longer holds"):
        Source.reread(record)
