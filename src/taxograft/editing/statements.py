"""Select the requested statements that a taxonomy still lacks, and resolve their values."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from taxograft.editing.columns import ResolvedRow
from taxograft.editing.decisions import Decision
from taxograft.editing.resolver import DecisionResolver
from taxograft.formats import iris
from taxograft.formats.document import collapse_whitespace
from taxograft.formats.statements import Property, Statement, ValueKind, format_date
from taxograft.taxonomy.labels import LabelMatch, compare_labels

if TYPE_CHECKING:
    from taxograft.editing.plan import EditPlan

_PATTERNS_BY_DATATYPE = {
    iris.XSD + "boolean": "true|false|0|1",
    iris.XSD + "decimal": r"[+-]?(\d+\.?\d*|\.\d+)",
    iris.XSD + "integer": r"[+-]?\d+",
}
_DATE_DATATYPES = (iris.XSD + "date", iris.XSD + "dateTime")


class StatementPlanner:
    """Runs after the concepts are planned, so that a statement may refer to any new concept."""

    def __init__(self, plan: "EditPlan", resolver: DecisionResolver) -> None:
        self._plan, self._resolver, self._store = plan, resolver, plan.document.statements
        self.requested: dict[str, list[Statement]] = {}
        """The statements to add for the decisions, by concept id."""
        self.unused_cells: dict[str, dict[str, str]] = {}
        """The cells that match no property, by concept id and heading."""

    def collect_statements(self) -> dict[str, list[Statement]]:
        """Return the requested statements, and those that every new concept gets in this file."""
        statements = {id: list(group) for id, group in self.requested.items()}
        for id in self._plan.entries:
            stated_properties = {statement.property for statement in statements.get(id, ())}
            for statement in self._store.derive_statements(id):
                if statement.property not in stated_properties:
                    statements.setdefault(id, []).append(statement)
        return statements

    def plan_row(self, row: ResolvedRow, id: str) -> None:
        decision = row.decision
        if row.unused_cells:
            self.unused_cells.setdefault(id, {}).update(row.unused_cells)
        requests = [*self._iter_definition_requests(decision, id), *row.statements]
        rejected_languages = set()
        # References come last, because they are left out if their definition is.
        for heading, request in sorted(requests, key=lambda r: r[1].property.role == "references"):
            role = request.property.role
            if role == "references" and request.language in rejected_languages:
                self._warn(decision, id, "has another definition", heading)
                continue
            for statement in self._resolve_value(decision, id, heading, request):
                if conflict := self._add_statement(decision, id, statement):
                    self._warn(decision, id, conflict, heading)
                    rejected_languages |= {request.language} if role == "definition" else set()
        if id in self._plan.entries:
            self._warn_about_translations(row, id)

    def _iter_definition_requests(
        self, decision: Decision, id: str
    ) -> Iterator[tuple[str, Statement]]:
        """Yield the row's definition and references, unless they are part of a new entry."""
        if decision.action == "move" or (decision.action == "add" and id in self._plan.entries):
            return
        definition = collapse_whitespace(decision.definition)
        values_by_role = {
            "definition": [definition]
            * (definition not in ("", self._plan.concepts[id].definition)),
            "references": list(decision.references),
        }
        if decision.action == "synonym" and decision.references and not definition:
            message = "row %d: its references are not written, since it has no definition."
            self._plan.add_warning(message % decision.row)
            del values_by_role["references"]
        for role, values in values_by_role.items():
            if values and (property := self._store.find_role_property(role)):
                yield from ((role, Statement(property, value)) for value in values)
            elif values and role in self._plan.document.supported_details:
                self._warn(decision, id, "already exists", role)
            elif values:
                self._plan.omitted_details.add(role)

    def _resolve_value(
        self, decision: Decision, id: str, heading: str, request: Statement
    ) -> list[Statement]:
        property, text = request.property, request.value
        if property.role:
            return [request]
        is_link = property.kind is ValueKind.CONCEPT
        try:
            if not (values := self._resolver.resolve_target(decision, text) if is_link else []):
                values = [format_date(property, self._store.parse_value(property, text))]
                _validate_literal(property, values[0])
            if is_link and id in values:
                raise ValueError("that is the concept itself")
        except ValueError as error:
            message = f"the column {heading!r} has {text!r}, but {error}"
            raise decision.build_error(message) from error
        return [request._replace(value=value) for value in values]

    def _add_statement(self, decision: Decision, id: str, statement: Statement) -> str:
        """Plan `statement` and its inverse. Return why it is left out, or ""."""
        plan, property = self._plan, statement.property
        if property.is_virtual:
            return self._add_inverse(decision, id, statement)
        existing = self._list_existing(id, property, statement.language)
        if property.role == "synonyms":
            label_property = self._store.find_role_property("label") or Property("", role="label")
            labels = self._list_existing(id, label_property, statement.language)
            if _select_namesakes(labels, statement):
                return ""
        if property.role in ("label", "synonyms"):
            namesakes = _select_namesakes(existing, statement)
            if any(namesake.implies(statement) for namesake in namesakes):
                return ""
            if namesakes:
                return f"has the synonym {statement.value!r} with other qualifiers"
        elif any(other.implies(statement) for other in existing):
            return ""
        if existing and property.role == "label" and decision.action == "synonym":
            property = self._store.find_role_property("synonyms") or property
            if property.role == "synonyms":
                return self._add_statement(decision, id, statement._replace(property=property))
        if existing and property.is_single:
            return f"already has another {property.role or 'value'}"
        if conflict := "" if id in plan.entries else self._store.find_conflict(id, statement):
            return conflict
        is_incidental = decision.action == "synonym" and property.role != "synonyms"
        if is_incidental and plan.concepts[id].imported_from:
            return "is imported"
        plan.check_editable(decision, id)
        self.requested.setdefault(id, []).append(statement)
        plan.decision_by_id.setdefault(id, decision)
        target = plan.document.taxonomy.get(statement.value)
        is_editable = statement.value in plan.entries or (target and not target.imported_from)
        return self._add_inverse(decision, id, statement) if is_editable else ""

    def _add_inverse(self, decision: Decision, id: str, statement: Statement) -> str:
        key = statement.property.inverse_key
        if not (inverse := next((p for p in self._store.properties if key and p.key == key), None)):
            return ""
        if statement.value not in self._plan.concepts:
            message = (
                f"the file stores this relation on {statement.value}, which it does not contain"
            )
            raise decision.build_error(message)
        return self._add_statement(decision, statement.value, Statement(inverse, id))

    def _list_existing(self, id: str, property: Property, language: str) -> list[Statement]:
        """Return the concept's statements in the file and in the plan."""
        plan, concept = self._plan, self._plan.concepts[id]
        entry, planned = plan.entries.get(id), self.requested.get(id, ())
        statements = [s for s in planned if (s.property, s.language) == (property, language)]
        if not entry and property.key:
            statements += self._store.list_statements(id, property, language)
        values: dict[str, Sequence[str]] = {
            "label": [concept.label] * bool(entry or not property.key),
            "synonyms": concept.synonyms,
            "definition": [concept.definition] * bool(concept.definition),
            "references": entry.references if entry else (),
        }
        own_values = () if language else values.get(property.role, ())
        return statements + [Statement(property, value) for value in own_values]

    def _warn(self, decision: Decision, id: str, cause: str, heading: str) -> None:
        name = f"{self._plan.concepts[id].label!r} ({id})"
        message = f"row {decision.row}: {name} {cause}, so the row's {heading!r} is not written."
        if message not in self._plan.warnings[-1:]:
            self._plan.add_warning(message)

    def _warn_about_translations(self, row: ResolvedRow, id: str) -> None:
        """Warn if a new concept has a name that another concept has in a further language."""
        taxonomy, decision = self._plan.document.taxonomy, row.decision
        if row.lacks_own_label:
            message = (
                "row %d: it has no label in %r, the file's language, so %r is used for it too."
            )
            self._plan.add_warning(message % (decision.row, self._store.language, decision.label))
        if not taxonomy.is_multilingual:
            return
        labels = [(s.language, s.value) for _, s in row.statements if s.property.role == "label"]
        for language, name in [("", decision.label), *labels]:
            for other_id in taxonomy.named(name):
                if taxonomy[other_id].has_translation(name, language):
                    message = "row %d: %r is also a name of %r (%s), so it may be a duplicate."
                    label = taxonomy[other_id].label
                    self._plan.add_warning(message % (decision.row, name, label, other_id))


def _select_namesakes(names: Sequence[Statement], statement: Statement) -> list[Statement]:
    """Return the `names` that are the same as `statement`, with its spelling."""
    namesakes = (n for n in names if compare_labels(n.value, statement.value) is LabelMatch.SAME)
    return [namesake._replace(value=statement.value) for namesake in namesakes]


def _validate_literal(property: Property, value: str) -> None:
    if not re.fullmatch(_PATTERNS_BY_DATATYPE.get(property.datatype, "(?s).*"), value):
        raise ValueError(
            f"the file's values are of the type {iris.get_local_name(property.datatype)}"
        )
    if property.datatype in _DATE_DATATYPES:
        try:
            datetime.fromisoformat(value if value[4:5] == "-" else "")
        except ValueError:
            raise ValueError("it needs a date such as 2025-01-31") from None
