"""Detect the format of a taxonomy file from its content, and open it with the matching reader.

The detection patterns are kept apart from the readers, so that only one reader is imported.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from taxograft.errors import InputError, TaxograftError
from taxograft.formats import iris
from taxograft.formats.document import Document, ReadOptions, WritableDocument, meets_threshold
from taxograft.formats.layout import HasLayout, Layout
from taxograft.formats.lexical import wiktionary
from taxograft.formats.references import ReferenceResolver
from taxograft.formats.tabular.headings import CONFIGURABLE_ROLES
from taxograft.formats.tabular.io import workbook
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Taxonomy
from taxograft.taxonomy.graph import READING_WITHOUT_OVERRIDES

_TURTLE_START = re.compile(
    r"(?:\s|#[^\n]*+)*+(?:@?(?:prefix\s+[\w.-]*:|base)\s*<|(?:<(?:[^\s<>:#/]*+[:#/][^\s<>]*+)?>|_:\w+)\s+(?:<|a\s))",
    re.I,
)
_FUNCTIONAL_START = re.compile(r"(?:\s|#[^\n]*+)*+(?:Prefix|Ontology)\s*\((?!\w+\))")
_MANCHESTER_START = re.compile(
    r"(?:\s|#[^\n]*+)*+(?:Prefix:\s+[\w.-]*:\s*<|(?:Ontology:\s*)?(?:Ontology|Class|Import):\s*<)"
)
_XML_PROLOG = r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^\[>]|\[.*?\](?=\s*>))*+>)*+"
_XML_ROOT = re.compile(_XML_PROLOG + r"<(?:[\w.-]+:)?([\w.-]+)(?:\s+[\w:.-]+\s*=|\s*/?>)", re.S)
_JSON_START = re.compile(r'(?:\s|//.*+)*+(?:\{\s*["}/]|\[\s*[\[\]{"/])')
_YAML_KEY = re.compile(r"(?m)^[ \t]*+(?:- ++)?[^\s#][^\n:]*+:(?:[ \t]|$)")
_YAML_SAMPLE_CHARACTERS = 20_000

_UNKNOWN_FORMAT_MESSAGE = (
    "the format is unknown. Use OBO, OWL, SKOS, WN-LMF, a WordNet directory, JSON, YAML, XML, a "
    "list of paths such as A > B, an indented outline, or a table with the columns id, label and "
    "parents. To override the detection, pass --format."
)
_ROLE_ALIASES = {
    "parent": "parents",
    "name": "label",
    "code": "id",
    "tier": "tiers",
    "synonym": "synonyms",
}


class FileFormat(NamedTuple):
    matches: Callable[[SourceFile], bool]
    read: Callable[[SourceFile, ReadOptions], WritableDocument]


class _ReadOnlyDocument(Document):
    """A database that is never held in memory as bytes."""

    has_duplicate_labels = True

    def __init__(self, path: str | PathLike[str], taxonomy: Taxonomy) -> None:
        super().__init__(str(path))
        self.taxonomy = taxonomy


def load(
    path: str | PathLike[str] | Any,
    *,
    format: str | None = None,
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    relation: str | Sequence[str] | None = None,
    branch: str | None = None,
) -> Taxonomy:
    """Read a taxonomy in any format that docs/formats.md lists.

    Args:
        path: A taxonomy file, optionally gzip-compressed, or a directory (docs/projects.md).
            A pandas or Polars data frame, or a list of dictionaries, is read as a table.
        format: The name of the file's format, such as "obo". By default it is detected.
        language: The language of the labels to read from a multilingual file.
        columns: Maps a role to its column heading or record key, as in {"label": "Title"}.
        sheet: The name of the sheet to read from a workbook.
        relation: The relation or relations from a child to its parent, such as "part_of".
        branch: The id, label or path of a concept. Only it and its descendants are kept.

    Returns:
        The taxonomy. Its `problems` list the recoverable defects of the file.

    Raises:
        InputError: The file is unreadable or malformed, an option does not apply to its
            format, or `branch` does not identify exactly one concept.
        TaxograftError: `format` is unknown, or `columns` contains an unknown role.
    """
    options = build_read_options(language, columns, sheet, relation, format)
    if isinstance(path, str | PathLike):
        return _select_branch(open_document(path, options), branch)
    from taxograft.formats.memory import MemoryOrigin, MemorySource

    source = MemorySource.from_data(path)
    options = source.complete_options(options)
    taxonomy = _select_branch(open_memory_document(source, options), branch)
    taxonomy.origin = MemoryOrigin(source, options, branch)
    return taxonomy


def load_with_layout(
    path: str | PathLike[str], branch: str | None = None, **keywords: Any
) -> tuple[Taxonomy, Layout]:
    """Return the result of `load`, and how the file was read. All keywords must be given."""
    options = build_read_options(**keywords)
    document = open_document(path, options)
    layout = document.describe_layout() if isinstance(document, HasLayout) else Layout("")
    if isinstance(document, _ReadOnlyDocument):
        format_name = "wordnet" if os.path.isdir(path) else "wiktextract"  # noqa: PTH112
    elif isinstance(document, WritableDocument) and not os.path.isdir(path):  # noqa: PTH112
        format_name = options.format or layout.format or detect_format(document.source)
    else:
        format_name = "directory"
    return _select_branch(document, branch), layout._replace(format=format_name)


def _select_branch(document: Document, branch: str | None) -> Taxonomy:
    taxonomy = document.taxonomy
    return taxonomy.extract_branch(resolve_branch_id(document, branch)) if branch else taxonomy


def build_read_options(
    language: str | None,
    columns: Mapping[str, str] | None,
    sheet: str | None,
    relation: str | Sequence[str] | None,
    format: str | None = None,
) -> ReadOptions:
    """Validate and normalize the arguments of `load`."""
    if (format := format and format.strip().lower()) and format not in FORMATS:
        names = ", ".join(sorted(FORMATS))
        raise TaxograftError(f"The format {format!r} is unknown. Choose from: {names}.")
    headings = {_ROLE_ALIASES.get(role, role): heading for role, heading in (columns or {}).items()}
    if unknown_roles := headings.keys() - set(CONFIGURABLE_ROLES):
        raise TaxograftError(
            f"The column role {unknown_roles.pop()!r} is unknown. "
            f"Choose from: {', '.join(CONFIGURABLE_ROLES)}."
        )
    relations = [relation] if isinstance(relation, str) else relation or ()
    relation_names = tuple(
        name.strip() for value in relations for name in value.split(",") if name.strip()
    )
    return ReadOptions(language, headings, sheet, relation_names, format or None)


def open_document(path: str | PathLike[str], options: ReadOptions) -> Document:
    """Read a file or directory, and reject the `options` that do not apply to its format."""
    from taxograft.formats import projects

    if file_group := projects.open_file_group(path, options):
        document: Document = file_group
    elif os.path.isdir(path):  # noqa: PTH112
        from taxograft.formats.lexical import wordnet

        document = _ReadOnlyDocument(path, wordnet.read_taxonomy(Path(path)))
    elif not options.format and wiktionary.is_wiktextract_dump(Path(path)):
        document = _ReadOnlyDocument(path, wiktionary.read_taxonomy(Path(path), options.language))
    else:
        document = read_document(source := SourceFile.from_path(path), options)
        if isinstance(document, HasLayout):
            _attach_earlier_readings(document, source, options)
    if document.list_imports():
        from taxograft.formats.imports import attach_imports

        attach_imports(document, options)
    return _validate_document(path, document, options)


def open_memory_document(source: SourceFile, options: ReadOptions) -> Document:
    """Read a source that is no file, and so has no imports and no earlier readings."""
    return _validate_document(source.name, read_document(source, options), options)


def _validate_document(
    path: str | PathLike[str], document: Document, options: ReadOptions
) -> Document:
    option_values = {
        "column": options.columns,
        "sheet": options.sheet,
        "relation": options.relations,
    }
    for name, value in option_values.items():
        if value and name not in document.supported_options:
            raise InputError(path, f"this format has no {name} to choose. Omit --{name}.")
    if not document.taxonomy:
        raise InputError(path, "the file has no live concepts. Check that it is the right file.")
    return document


def read_document(source: SourceFile, options: ReadOptions) -> WritableDocument:
    return FORMATS[options.format or detect_format(source)].read(source, options)


def _attach_earlier_readings(document: Document, source: SourceFile, options: ReadOptions) -> None:
    """Let saved models rebuild the taxonomy from before layouts were inferred from values."""
    readings: dict[int, Callable[[], Taxonomy]] = {}  # Its values refer to the taxonomy.
    document.taxonomy = document.taxonomy.with_earlier_readings(readings)
    for version in (1, 2) if workbook.is_workbook(source) else (2,):
        earlier_source = replace(source, reader_version=version)
        readings[version] = partial(_read_earlier, earlier_source, options, document.taxonomy)
    if options.columns or options.format:
        # A file that is now rejected as ambiguous was read without these options.
        readings[READING_WITHOUT_OVERRIDES] = partial(
            _read_earlier,
            replace(source, reader_version=min(readings)),
            replace(options, columns={}, format=None),
            document.taxonomy,
        )


def _read_earlier(source: SourceFile, options: ReadOptions, current: Taxonomy) -> Taxonomy:
    """Return what `source.reader_version` reads, which is `current` itself if they are equal."""
    taxonomy = read_document(replace(source, is_copy=True), options).taxonomy
    return current if taxonomy.fingerprint == current.fingerprint else taxonomy


def resolve_branch_id(document: Document, name: str) -> str:
    """Return the id of the live concept whose id, label or path is `name`."""
    resolver = ReferenceResolver(document.taxonomy.values())
    try:
        id = resolver.find_id(name) or resolver.find_id(document.parse_id(name) or name)
    except LookupError as error:
        raise InputError(document.path, f"the branch {error.args[0]}") from error
    if id is None:
        raise InputError(document.path, f"no live concept has {name!r} as its id, label or path.")
    return id


def detect_format(source: SourceFile) -> str:
    """Return the name of the first format in `FORMATS` that matches `source`."""
    if workbook.is_workbook(source):
        return "table"
    if name := next((name for name, entry in FORMATS.items() if entry.matches(source)), None):
        return name
    return "turtle" if source.suffix in (".ttl", ".rdf") else "table"


def _read_rdf(syntax: str, source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats import rdf

    return rdf.read_document(syntax, source, options)


def _read_obo(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats.obo import OboDocument

    return OboDocument(source, options)


def _read_lmf(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats.lexical.lmf import LmfDocument

    return LmfDocument(source, options)


def _read_xml(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats.nested.xml_document import XmlTreeDocument

    return XmlTreeDocument(source, options)


def _read_stanzas(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats.text.stanzas import StanzaDocument

    return StanzaDocument(source, options)


def _read_json(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats import nested

    return nested.read_nested_document(nested.nodes.parse_json(source), options)


def _read_yaml(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats import nested

    return nested.read_nested_document(nested.nodes.parse_yaml(source), options)


def _read_tabular(source: SourceFile, options: ReadOptions) -> WritableDocument:
    from taxograft.formats.tabular import reader

    read = reader.READER_BY_FORMAT[options.format]
    if source.reader_version < 3:
        from taxograft.formats.tabular import version_2

        read = version_2.read_document
    if document := read(source, options):
        return document
    raise source.make_error(_UNKNOWN_FORMAT_MESSAGE)


def is_turtle(source: SourceFile) -> bool:
    return _TURTLE_START.match(source.text) is not None


def is_functional(source: SourceFile) -> bool:
    return _FUNCTIONAL_START.match(source.text) is not None


def is_manchester(source: SourceFile) -> bool:
    return _MANCHESTER_START.match(source.text) is not None or source.suffix == ".omn"


def is_obo(source: SourceFile) -> bool:
    has_header = re.match("(?i)format-version:", source.text) is not None
    return has_header or _matches_line_start(r"[ \t]*\[(?i:term)\]", source)


def detect_xml_root(source: SourceFile) -> str | None:
    """Return the root element's local name, "" if it is malformed, or None if this is not XML."""
    if match := _XML_ROOT.match(source.text):
        return match[1]
    return "" if re.match(r"\s*<(?:\?xml|!--|!DOCTYPE)", source.text) else None


def is_json(source: SourceFile) -> bool:
    return _JSON_START.match(source.text) is not None and not _has_yaml_suffix(source)


def is_json_ld(source: SourceFile) -> bool:
    """Whether the first JSON object has JSON-LD keywords as its keys."""
    if '"@' not in source.text or not is_json(source):
        return False
    try:
        value, _ = json.JSONDecoder(parse_int=str, strict=False).raw_decode(source.text.lstrip())
    except (json.JSONDecodeError, RecursionError):
        return False  # The JSON reader reports the error.
    first_item = value[0] if value and isinstance(value, list) else value
    keys = set(first_item) if isinstance(first_item, dict) else set()
    is_expanded = "@id" in keys and any(map(iris.is_iri, keys))
    context = first_item.get("@context") if isinstance(first_item, dict) else None
    contexts = context if isinstance(context, list) else [context]
    if any(isinstance(item, str) for item in contexts) and "subClassOf" not in source.text:
        return False  # The context is never fetched, so the keys are matched by name.
    return is_expanded or bool(keys & {"@context", "@graph", "@type"})


def is_food_facts(source: SourceFile) -> bool:
    """Whether a line such as "< en: Sauces" precedes a line of names."""
    return source.reader_version > 2 and _matches_line_start(
        r"< ?[a-z]{2}(?:_\w\w)?:.*\n(?:#.*\n)*+[a-z]{2}(?:_\w\w)?:", source
    )


def is_rdf_xml(source: SourceFile) -> bool:
    return is_xml(source) and "22-rdf-syntax-ns#" in source.text


def is_xml(source: SourceFile) -> bool:
    return detect_xml_root(source) is not None


def _has_xml_root(root_name: str, source: SourceFile) -> bool:
    return detect_xml_root(source) == root_name


def is_yaml(source: SourceFile) -> bool:
    """Whether the text is YAML.

    Indented dashes without any key are an outline, which YAML would join into one scalar.
    """
    if _has_yaml_suffix(source):
        return bool(_YAML_KEY.search(source.text) or _JSON_START.match(source.text))
    if source.suffix in (".ttl", ".rdf") or (source.suffix == ".md" and source.reader_version > 2):
        return False
    head_lines = source.text[:_YAML_SAMPLE_CHARACTERS].split("\n")
    lines = [line for line in head_lines if line.strip()[:1] not in ("", "#") and line != "---"]
    has_yaml_lines = meets_threshold(
        (_YAML_KEY.match(line) or line.lstrip().startswith("-") for line in lines), 0.8
    )
    if not has_yaml_lines or not _YAML_KEY.match(lines[0]):
        return False
    return lines[0].startswith("- ") or any(line.rstrip().endswith(":") for line in lines)


def _has_yaml_suffix(source: SourceFile) -> bool:
    return source.suffix in (".yml", ".yaml")


def _matches_line_start(pattern: str, source: SourceFile) -> bool:
    # Searching for a line feed is faster than "^", which is tried at every character.
    return bool(re.match(pattern, source.text) or re.search(f"\n(?:{pattern})", source.text))


FORMATS = {
    "turtle": FileFormat(is_turtle, partial(_read_rdf, "turtle")),
    "wn-lmf": FileFormat(partial(_has_xml_root, "LexicalResource"), _read_lmf),
    "owl-xml": FileFormat(partial(_has_xml_root, "Ontology"), partial(_read_rdf, "owlxml")),
    "rdf-xml": FileFormat(is_rdf_xml, partial(_read_rdf, "rdfxml")),
    "xml": FileFormat(is_xml, _read_xml),
    "functional": FileFormat(is_functional, partial(_read_rdf, "functional")),
    "json-ld": FileFormat(is_json_ld, partial(_read_rdf, "jsonld")),
    "json": FileFormat(is_json, _read_json),
    "obo": FileFormat(is_obo, _read_obo),
    "manchester": FileFormat(is_manchester, partial(_read_rdf, "manchester")),
    "food-facts": FileFormat(is_food_facts, _read_stanzas),
    "yaml": FileFormat(is_yaml, _read_yaml),
    # The tabular reader chooses among these three, since it must parse the rows to do so.
    "table": FileFormat(lambda _: False, _read_tabular),
    "text": FileFormat(lambda _: False, _read_tabular),
    "tree-numbers": FileFormat(lambda _: False, _read_tabular),
}
"""The file formats by the name that `--format` accepts, in order of detection."""
