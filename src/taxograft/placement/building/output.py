"""Write a built taxonomy as a table, as SKOS or as OBO."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from urllib.parse import quote

from taxograft.errors import InputError
from taxograft.formats import iris
from taxograft.formats.detection import read_document
from taxograft.formats.document import ReadOptions
from taxograft.formats.obo_syntax import escape_value, format_synonym, quote_value
from taxograft.formats.tabular.headings import detect_taxonomy_roles
from taxograft.formats.tabular.io import delimited, workbook
from taxograft.formats.text.source import SourceFile
from taxograft.placement.building.entries import ID_PREFIX, Entry, Origin
from taxograft.placement.output import DELIMITER_BY_SUFFIX, validate_suffix
from taxograft.utils.files import has_content, open_output

logger = logging.getLogger(__name__)

TABLE_SUFFIXES, SKOS_SUFFIXES = (".csv", ".tsv", ".xlsx"), (".ttl", ".rdf")
DEFAULT_BASE_IRI = "https://example.org/taxonomy/"

_HEADINGS = ("id", "label", "parents", "confidence", "origin", "note", "synonyms", "definition")
_INPUT_PREFIX = "input "
# A user's column with such a heading would state a second hierarchy, which edits leave stale.
_STRUCTURAL_ROLES = {"parents", "parent name", "children", "path", "tiers", "level"}
_PROPOSED_SUBSET = "llm_proposed"
_RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"


def check_destination(path: str | PathLike[str], overwrite: bool, base_iri: str | None) -> str:
    """Return the suffix of `path`, or raise `InputError` if a taxonomy cannot be saved there."""
    suffix = validate_suffix(path, (*TABLE_SUFFIXES, *SKOS_SUFFIXES, ".obo"))
    if has_content(path) and not overwrite:
        raise InputError(
            path,
            "this file exists. Give the output another name, or replace it with --force "
            "(overwrite=True in Python).",
        )
    if base_iri is not None and suffix not in SKOS_SUFFIXES:
        raise InputError(path, f"a base IRI applies only to SKOS: {', '.join(SKOS_SUFFIXES)}.")
    if base_iri is not None and not _is_valid_iri(f"{base_iri}1"):
        raise InputError(path, f"the base IRI must be like {DEFAULT_BASE_IRI}, not {base_iri!r}.")
    return suffix


def save_entries(
    entries: Sequence[Entry],
    path: str | PathLike[str],
    language: str,
    overwrite: bool,
    base_iri: str | None,
) -> None:
    suffix = check_destination(path, overwrite, base_iri)
    if suffix in TABLE_SUFFIXES:
        content = _serialize_table(entries, suffix, "")
        # A user's column, such as "status" or "level", can change how the table is read.
        with suppress(InputError):
            _verify_content(entries, path, content)
            return _write_content(path, content)
        content = _serialize_table(entries, suffix, _INPUT_PREFIX)
    else:
        if headings := _list_extra_headings(entries):
            names = ", ".join(map(repr, headings))
            logger.warning("Only a table keeps these columns, so they are left out: %s.", names)
        if suffix == ".obo":
            entries = _translate_ids(entries, {e.id: _format_obo_id(e.id) for e in entries})
            content = "\n".join(_iter_obo_lines(entries, Path(path).stem)).encode()
        else:
            base_iri = base_iri or DEFAULT_BASE_IRI
            ids = {entry.id: _format_iri(entry.id, base_iri) for entry in entries}
            entries = _translate_ids(entries, ids)
            content = _serialize_skos(entries, suffix, base_iri, language, Path(path).stem)
    _verify_content(entries, path, content)
    return _write_content(path, content)


def _write_content(path: str | PathLike[str], content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)


def _verify_content(entries: Sequence[Entry], path: str | PathLike[str], content: bytes) -> None:
    taxonomy = read_document(SourceFile(str(path), content, is_copy=True), ReadOptions()).taxonomy
    for entry in entries:
        concept = taxonomy.get(entry.id)
        actual = concept and (concept.label, concept.definition, set(concept.parents))
        if actual != (entry.label, entry.definition, set(entry.parents)):
            cause = f"this format cannot hold the term {entry.label!r} ({entry.id})"
            raise InputError(path, f"{cause}: it would be read back as something else.")


def _list_extra_headings(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(heading for entry in entries for heading in entry.extra))


def _serialize_table(entries: Sequence[Entry], suffix: str, extra_prefix: str) -> bytes:
    names, headings = _list_extra_headings(entries), list(_HEADINGS)
    for name in names:
        is_structural = detect_taxonomy_roles(["label", name], {}).keys() & _STRUCTURAL_ROLES
        heading = (_INPUT_PREFIX if is_structural else extra_prefix) + name
        while heading.casefold() in map(str.casefold, headings):
            heading = _INPUT_PREFIX + heading
        headings.append(heading)
    rows: list[Sequence[object]] = [headings]
    for e in entries:
        row = [e.id, e.label, "|".join(e.parents), e.confidence, e.origin.value, "; ".join(e.notes)]
        rows.append([*row, "|".join(e.synonyms), e.definition, *map(e.extra.get, names)])
    file = io.BytesIO()
    if suffix == ".xlsx":
        workbook.write_sheet(rows, file)
    else:
        delimited.write_rows(rows, file, DELIMITER_BY_SUFFIX[suffix])
    return file.getvalue()


def _translate_ids(entries: Sequence[Entry], ids: dict[str, str]) -> list[Entry]:
    return [replace(e, id=ids[e.id], parents=tuple(ids[id] for id in e.parents)) for e in entries]


def _list_remarks(entry: Entry) -> list[str]:
    return [entry.origin.value] * (entry.origin is Origin.PROPOSED) + entry.notes


def _format_obo_id(id: str) -> str:
    return re.sub(r'[\s!{}\[\]\\"]', lambda match: quote(match[0]), id)


def _iter_obo_lines(entries: Sequence[Entry], name: str) -> Iterator[str]:
    yield "format-version: 1.2"
    if any(entry.origin is Origin.PROPOSED for entry in entries):
        yield f'subsetdef: {_PROPOSED_SUBSET} "Grouping terms that an LLM proposed"'
    yield f"ontology: {re.sub('[^a-z0-9]+', '_', name.lower()).strip('_') or ID_PREFIX.lower()}"
    labels = {entry.id: escape_value(entry.label, "!{}") for entry in entries}
    for entry in entries:
        yield from ("", "[Term]", f"id: {entry.id}", f"name: {labels[entry.id]}")
        if entry.definition:
            yield f"def: {quote_value(entry.definition)} []"
        if remarks := _list_remarks(entry):
            yield f"comment: {escape_value('; '.join(remarks), '!{}')}"
        if entry.origin is Origin.PROPOSED:
            yield f"subset: {_PROPOSED_SUBSET}"
        yield from map(format_synonym, entry.synonyms)
        yield from (f"is_a: {id} ! {labels[id]}" for id in entry.parents)
    yield ""


def _is_valid_iri(text: str) -> bool:
    from pyoxigraph import NamedNode

    with suppress(ValueError):
        return iris.is_iri(NamedNode(text).value)
    return False


def _format_iri(id: str, base_iri: str) -> str:
    return id if _is_valid_iri(id) else base_iri + quote(id, safe=":")


def _serialize_skos(
    entries: Sequence[Entry], suffix: str, base_iri: str, language: str, title: str
) -> bytes:
    from pyoxigraph import Literal, NamedNode, RdfFormat, Triple, serialize

    skos, scheme = iris.STANDARD_PREFIXES["skos"], NamedNode(base_iri)
    triples = [
        Triple(scheme, NamedNode(_RDF_TYPE), NamedNode(f"{skos}ConceptScheme")),
        Triple(scheme, NamedNode(f"{skos}prefLabel"), Literal(title, language=language)),
    ]
    for entry in entries:
        texts_by_property = {
            "prefLabel": [entry.label],
            "altLabel": entry.synonyms,
            "definition": [entry.definition] * bool(entry.definition),
        }
        objects: list[tuple[str, Literal | NamedNode]] = [
            *(
                (p, Literal(t, language=language))
                for p, ts in texts_by_property.items()
                for t in ts
            ),
            *(("editorialNote", Literal(remark, language="en")) for remark in _list_remarks(entry)),
            *(("broader", NamedNode(id)) for id in entry.parents),
            *[("topConceptOf", scheme)] * (not entry.parents),
            ("inScheme", scheme),
        ]
        subject = NamedNode(entry.id)
        triples.append(Triple(subject, NamedNode(_RDF_TYPE), NamedNode(f"{skos}Concept")))
        triples += [Triple(subject, NamedNode(skos + name), value) for name, value in objects]
    rdf_format = RdfFormat.TURTLE if suffix == ".ttl" else RdfFormat.RDF_XML
    return serialize(triples, format=rdf_format, prefixes={"skos": skos}) or b""
