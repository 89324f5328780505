"""Find the concepts that a term duplicates in another language than the taxonomy's own."""

from taxograft.formats.headings import parse_heading
from taxograft.taxonomy import Taxonomy, Term


def find_translated_duplicates(taxonomy: Taxonomy, term: Term) -> list[str]:
    """Return the concepts that have the term's `label@fr` as a French name, in any language."""
    if not term.extra or not taxonomy.is_multilingual:
        return []
    labels = (
        (heading.language, value)
        for heading, value in zip(map(parse_heading, term.extra), term.extra.values(), strict=True)
        if heading.role == "label" and heading.language and isinstance(value, str)
    )
    return [
        id
        for language, label in labels
        for id in taxonomy.named(label)
        if taxonomy[id].has_translation(label, language)
    ]
