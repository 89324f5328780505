"""Choose the file that pending decisions are applied to, so that Save overwrites no work.

The baseline is the input file until the --output file exists, and the output file afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from taxograft.errors import InputError
from taxograft.review.conflicts import find_blocked_ids
from taxograft.review.draft import ReviewDraft
from taxograft.review.entries import ReviewEntry
from taxograft.review.files import ReviewFiles
from taxograft.review.saves import ReviewSave, find_last_save, index_saved_terms
from taxograft.review.taxonomy_file import TaxonomyFile, compute_digest
from taxograft.review.tracking import build_draft
from taxograft.taxonomy import Term
from taxograft.utils.files import has_content

# An existing output must have this fraction of the input's labels to count as a version of it.
_MIN_SHARED_FRACTION = 0.5


@dataclass(frozen=True)
class Baseline:
    file: TaxonomyFile
    is_output: bool = False
    notice: str = ""
    """A warning about the choice of `file`, for the save preview."""


def load_output(
    files: ReviewFiles, input_file: TaxonomyFile, saves: Sequence[ReviewSave]
) -> TaxonomyFile | None:
    """Return the output unless it is absent or an export. Raise `InputError` if it is unrelated."""
    if not files.output_path or files.is_export or not has_content(files.output_path):
        return None
    path = str(files.output_path)
    if find_last_save(saves, files.output_key):
        return TaxonomyFile.load(path, files.read_options, files.taxonomy_path)
    message = (
        f"this output exists and is not a version of {input_file.name}, so Save would erase it. "
        "Give --output another name, or delete the file."
    )
    try:
        output_file = TaxonomyFile.load(path, files.read_options, files.taxonomy_path)
    except InputError as error:
        raise InputError(path, message) from error
    missing_count = _count_missing_labels(input_file, output_file)
    if missing_count > (1 - _MIN_SHARED_FRACTION) * len(input_file.full_taxonomy):
        raise InputError(path, message)
    return output_file


def choose_baseline(
    files: ReviewFiles,
    input_file: TaxonomyFile,
    output_file: TaxonomyFile | None,
    entries: Mapping[str, ReviewEntry],
    listed_terms: Mapping[str, Term],
    saves: Sequence[ReviewSave],
) -> tuple[Baseline, ReviewDraft]:
    last_save = find_last_save(saves, files.output_key) if files.output_path else None
    input_name, output_name = input_file.name, files.target_path.name
    if output_file is None:
        notice = ""
        if last_save and not files.is_export:
            notice = f"{output_name} is missing or empty. Save writes its saved terms again."
        return Baseline(input_file, notice=notice), build_draft(input_file, False, entries, saves)

    if last_save is None or last_save.input_digest is None:
        notice = f"{output_name} exists already, and Save adds to it."
        if missing_count := _count_missing_labels(input_file, output_file):
            notice += f" It lacks {missing_count:,} of the concepts of {input_name}."
    elif last_save.input_digest == compute_digest(input_file.path):
        notice = ""
    else:
        notice = f"{input_name} has changed since {output_name} was made from it."
        target_path = files.target_path
        if last_save.is_reproducible and last_save.digest_after == compute_digest(target_path):
            draft = build_draft(input_file, False, entries, saves)
            if find_blocked_ids(draft, listed_terms).isdisjoint(index_saved_terms(saves)):
                notice += f" Save makes {output_name} again, with its saved terms and their ids."
                return Baseline(input_file, notice=notice), draft
        notice += (
            f" Save adds to {output_name}, which lacks those changes. To make it again from "
            f"{input_name} and this review's decisions, move it to another name."
        )
    return Baseline(output_file, True, notice), build_draft(output_file, True, entries, saves)


def _count_missing_labels(input_file: TaxonomyFile, output_file: TaxonomyFile) -> int:
    output_taxonomy = output_file.full_taxonomy
    return sum(not output_taxonomy.named(c.label) for c in input_file.full_taxonomy.values())
