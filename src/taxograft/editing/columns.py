"""Match the further columns of a decision with the properties of the taxonomy's file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from taxograft.editing.decisions import Decision
from taxograft.formats.document import Document, collapse_whitespace
from taxograft.formats.headings import (
    INPUT_SUFFIX,
    SYNONYM_SCOPES,
    Heading,
    has_own_meaning,
    list_heading_names,
    parse_heading,
)
from taxograft.formats.stated_positions import find_structure_columns
from taxograft.formats.statements import Property, Statement, ValueKind

# In a file without cross-references, these columns hold the references.
_XREF_HEADING = re.compile(r"(?:db)?[ _-]?xrefs?", re.IGNORECASE)


@dataclass
class ResolvedRow:
    decision: Decision
    """The decision, whose label, synonyms and definition are in the file's language."""
    statements: list[tuple[str, Statement]] = field(default_factory=list)
    """Each requested statement with its heading. Its value is still the text of the cell."""
    unused_cells: dict[str, str] = field(default_factory=dict)
    """The cells that match no property, by heading."""
    lacks_own_label: bool = False
    """Whether the row has a label only in another language than the file's."""


def resolve_columns(decision: Decision, document: Document) -> ResolvedRow:
    if not decision.is_accepted or not decision.properties:
        return ResolvedRow(decision)
    return _ColumnResolver(decision, document).row


def _find_source_headings(decision: Decision) -> set[str]:
    """Return the columns with the term's id and position in its source, not in the taxonomy."""
    headings = [heading.removesuffix(INPUT_SUFFIX) for heading in decision.properties]
    return {
        heading
        for heading in ("id", *find_structure_columns(headings))
        if heading + INPUT_SUFFIX in decision.properties
        or (decision.suggested_path and heading != "id")
    }


class _ColumnResolver:
    def __init__(self, decision: Decision, document: Document) -> None:
        self._document, self._store = document, document.statements
        self.row = ResolvedRow(decision)
        self._values = dict(self._iter_values(decision))
        self._cells = {h: [v] if isinstance(v, str) else list(v) for h, v in self._values.items()}
        self._synonym_property = self._store.find_role_property("synonyms")
        self._has_qualifiers = bool(
            self._synonym_property and self._synonym_property.has_qualifiers
        )
        self._select_own_texts()
        source_headings = _find_source_headings(decision)
        for heading in self._cells:
            if heading in source_headings:
                self._omit_cell(heading)
            elif not (self._has_qualifiers and parse_heading(heading).qualifier):
                self._resolve_column(heading)
        if self._has_qualifiers:
            self._qualify_synonyms()

    def _iter_values(self, decision: Decision) -> Iterator[tuple[str, str | Sequence[str]]]:
        """Yield each heading and value, except the originals of texts that a curator may edit."""
        for text, value in decision.properties.items():
            heading = text.removesuffix(INPUT_SUFFIX)
            if heading != text and has_own_meaning(heading):
                property, language = self._find_property(heading, parse_heading(heading))
                if not property or (property.role and not language):
                    continue
            yield heading, value

    def _update_decision(self, **changes: str | tuple[str, ...]) -> None:
        self.row.decision = replace(self.row.decision, **changes)  # type: ignore[arg-type]

    def _select_own_texts(self) -> None:
        """Correct the decision's texts that were read from the column of another property."""
        decision, own_texts, foreign_texts = self.row.decision, {}, set()
        for heading in filter(has_own_meaning, self._cells):
            parsed = parse_heading(heading)
            property, language = self._find_property(heading, parsed)
            text = collapse_whitespace("|".join(self._split_values(heading, None)))
            if property and (language or not property.role):
                foreign_texts.add((parsed.role, text))
            elif not language and not parsed.scope and not parsed.qualifier:
                own_texts[parsed.role] = self._cells[heading][0]
        input_headings = (h for h in decision.properties if h.endswith(INPUT_SUFFIX))
        is_tagged = decision.language or any(
            parse_heading(heading.removesuffix(INPUT_SUFFIX)).role == "label"
            and heading.removesuffix(INPUT_SUFFIX) in self._cells
            for heading in input_headings
        )
        is_copy = ("label", collapse_whitespace(decision.label)) in foreign_texts
        is_foreign = is_copy and bool(is_tagged or "label" in own_texts)
        if is_foreign and ("synonyms", "|".join(decision.synonyms)) in foreign_texts:
            self._update_decision(synonyms=())
        definition = "|".join(map(collapse_whitespace, decision.definition.split("|")))
        if not definition or ("definition", definition) in foreign_texts:
            self._update_decision(definition=own_texts.get("definition", ""))
        id = self._document.parse_id(decision.id) if decision.id else None
        if decision.language and id in self._document.taxonomy and not decision.parents:
            # The row adds a translation, so its label need not be the concept's.
            self._update_decision(label="" if decision.action != "synonym" else decision.label)
        elif "label" in own_texts and (is_foreign or not decision.label):
            self._update_decision(label=own_texts["label"])
        else:
            self.row.lacks_own_label = is_foreign

    def _find_property(self, heading: str, parsed: Heading) -> tuple[Property | None, str]:
        """Return the column's property, and the language of its values."""
        store = self._store
        # A table has a column for each language, so its properties are found with the tag.
        property = next(filter(None, map(store.find_property, list_heading_names(heading))), None)
        language = store.normalize_language(parsed.language) if parsed.language else ""
        if property and (property.values or not has_own_meaning(heading)):
            return property, ""
        property = store.find_property(parsed.name) if parsed.language else None
        if parsed.role and not (property and property.values):
            property = store.find_role_property(parsed.role)
        return property if property and (property.is_localized or not language) else None, language

    def _resolve_column(self, heading: str) -> None:
        decision, parsed = self.row.decision, parse_heading(heading)
        property, language = self._find_property(heading, parsed)
        scope = parsed.scope.removeprefix("exact")
        if not property and _XREF_HEADING.fullmatch(heading):
            self._update_decision(references=(*decision.references, *self._split_values(heading)))
            return
        if not property or property.role:
            is_plain = not (language or scope or parsed.qualifier)
            if parsed.role == "synonyms" and is_plain:
                self._update_decision(synonyms=(*decision.synonyms, *self._split_values(heading)))
                return
            if has_own_meaning(heading) and not property and self._is_copy(heading, parsed):
                return
            # A second column such as `name` beside `label` may mean something else.
            is_namesake = parsed.role in ("label", "definition") and not has_own_meaning(heading)
            if is_namesake or parsed.qualifier or (scope and not self._has_qualifiers):
                property = None
        if not property or decision.action == "move":
            self._omit_cell(heading)
            return
        self.row.statements += (
            (heading, Statement(property, value, language, scope * property.has_qualifiers))
            for value in self._split_values(heading, property)
        )

    def _omit_cell(self, heading: str) -> None:
        # With its suffix, a column such as "parents (input)" has no role in an exported table.
        suffix = INPUT_SUFFIX * (heading not in self.row.decision.properties)
        self.row.unused_cells[heading + suffix] = "|".join(self._cells[heading])

    def _is_copy(self, heading: str, parsed: Heading) -> bool:
        """Whether the cell is the one that the decision's label, synonyms or definition is from."""
        value: str | tuple[str, ...] = getattr(self.row.decision, parsed.role)
        if not isinstance(value, str):
            return value == tuple(self._split_values(heading))
        is_cleared = (
            parsed.role == "label" and not value and parsed.language[:2] == self._store.language
        )
        return is_cleared or collapse_whitespace(value) in map(
            collapse_whitespace, self._cells[heading]
        )

    def _split_values(self, heading: str, property: Property | None = None) -> list[str]:
        values = self._cells[heading]
        is_text = isinstance(self._values[heading], str)
        if property and property.is_single:
            values = ["|".join(values)]
        elif is_text:
            # Prose may wrap, whereas names and ids are often listed one per line.
            is_prose = property and property.kind is ValueKind.TEXT and not property.role
            is_prose = is_prose and not re.fullmatch(r"\S+(\n\S+)*", values[0].replace("|", "\n"))
            is_prose = is_prose or parse_heading(heading).role == "definition"
            values = re.split(r"\|" if is_prose else r"[|\n]", values[0])
        return list(dict.fromkeys(filter(None, map(collapse_whitespace, values))))

    def _qualify_synonyms(self) -> None:
        """Apply the columns `synonym scope`, `synonym type` and `synonym references`."""
        decision, row = self.row.decision, self.row
        headings = [heading for heading in self._cells if parse_heading(heading).qualifier]
        if any(not parse_heading(heading).scope for heading in headings):
            assert self._synonym_property
            names = (decision.label,) * (decision.action == "synonym") + decision.synonyms
            names = names[row.lacks_own_label and decision.action == "synonym" :]
            property = self._synonym_property
            row.statements += (("synonyms", Statement(property, name)) for name in names)
            self._update_decision(synonyms=())
        for heading in headings:
            indices = list(self._iter_synonym_indices(parse_heading(heading)))
            if not indices:
                self._omit_cell(heading)
            for index in indices:
                source_heading, statement = row.statements[index]
                row.statements[index] = source_heading, self._qualify_synonym(statement, heading)

    def _iter_synonym_indices(self, qualifier: Heading) -> Iterator[int]:
        """Yield the index of each synonym that has the scope and language of a qualifier column."""
        for index, (heading, statement) in enumerate(self.row.statements):
            parsed = parse_heading(heading)
            is_scoped = qualifier.qualifier == "scope" and bool(parsed.scope)
            if (
                statement.property.role == "synonyms"
                and qualifier.scope in ("", statement.scope or "exact")
                and qualifier.language in ("", parsed.language)
                and not is_scoped
            ):
                yield index

    def _qualify_synonym(self, statement: Statement, heading: str) -> Statement:
        values: Sequence[str] = self._split_values(heading)
        qualifier, text = parse_heading(heading).qualifier, "|".join(values)
        if qualifier == "references":
            return statement._replace(references=tuple(values))
        # Curators also head the scope's column "synonym type".
        if text.lower() in SYNONYM_SCOPES:
            return statement._replace(scope=text.lower().removeprefix("exact"))
        try:
            if qualifier == "scope":
                raise ValueError("a scope is exact, narrow, broad or related")
            return statement._replace(synonym_type=self._store.parse_synonym_type(text))
        except ValueError as error:
            message = f"the column {heading!r} has {text!r}, but {error}"
            raise self.row.decision.build_error(message) from error
