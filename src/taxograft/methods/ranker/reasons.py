"""Build suggestions with a short explanation of why the candidate was suggested."""

from collections.abc import Sequence

from taxograft.methods.base import Suggestion
from taxograft.methods.ranker.lexical.tokenization import (
    hash_content_stems,
    hash_stem,
    tokenize_text,
)
from taxograft.methods.ranker.retrieval import QuerySimilarities
from taxograft.taxonomy import Concept

# Any two texts from the same domain can reach a lower cosine, so it is not cited as a reason.
_MIN_CITED_SIMILARITY = 0.3
_MAX_CITED_SIBLINGS = 2
_MAX_CITED_WORDS = 3


class SuggestionExplainer:
    def __init__(self, similarities: QuerySimilarities, concepts: Sequence[Concept]) -> None:
        self._similarities, self._concepts = similarities, concepts
        self._meaning_scores = similarities.get_view("meaning")
        self._label_coverages = similarities.get_view("label in names")
        self._words_by_row = [
            {word: hash_stem(word) for word in tokenize_text(term.label)}
            for term in similarities.terms
        ]
        self._explanations: dict[tuple[int, int], tuple[str, tuple[str, ...]]] = {}
        self._mentions: dict[tuple[int, int], tuple[str, int]] = {}
        """Maps (term index, node) to the reason's prefix and the mentioned name's position."""
        # Later entries overwrite earlier ones: a mention in a name is the stronger reason.
        for prefix, mentions in [
            ("definition mentions", similarities.definition_mentions),
            ("name contains", similarities.name_mentions),
        ]:
            keys = zip(
                mentions.term_indices.tolist(), mentions.concept_indices.tolist(), strict=True
            )
            values = ((prefix, position) for position in mentions.name_positions.tolist())
            self._mentions.update(zip(keys, values, strict=True))

    def build_suggestion(self, row: int, node: int, confidence: float) -> Suggestion:
        """Return the suggestion of `node` as the parent of the term in `row`, with its reason."""
        if (row, node) not in self._explanations:
            self._explanations[row, node] = self.explain_parent(row, node)
        reason, sibling_ids = self._explanations[row, node]
        id = self._concepts[node].id if node < len(self._concepts) else None
        return Suggestion(id, confidence, reason, (), sibling_ids)

    def explain_parent(self, row: int, node: int) -> tuple[str, tuple[str, ...]]:
        """Return the reason, and the ids of the children of `node` that it cites."""
        is_concept = node < len(self._concepts)
        clauses = []
        if is_concept and (lexical_reason := self._describe_lexical_match(row, node)):
            clauses.append(lexical_reason)
        if siblings := self._find_similar_children(row, node):
            clauses.append("beside " + " and ".join(f'"{sibling.label}"' for sibling in siblings))
        if not clauses and self._meaning_scores[row, node] >= _MIN_CITED_SIMILARITY:
            clauses.append("similar in meaning")
        return "; ".join(clauses) or "no close match", tuple([sibling.id for sibling in siblings])

    def _describe_lexical_match(self, row: int, node: int) -> str | None:
        concept = self._concepts[node]
        if (row, node) in self._mentions:
            prefix, name_position = self._mentions[row, node]
            return f'{prefix} "{(concept.label, *concept.synonyms)[name_position]}"'
        if self._label_coverages[row, node] > 0:
            stems = hash_content_stems(concept.label)
            if words := [word for word, stem in self._words_by_row[row].items() if stem in stems]:
                return "shares " + ", ".join(f'"{word}"' for word in words[:_MAX_CITED_WORDS])
        return None

    def _find_similar_children(self, row: int, node: int) -> list[Concept]:
        edges = self._similarities.index.child_edges
        start, stop = edges.starts[node], edges.starts[node + 1]
        if start == stop:
            return []
        children = edges.targets[start:stop]
        scores = self._meaning_scores[row].take(children)
        siblings: list[Concept] = []
        while len(siblings) < min(_MAX_CITED_SIBLINGS, len(children)):
            if scores[nearest := scores.argmax()] < _MIN_CITED_SIMILARITY:
                break
            siblings.append(self._concepts[children[nearest]])
            scores[nearest] = 0
        return siblings
