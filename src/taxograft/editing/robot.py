"""Export a plan as a ROBOT template."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from taxograft.editing.plan import EditPlan
from taxograft.errors import TaxograftError
from taxograft.formats import iris
from taxograft.formats.document import AnnotationProperty, ConceptEntry, group_by_key
from taxograft.formats.statements import Statement, ValueKind
from taxograft.formats.tabular.io import delimited

# The part of ROBOT's default context that the template strings need.
_PREFIXES = {
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "xsd": iris.XSD,
    "oboInOwl": iris.OBO_IN_OWL,
    "dc": "http://purl.org/dc/terms/",
    "dc11": "http://purl.org/dc/elements/1.1/",
    **{prefix: f"{iris.OBO}{prefix}_" for prefix in ("BFO", "IAO", "RO")},
}
# What IOHelper.createIRI accepts: a java.net.URL, or an RFC 2141 URN.
_RESOLVABLE_IRI = re.compile(
    r"(?:https?|ftp|file|mailto):\S+|urn:[a-z0-9][a-z0-9-]{0,31}:[\w()+,.:=@;$!*'%-]+", re.I
)
_CURIE = re.compile(r"[A-Za-z][\w.-]*:[\w.-]+")
# These end a Manchester syntax token, or are special where ROBOT substitutes a cell for %.
_MANCHESTER_RESERVED = re.compile(r"""[#*()\[\]{},^@<>=?'"\\$%]""")


def export_template(plan: EditPlan, delimiter: str) -> bytes:
    rows = _TemplateBuilder(plan).build_rows()
    lines = (delimiter.join(_escape_cell(cell, delimiter) for cell in row) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def _escape_cell(cell: str, delimiter: str) -> str:
    """Quote `cell` for ROBOT's parser, opencsv, whose escape character is a backslash."""
    if set(cell).isdisjoint(f'{delimiter}"\\\r\n'):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '""') + '"'


class _TemplateBuilder:
    def __init__(self, plan: EditPlan) -> None:
        self._plan, self._document = plan, plan.document
        self._schema = plan.document.get_export_schema()
        self._entries = list(self._iter_entries())
        self._is_restriction = (
            not self._schema.is_skos and plan.document.parent_relation != "rdfs:subClassOf"
        )
        self._declarations: dict[str, dict[str, str]] = {}
        """By IRI, the rows that let ROBOT resolve an existing entity in a class expression."""
        self._label_counts = Counter(entry.label for entry in self._entries)
        self._undefined_prefixes: set[str] = set()
        values = (v for e in self._entries for v in (e.id, *e.synonyms, *e.references))
        statements = (statement for group in plan.statements.values() for statement in group)
        characters = set("".join(chain(values, *((s.value, *s.references) for s in statements))))
        separators = chain("|;~", map(chr, count(0xA6)))
        self._separator = next(c for c in separators if c not in characters)

    def build_rows(self) -> list[list[str]]:
        columns = self._build_columns()
        records = [self._build_record(entry) for entry in self._entries]
        ids = [entry.id for entry in self._entries]
        records_by_id = dict(zip(self._plan.entries, records, strict=False))
        for id in self._plan.statements:
            for cells in self._iter_statement_cells(id, columns):
                # A column with axiom annotations holds one value, so a further one needs a row.
                if not (record := records_by_id.get(id)) or not record.keys().isdisjoint(cells):
                    records_by_id[id] = record = self._build_record(ConceptEntry(id, ""))
                    records.append(record)
                    ids.append(id)
                record |= cells
        self._warn_about_formulas(ids, records)
        if self._undefined_prefixes:
            message = "The file defines no IRI for %s. Unless ROBOT has it, pass --prefix to ROBOT."
            prefixes = ", ".join(f"{prefix}:" for prefix in sorted(self._undefined_prefixes))
            self._plan.add_warning(message % prefixes)
        records = [*self._declarations.values(), *records]
        omitted_headings = {"Term references", "Reference IRIs", "Contributor name"}
        omitted_headings -= {heading for record in records for heading in record if record[heading]}
        headings = [heading for heading in columns if heading not in omitted_headings]
        return [headings, *([r.get(h, "") for h in headings] for r in [columns, *records])]

    def _iter_entries(self) -> Iterator[ConceptEntry]:
        """Yield the new concepts, and the additions to existing ones as entries with no label."""
        plan = self._plan
        yield from plan.entries.values()
        for id, names in plan.synonyms.items():
            yield ConceptEntry(id, "", synonyms=tuple(names))
        for relink in plan.relinks:
            if relink.removed_parents:
                message = "a ROBOT template can only add, so it cannot move a concept. Export KGCL"
                raise plan.decision_by_id[relink.id].build_error(message)
            yield ConceptEntry(relink.id, "", relink.added_parents)

    def _build_columns(self) -> dict[str, str]:
        """Return the template string for each heading."""
        schema, split = self._schema, f" SPLIT={self._separator}"
        label, contributor = _format_annotation(schema.label), _shorten_iri(schema.contributor)
        source = _shorten_iri(schema.references.iri)
        return {
            "ID": "ID",
            "Label": "LABEL" if label == "A rdfs:label" else label,
            "Type": "TYPE",
            "Parents": self._format_parent_template() + split,
            "Definition": _format_annotation(schema.definition),
            # ROBOT skips an axiom annotation (>A) when the cell before it is empty.
            "References": ">" * (not schema.is_skos)
            + _format_annotation(schema.references)
            + split,
            "Term references": f"A {source}{split}",
            "Reference IRIs": f"AI {source}{split}",
            "Synonyms": _format_annotation(schema.synonym) + split,
            "Contributor": f"AI {contributor}",
            "Contributor name": f"A {contributor}",
        }

    def _format_parent_template(self) -> str:
        relation = self._document.parent_relation
        if relation == "rdfs:subClassOf":
            return "SC %"
        iri = self._document.expand_id(relation)
        if self._schema.is_skos:
            return f"AI {_shorten_iri(iri)}"
        return self._format_restriction_template(relation, iri)

    def _format_restriction_template(self, relation: str, iri: str) -> str:
        if not _RESOLVABLE_IRI.fullmatch(iri):
            raise TaxograftError(
                f"ROBOT needs an IRI for the relation {relation!r}. Export a table."
            )
        name = _shorten_iri(iri)
        self._declarations.setdefault(iri, {"ID": iri, "Type": "object property"})
        if _MANCHESTER_RESERVED.search(name) and not (name := self._declare_label(relation, iri)):
            raise TaxograftError(_describe_missing_label(iri))
        # ROBOT takes any expression that starts with "http" for one class's IRI.
        return f"SC ({name} some %)" if name.startswith("http") else f"SC {name} some %"

    def _iter_statement_cells(self, id: str, columns: dict[str, str]) -> Iterator[dict[str, str]]:
        """Yield the cells of the concept's statements, and add their templates to `columns`."""
        split, values_by_heading = f" SPLIT={self._separator}", dict[str, list[str]]()
        for statement in _attach_references(self._plan, id):
            property, value = statement.property, statement.value
            heading = f"{statement.scope} {statement.format_heading()}".lstrip()
            if not property.role and not property.iri:
                message = "row %d: ROBOT needs an IRI for %r, so it is left out. Export a table."
                self._plan.add_warning(message % (self._plan.decision_by_id[id].row, heading))
                continue
            if property.is_restriction:
                template = self._format_restriction_template(property.key.split()[-1], property.iri)
                value = self._format_parent(value, ConceptEntry(id, ""), is_restriction=True)
            else:
                template, value = self._format_annotation_cell(statement)
            heading += " IRIs" * (
                template.startswith("AI") and property.kind is not ValueKind.CONCEPT
            )
            qualifiers = {
                f">A oboInOwl:hasDbXref{split}": self._join_values(statement.references),
                ">AI oboInOwl:hasSynonymType": statement.synonym_type
                and self._document.expand_id(statement.synonym_type),
            }
            names = [
                n for n, v in zip(("references", "type"), qualifiers.values(), strict=True) if v
            ]
            if not names:
                columns[heading] = template + split
                values_by_heading.setdefault(heading, []).append(value)
                continue
            heading += f" with {' and '.join(names)}"
            headings = [heading, *(f"{heading}: {name}" for name in names)]
            cells = {template: value} | {t: text for t, text in qualifiers.items() if text}
            columns |= zip(headings, cells, strict=True)
            yield dict(zip(headings, cells.values(), strict=True))
        if values_by_heading:
            yield {heading: self._join_values(v) for heading, v in values_by_heading.items()}

    def _format_annotation_cell(self, statement: Statement) -> tuple[str, str]:
        """Return the template string and the cell of a statement that is an annotation."""
        property, value, language = statement[:3]
        iri, tag = property.iri, property.default_tag
        if property.role:
            iri, tag = getattr(self._schema, property.role.replace("synonyms", "synonym"))
            iri = iris.SYNONYM_IRIS_BY_SCOPE.get(statement.scope, iri)
        is_resource = property.kind is not ValueKind.TEXT and " " not in value
        if is_resource or (property.role == "references" and self._schema.is_skos):
            target = self._document.expand_id(value)
            if iris.is_iri(target):
                return f"AI {_shorten_iri(iri)}", target
        if property.datatype:
            return f"AT {_shorten_iri(iri)}^^{_shorten_iri(property.datatype)}", value
        return _format_annotation(AnnotationProperty(iri, language or tag)), value

    def _build_record(self, entry: ConceptEntry) -> dict[str, str]:
        references: dict[str, list[str]] = {}
        for reference in entry.references:
            if self._schema.is_skos:
                heading = "Reference IRIs" if iris.is_iri(reference) else "References"
            else:
                heading = "References" if entry.definition else "Term references"
            references.setdefault(heading, []).append(reference)
        is_contributor_iri = iris.is_iri(entry.contributor)
        return {
            "ID": self._resolve_id(entry.id, entry),
            "Label": entry.label,
            "Type": "skos:Concept" if self._schema.is_skos else "class",
            "Parents": self._join_values(self._format_parent(p, entry) for p in entry.parents),
            "Definition": entry.definition,
            "Synonyms": self._join_values(entry.synonyms),
            "Contributor" if is_contributor_iri else "Contributor name": entry.contributor,
            **{heading: self._join_values(values) for heading, values in references.items()},
        }

    def _resolve_id(self, id: str, entry: ConceptEntry) -> str:
        """Return a full IRI, because ROBOT knows only the prefixes of its default context."""
        iri = self._document.expand_id(id)
        if _RESOLVABLE_IRI.fullmatch(iri):
            return iri
        if not self._schema.defines_iris and _CURIE.fullmatch(id):
            self._undefined_prefixes.add(id.partition(":")[0])
            return id
        message = f"ROBOT cannot resolve the id {id!r}: it needs an IRI or a CURIE. Export a table"
        raise self._plan.decision_by_id[entry.id].build_error(message)

    def _format_parent(self, parent: str, entry: ConceptEntry, is_restriction: bool = False) -> str:
        name = iri = self._resolve_id(parent, entry)
        is_literal = self._schema.is_skos or (
            iri.startswith("http")
            and "$" not in iri
            and not (is_restriction or self._is_restriction)
        )
        if not is_literal and _MANCHESTER_RESERVED.search(iri):
            if parent not in self._plan.entries:
                self._declarations.setdefault(iri, {"ID": iri, "Type": "class"})
            if not (name := self._declare_label(parent, iri)):
                raise self._plan.decision_by_id[entry.id].build_error(_describe_missing_label(iri))
        if self._separator in name:
            message = f"the parent {name} contains the split character {self._separator!r}"
            raise self._plan.decision_by_id[entry.id].build_error(f"{message}. Export KGCL")
        return name

    def _declare_label(self, id: str, iri: str) -> str:
        """Return a quoted label that the template maps to `iri` alone, or "" if there is none."""
        if _shorten_iri(self._schema.label.iri) != "rdfs:label":
            return ""
        if id in self._plan.entries:
            label = self._plan.entries[id].label
        else:
            label = self._document.find_export_label(id)
            if "Label" not in self._declarations[iri]:
                self._declarations[iri]["Label"] = label
                self._label_counts[label] += 1
        is_unique = label and self._label_counts[label] == 1
        return f"'{label}'" if is_unique and not re.search(r"""['"\\$%]""", label) else ""

    def _join_values(self, values: Iterable[str]) -> str:
        return self._separator.join(values)

    def _warn_about_formulas(self, ids: Sequence[str], records: Sequence[dict[str, str]]) -> None:
        """Warn instead of escaping, because ROBOT would read the escape character as text."""
        rows = self._plan.format_rows(
            id
            for id, record in zip(ids, records, strict=True)
            if any(delimited.escape_formula(cell) != cell for cell in record.values())
        )
        if rows:
            self._plan.add_warning(
                f"A spreadsheet would take text from {rows} for a formula, and a ROBOT template "
                "cannot guard it. Do not open the template in one, or import its columns as text."
            )


def _attach_references(plan: EditPlan, id: str) -> list[Statement]:
    """Return the concept's statements. In OWL, references become part of their definition."""
    statements, store = plan.statements[id], plan.document.statements
    property = store.find_role_property("definition")
    if plan.document.is_skos or not property:
        return statements
    pairs = ((s.language, s.value) for s in statements if s.property.role == "references")
    for language, references in group_by_key(pairs).items():
        definitions = [s for s in statements if (s.property, s.language) == (property, language)]
        if id not in plan.entries:
            definitions += store.list_statements(id, property, language)
        if definitions:
            roles = ("definition", "references")
            statements = [
                s for s in statements if s.property.role not in roles or s.language != language
            ]
            statements.append(definitions[0]._replace(references=tuple(references)))
    return statements


def _describe_missing_label(iri: str) -> str:
    return (
        f"ROBOT cannot parse {iri} in a class expression, and it has no unique rdfs:label "
        "without quotes to use instead. Export KGCL."
    )


def _format_annotation(annotation: AnnotationProperty) -> str:
    name = _shorten_iri(annotation.iri)
    return f"AL {name}@{annotation.language}" if annotation.language else f"A {name}"


def _shorten_iri(iri: str) -> str:
    matching = (item for item in _PREFIXES.items() if iri.startswith(item[1]))
    return next((f"{prefix}:{iri[len(namespace) :]}" for prefix, namespace in matching), iri)
