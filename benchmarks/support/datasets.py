"""Read the data sets' tab-separated files, which the training scripts share with the benchmarks."""

import csv
import gzip

from taxograft import Concept


def read_rows(path):
    """Return each row as a dict. The files are unquoted: `"` is an ordinary character."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def copy_without_answers(path, output_path):
    """Copy a query file without `parents` and `children`, which `place` would read as context."""
    columns = ["id", "label", "synonyms", "definition"]
    rows = [columns, *([row[column] for column in columns] for row in read_rows(path))]
    output_path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return output_path


def parse_concept(row):
    parent_ids, synonyms = (
        tuple(filter(None, row[column].split("|"))) for column in ("parents", "synonyms")
    )
    return Concept(row["id"], row["label"], parent_ids, synonyms, row["definition"])


def read_concepts(path):
    return [parse_concept(row) for row in read_rows(path)]
