"""Export a plan as KGCL commands, in the grammar of kgcl-schema."""

from collections.abc import Iterator, Sequence

from taxograft.editing.plan import EditPlan
from taxograft.formats import iris
from taxograft.formats.document import ConceptEntry, collapse_whitespace
from taxograft.formats.statements import Statement, ValueKind


def export_commands(plan: EditPlan) -> bytes:
    builder = _CommandBuilder(plan)
    lines = [line for entry in plan.entries.values() for line in builder.build_node(entry)]
    for id, names in plan.synonyms.items():
        lines += (line for name in names for line in builder.build_synonym(id, name))
    for relink in plan.relinks:
        lines += builder.build_edges("create", relink.id, relink.added_parents)
        lines += builder.build_edges("delete", relink.id, relink.removed_parents)
    for id, statements in plan.requested_statements.items():
        lines += (line for s in statements for line in builder.build_statement(id, s))
    _warn_about_limitations(plan, builder)
    return "".join(f"{line}\n" for line in lines).encode()


def _warn_about_limitations(plan: EditPlan, builder: "_CommandBuilder") -> None:
    if rows := plan.format_rows(builder.annotated_ids):
        plan.add_warning(f"An apostrophe in {rows} needs a tool that applies 'change annotation'.")
    if rows := plan.format_rows(builder.approximated_ids):
        plan.add_warning(f"KGCL cannot quote an apostrophe in {rows}, so it is written as U+2019.")
    for heading, ids in builder.omitted_ids.items():
        rows = plan.format_rows(ids)
        plan.add_warning(f"KGCL has no command for the {heading} of {rows}. Export a table.")
    credited_ids = (id for id, e in plan.entries.items() if e.references or e.contributor)
    if rows := plan.format_rows(credited_ids):
        plan.add_warning(
            f"KGCL has no command for the references or contributor of {rows}, so they are left "
            "out. A ROBOT template keeps them."
        )


class _CommandBuilder:
    """Builds KGCL commands. Those that create text take only '...', which has no escape sequence.

    So text with an apostrophe is created with U+2019 in its place, and then replaced by
    `change annotation`, the one command that takes other quotes.
    """

    def __init__(self, plan: EditPlan) -> None:
        document, relation = plan.document, plan.document.parent_relation
        self._schema = document.get_export_schema()
        self._relation = _format_id(relation if ":" in relation else document.expand_id(relation))
        self.annotated_ids: set[str] = set()
        """The concepts that need `change annotation`."""
        self.approximated_ids: set[str] = set()
        """The concepts that keep U+2019, because no literal can hold their text."""
        self.omitted_ids: dict[str, set[str]] = {}
        """The concepts with a statement that has no command, by the statement's heading."""

    def build_node(self, entry: ConceptEntry) -> Iterator[str]:
        node, language = _format_id(entry.id), self._schema.label.language
        yield f"create node {node} {_quote_label(entry.label, language)}"
        yield from self._restore_apostrophes(entry.id, "rdfs:label", entry.label, language)
        if entry.definition:
            yield from self._build_definition(entry.id, entry.definition)
        for name in entry.synonyms:
            yield from self.build_synonym(entry.id, name)
        yield from self.build_edges("create", entry.id, entry.parents)

    def build_synonym(
        self, id: str, name: str, language: str = "", scope: str = ""
    ) -> Iterator[str]:
        language, scope = language or self._schema.synonym.language, scope or "exact"
        yield f"create {scope} synonym {_quote_label(name, language)} for {_format_id(id)}"
        yield from self._restore_apostrophes(
            id, f"oboInOwl:has{scope.title()}Synonym", name, language
        )

    def build_statement(self, id: str, statement: Statement) -> Iterator[str]:
        property, value, language = statement[:3]
        is_link = property.kind is ValueKind.CONCEPT or property.iri.endswith("Match")
        if property.role == "synonyms":
            yield from self.build_synonym(id, value, language, statement.scope)
            if statement.synonym_type or statement.references:
                self.omitted_ids.setdefault("synonym type or references", set()).add(id)
        elif property.role == "definition" and not language:
            yield from self._build_definition(id, value)
        elif is_link and property.iri:
            yield f"create edge {_format_id(id)} {_format_id(property.iri)} {_format_id(value)}"
        else:
            self.omitted_ids.setdefault(statement.format_heading(), set()).add(id)

    def _build_definition(self, id: str, definition: str) -> Iterator[str]:
        # The grammar has no language tag for a definition.
        yield f"add definition {_quote_label(definition, '')} to {_format_id(id)}"
        yield from self._restore_apostrophes(id, "IAO:0000115", definition, "")

    def build_edges(self, verb: str, id: str, parents: Sequence[str]) -> list[str]:
        return [f"{verb} edge {_format_id(id)} {self._relation} {_format_id(p)}" for p in parents]

    def _restore_apostrophes(
        self, id: str, predicate: str, text: str, language: str
    ) -> Iterator[str]:
        if "'" not in text:
            return
        old = _quote_literal(_replace_apostrophes(text), language)
        if (new := _quote_literal(collapse_whitespace(text), language)) is None:
            self.approximated_ids.add(id)
        else:
            self.annotated_ids.add(id)
            yield f"change annotation of {_format_id(id)} with {predicate} from {old} to {new}"


def _replace_apostrophes(text: str) -> str:
    return collapse_whitespace(text).replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")


def _quote_label(text: str, language: str) -> str:
    quoted = f"'{_replace_apostrophes(text)}'"
    return f"{quoted}@{language}" if language else quoted


def _quote_literal(text: str, language: str) -> str | None:
    """Return None if the grammar has no literal for `text`."""
    # The parser reads a tagged literal that has no space as an id.
    is_ambiguous = language and " " not in text
    if is_ambiguous or ('"' in text and ("'''" in text or text.endswith("'"))):
        return None
    quoted = f"'''{text}'''" if '"' in text else f'"{text}"'
    return f"{quoted}@{language}" if language else quoted


def _format_id(id: str) -> str:
    contracted_id = iris.contract_obo_iri(id)
    return f"<{contracted_id}>" if iris.is_iri(contracted_id) else contracted_id
