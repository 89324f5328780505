"""Apply decisions to a taxonomy's file, in memory. Saving is a separate step."""

import gzip
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from taxograft.editing import diffs, exports, id_allocation
from taxograft.editing.decision_inputs import convert_decisions
from taxograft.editing.decisions import Decision
from taxograft.editing.id_allocation import IdAllocator
from taxograft.editing.marked_sheets import check_unmarked, iter_marked_headers
from taxograft.editing.plan import EditPlan
from taxograft.editing.writer import apply_plan
from taxograft.errors import InputError, TaxograftError
from taxograft.formats.detection import (
    build_read_options,
    open_document,
    open_memory_document,
    resolve_branch_id,
)
from taxograft.formats.document import DETAIL_FIELDS, IdScheme, ReadOptions, WritableDocument
from taxograft.formats.memory import MemoryOrigin, MemorySource
from taxograft.formats.projects import list_member_paths
from taxograft.formats.source_group import list_files
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy
from taxograft.utils.files import open_output, replace_files

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_OWL_SUFFIXES = (".ttl", ".rdf", ".ofn", ".owx", ".omn")
_OTHER_SUFFIXES = (".owl", ".obo", ".xml", ".json", ".yml", ".yaml")
_KNOWN_SUFFIXES = (*_TABLE_SUFFIXES, *_OWL_SUFFIXES, *_OTHER_SUFFIXES)
_NO_ORIGIN_MESSAGE = (
    "apply edits a taxonomy's source, and this one was not loaded from a data frame or from "
    "dictionaries. Pass the path of its file, or taxograft.to_frame(taxonomy)."
)
_STALE_MESSAGE = "has changed since it was read. Apply the decisions again."


def apply(
    path: str | PathLike[str] | Any,
    decisions: Iterable[Decision] | Any,
    *,
    id_range: str | PathLike[str] | None = None,
    id_owner: str = "",
    contributor: str = "",
    reserved_ids: Collection[str] = (),
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    relation: str | Sequence[str] | None = None,
    branch: str | None = None,
    format: str | None = None,
) -> "Revision":
    """Compute the changes that decisions make to a taxonomy file, without writing anything.

    Args:
        path: The taxonomy's file or directory. It may also be a data frame, a list of
            dictionaries, or the taxonomy that `load` has read from one of those.
        decisions: `Decision`s, dictionaries, a data frame, or a path for `read_decisions`.
        id_range: A range such as "5000-5999", or the path of an idranges file.
        id_owner: Whose range in the idranges file to use. It defaults to the contributor.
        contributor: Credited where a decision names no contributor.
        reserved_ids: Further ids that must not be allocated.
        language: As for `load`. So are `columns`, `sheet`, `relation` and `format`.
        branch: A concept under which names are resolved first, and all terms must be placed.

    Returns:
        A `Revision`, which gives the diff, the new file and the exports.

    Raises:
        InputError: If the file cannot be read.
        DecisionError: If a decision is invalid or ambiguous.
    """
    options = build_read_options(language, columns, sheet, relation, format)
    source: str | PathLike[str] | MemorySource
    if isinstance(path, Taxonomy):
        if not isinstance(path.origin, MemoryOrigin):
            raise InputError("taxonomy", _NO_ORIGIN_MESSAGE)
        if options != ReadOptions():
            raise TaxograftError("This taxonomy is read already. Pass the reading options to load.")
        source, options, branch = *path.origin[:2], branch or path.origin.branch
    elif isinstance(path, str | PathLike):
        source = path
    else:
        source = MemorySource.from_data(path)
        options = source.complete_options(options)
    return build_revision(
        source,
        convert_decisions(decisions),
        options,
        id_range=id_range,
        id_owner=id_owner,
        contributor=contributor,
        reserved_ids=reserved_ids,
        branch=branch,
    )


def build_revision(
    source: str | PathLike[str] | MemorySource,
    decisions: Iterable[Decision],
    options: ReadOptions,
    *,
    id_range: str | PathLike[str] | None = None,
    id_owner: str = "",
    contributor: str = "",
    reserved_ids: Collection[str] = (),
    branch: str | None = None,
) -> "Revision":
    """Implement `apply`. The idranges file is looked for beside `options.project_path`, if set."""
    path: str | PathLike[str]
    if isinstance(source, MemorySource):
        path, document = source.name, open_memory_document(source, options)
    else:
        path, document = source, open_document(source, options)
    numbered_decisions = [
        replace(d, row=d.row or row, contributor=d.contributor or contributor)
        for row, d in enumerate(decisions, 1)
    ]

    def load_id_range() -> id_allocation.IdRange | None:
        # Where editors have ranges, the highest id plus one could be in another editor's range.
        range_or_path = id_range or id_allocation.find_idranges_file(options.project_path or path)
        owner = id_owner or next((d.contributor for d in numbered_decisions if d.contributor), "")
        return id_allocation.parse_id_range(range_or_path, owner) if range_or_path else None

    if id_range and document.id_scheme is not IdScheme.ID:
        message = f"--id-range does not apply: each id here is a {document.id_scheme}."
        raise InputError(path, message)
    branch_id = resolve_branch_id(document, branch) if branch else None
    allocator = IdAllocator(document, load_id_range, reserved_ids)
    plan = EditPlan(document, numbered_decisions, allocator, branch_id)
    if unused_columns := dict.fromkeys(h for cells in plan.unused_cells.values() for h in cells):
        headings = ", ".join(map(repr, unused_columns))
        plan.add_warning(
            f"These columns match no property of the file, and are left out: {headings}. "
            "--export table keeps them."
        )
    return Revision(plan, options)


class Revision:
    """A taxonomy file with decisions applied, as `apply` returns it.

    The new file is built and verified on first access to `content`, `taxonomy` or `diff`. That
    raises `DecisionError` if the format cannot represent a decision, which may still be exported.
    """

    def __init__(self, plan: EditPlan, options: ReadOptions) -> None:
        self._plan, self._options, self._path = plan, options, plan.document.path
        self.ids = plan.ids
        """For each decision, the id of its concept, or None if the decision is not accepted."""
        self.added = tuple(map(plan.compute_current_id, plan.entries))
        """The ids of the new concepts."""
        self.counts = {
            "concepts": len(plan.entries),
            "synonyms": sum(map(len, plan.synonyms.values())),
            "parents": sum(len(r.added_parents) for r in plan.relinks if not r.removed_parents),
            "moves": sum(bool(relink.removed_parents) for relink in plan.relinks),
        }
        """The number of new concepts, and of existing ones' new synonyms, parents and moves.

        If existing concepts gain other statements, "details" counts those.
        """
        groups = (group for id, group in plan.statements.items() if id not in plan.entries)
        if detail_count := sum(map(len, groups)):
            self.counts["details"] = detail_count

    @property
    def warnings(self) -> tuple[str, ...]:
        """Messages about omitted or merged data. More may be added when the new file is built."""
        return tuple(dict.fromkeys(self._plan.warnings))

    @property
    def content(self) -> bytes:
        """The new file, gzipped if the old one is. See `files` for a change to several."""
        return self._serialize_file(bool(self._original_document.source.compressed_data))

    @cached_property
    def files(self) -> Mapping[Path, bytes]:
        """The new content of each file that the decisions change or create."""
        return {
            Path(new.name): _serialize_source(new, bool(old and old.compressed_data))
            for old, new in self._changed_sources
        }

    @property
    def taxonomy(self) -> Taxonomy:
        """The taxonomy as read back from the new file."""
        taxonomy, source = self._edited_document.taxonomy, self._edited_document.source
        if isinstance(source, MemorySource):
            taxonomy.origin = MemoryOrigin(source, self._options, None)
        return taxonomy

    @cached_property
    def diff(self) -> str:
        """A unified diff of every file that changes."""
        return "".join(diffs.build_unified_diff(*pair) for pair in self._changed_sources)

    def to_frame(self, library: Literal["pandas", "polars"] | None = None) -> Any:
        """Return the revised data frame, with all of its columns.

        Args:
            library: "pandas" or "polars". The default is that of the input, or else pandas.

        Raises:
            InputError: If the taxonomy is a file rather than a frame or a list of dictionaries.
        """
        return self._get_memory_source().to_frame(library)

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame` as dictionaries, without needing pandas or Polars."""
        return self._get_memory_source().to_records()

    def export(self, kind: str, suffix: str = ".tsv") -> bytes:
        """Return only the changes, in another tool's format.

        Args:
            kind: "robot" for a ROBOT template, "kgcl" for KGCL commands, or "table".
            suffix: The file type of a template or table: ".tsv", ".csv" or, for a table, ".xlsx".

        Raises:
            DecisionError: If that format cannot represent a decision.
        """
        if kind not in exports.EXPORT_KINDS:
            raise TaxograftError(f"An export is one of: {', '.join(exports.EXPORT_KINDS)}.")
        return exports.export_plan(self._plan, kind, suffix.lower())

    def save(self, path: str | PathLike[str], export: str | None = None) -> None:
        """Write the new file or an export atomically.

        Args:
            path: The output file. The taxonomy's own path replaces all of `files`, or none.
            export: A kind of export. By default, the name of `path` selects one or none.

        Raises:
            InputError: If `path` cannot be replaced safely, or the taxonomy changed since `apply`.
        """
        output = Path(path)
        is_file = not isinstance(getattr(self._plan.document, "source", None), MemorySource)
        is_in_place = is_file and os.path.exists(path) and output.samefile(self._path)  # noqa: PTH110
        if export := export or (None if is_in_place else self.infer_export_kind(output)):
            if is_in_place:
                raise InputError(path, "an export cannot replace the taxonomy.")
            content = self.export(export, output.suffix)
        elif is_in_place:
            self._save_in_place()
            return
        else:
            content = self._serialize_file(is_compressed=output.suffix.lower() == ".gz")
        imports = self._plan.document.imports
        input_paths = list_member_paths(self._path) + (imports.list_paths() if imports else [])
        if os.path.realpath(path) in map(os.path.realpath, input_paths):
            raise InputError(path, "this file is one of the inputs. Give the output another name.")
        # With a column such as `approved`, a copy of the taxonomy resembles a marked sheet.
        headers: Iterable[Sequence[str]] = () if export else iter_marked_headers(self._path)
        if export == "table":
            headers = filter(exports.is_table_header, iter_marked_headers(path))
        check_unmarked(path, headers)
        with open_output(path, sources=[self._path, *input_paths]) as file:
            file.write(content)

    def infer_export_kind(self, output: Path) -> str | None:
        """Return the export that a file name selects, or None for the taxonomy's own format."""
        document, suffix = self._plan.document, Path(output.name.lower().removesuffix(".gz")).suffix
        if suffix == ".kgcl":
            return "kgcl"
        format_suffixes: Collection[str] = ()
        if isinstance(document, WritableDocument):
            format_suffixes = document.suffixes
            if suffix == document.source.suffix:
                return None
        if suffix not in _KNOWN_SUFFIXES or suffix in format_suffixes:
            return None
        if suffix == ".owl" and not set(_OWL_SUFFIXES).isdisjoint(format_suffixes):
            return None
        if suffix in _TABLE_SUFFIXES and set(_TABLE_SUFFIXES).isdisjoint(format_suffixes):
            return "robot" if "robot" in output.stem or "template" in output.stem else "table"
        cause = f"the taxonomy keeps its format, which is not {suffix}"
        raise InputError(output, f"{cause}. Rename the output, or use --export.")

    def _get_memory_source(self) -> MemorySource:
        if not isinstance(source := self._edited_document.source, MemorySource):
            message = "this taxonomy is a file. Use save, or taxograft.to_frame(revision.taxonomy)."
            raise InputError(self._path, message)
        return source

    @property
    def _original_document(self) -> WritableDocument:
        if not isinstance(document := self._plan.document, WritableDocument):
            message = "this format is read-only. Use --export, as in --export table."
            raise InputError(self._path, message)
        return document

    @cached_property
    def _edited_document(self) -> WritableDocument:
        plan = self._plan
        document = apply_plan(plan, self._original_document, self._options)
        lost_details = [
            name
            for name in DETAIL_FIELDS
            if name not in plan.document.supported_details
            and (
                name in plan.omitted_details or any(getattr(e, name) for e in plan.entries.values())
            )
        ]
        if lost_details:
            plan.add_warning(
                f"{self._path} has no field for the terms' {' or '.join(lost_details)}. "
                "--export table keeps all of it."
            )
        return document

    @cached_property
    def _changed_sources(self) -> list[tuple[SourceFile | None, SourceFile]]:
        """The old and the new version of each changed file. A new file has no old version."""
        old_files = {file.name: file for file in list_files(self._original_document.source)}
        pairs = ((old_files.get(f.name), f) for f in list_files(self._edited_document.source))
        return [(old, new) for old, new in pairs if old is None or old.data != new.data]

    def _serialize_file(self, is_compressed: bool) -> bytes:
        path, sources = Path(self._path), list_files(self._edited_document.source)
        source = next((source for source in sources if Path(source.name) == path), None)
        if source is None or any(Path(new.name) != path for _, new in self._changed_sources):
            message = "the result is several files, not one. Write it in place, or use --export."
            raise InputError(path, message)
        return _serialize_source(source, is_compressed)

    def _save_in_place(self) -> None:
        files, document = self.files, self._original_document
        old_data = {Path(file.name): file.data for file in list_files(document.source)}
        paths = list_member_paths(self._path) or [Path(self._path)]
        for path in sorted({*paths, *old_data}):
            if path.exists() and not path.is_file():
                raise InputError(path, "this is not a regular file, so it cannot be replaced.")
            if SourceFile.from_path(path).data != old_data.get(path):
                raise InputError(path, f"this file {_STALE_MESSAGE}")
        if document.imports and document.imports.is_outdated():
            raise InputError(self._path, f"one of its imports {_STALE_MESSAGE}")
        replace_files(files, sources=paths)


def _serialize_source(source: SourceFile, is_compressed: bool) -> bytes:
    if not is_compressed:
        return source.data
    return source.compressed_data or gzip.compress(source.data, mtime=0)
