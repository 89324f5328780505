"""Merge the LLM's answers into the ranker's placements, with no cycle among all the links."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from taxograft.llm.consultation import Consultation
from taxograft.llm.dispatcher import Failure
from taxograft.llm.questions import Answer, Question, Reference
from taxograft.llm.trust import combine_probabilities
from taxograft.placement import results
from taxograft.placement.arborescence import select_acyclic_parents
from taxograft.placement.duplicates import may_be_duplicate
from taxograft.placement.llm.judgements import blend_judgements, describe_failure, select_reason
from taxograft.placement.llm.link_graph import LinkGraph
from taxograft.placement.results import Candidate, Placement
from taxograft.placement.stated_links import MIN_LINK_CONFIDENCE
from taxograft.taxonomy import Taxonomy
from taxograft.taxonomy.labels import compute_label_key

# A term that may be a duplicate, or outside the domain, with this probability is never confident.
MIN_DOUBT = 0.25
# A path through other new terms shows only its end, so that a long chain takes linear memory.
_MAX_PATH_LENGTH = 100
# This exceeds any probability, so that a cycle loses an answer's link and not a stated one.
_STATED_LINK_WEIGHT = 100.0


class PlacementMerger:
    """`placements[i]` is the ranker's result for `questions[i]`.

    `stated_parents` has the links that the terms state among each other, by index. An answer can
    lower the confidence of such a link, but removes it only by finding a duplicate.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        placements: Sequence[Placement],
        questions: Sequence[Question],
        consultation: Consultation,
        stated_parents: Mapping[int, Sequence[int]],
    ) -> None:
        self._taxonomy, self._questions, self._trust = taxonomy, questions, consultation.trust
        self._is_measured = consultation.is_measured
        self._answers = [r if isinstance(r, Answer) else None for r in consultation.results]
        self._graph = LinkGraph(taxonomy)
        self._placements = list(map(self._judge_status, placements, consultation.results))
        self._stated_parents = {
            index: [parent for parent in parents if not self._placements[parent].matches]
            for index, parents in stated_parents.items()
        }

    def merge_placements(self) -> list[Placement]:
        if not any(self._answers):
            return self._placements
        rankings = [self._combine_rankings(index) for index in range(len(self._placements))]
        # The surest terms come first, so that a cycle loses its weakest further parent or move.
        order = sorted(
            range(len(rankings)),
            key=lambda i: (-max(rankings[i].values()), self._placements[i].label),
        )
        weights: dict[str | int, dict[Reference, float]] = {i: rankings[i] for i in order}
        for index, parents in self._stated_parents.items():
            weights[index] = weights[index] | dict.fromkeys(parents[:1], _STATED_LINK_WEIGHT)
        for term_index, parent in select_acyclic_parents(weights).items():
            self._graph.added_parents[term_index].append(parent)
        placements = [self._rank_candidates(index, r) for index, r in enumerate(rankings)]
        for index in order:
            placements[index] = self._add_relations(index, placements[index])
        return placements

    def _judge_status(self, placement: Placement, answer: Answer | Failure) -> Placement:
        """Decide whether the term is new. A new term is "confident" here if nothing is in doubt."""
        if isinstance(answer, Failure):
            return replace(placement, llm_note=describe_failure(answer))
        taxonomy, label = self._taxonomy, placement.label
        suspects = blend_judgements(taxonomy, placement.matches, answer.duplicates, self._trust)
        namesakes = [c for c in placement.matches if c.id in taxonomy.named(label)]
        # A model may omit an optional key, so its silence does not overrule an equal label.
        label_key = compute_label_key(label)
        equal_names = {c.id: c for c in namesakes if compute_label_key(c.label) == label_key}
        equal_names |= {c.id: c for c in placement.matches if c.confidence == 1}  # A translation.
        matches = tuple(
            c if c.id in answer.duplicates else equal_names.get(c.id, c)
            for c in suspects
            if c.id in equal_names
            or (
                c.confidence >= results.DUPLICATE_THRESHOLD
                and may_be_duplicate(label, taxonomy[str(c.id)])
            )
        )
        unrelated_probability = self._trust * answer.unrelated.probability
        unrelated_probability += (1 - self._trust) * (placement.status == "no_fit")
        doubts = {
            c.id: c for c in (*namesakes, *(c for c in suspects if c.confidence >= MIN_DOUBT))
        }
        notes = [f"may be the same as {c.label} ({c.id})" for c in doubts.values()]
        notes += [
            f'may be the same as the new term "{self._questions[other].term.label}"'
            for other, judgement in answer.duplicate_terms.items()
            if self._trust * judgement.probability >= MIN_DOUBT
        ]
        is_suspected = placement.is_possible_duplicate or bool(placement.matches)
        if is_suspected and 1 - self._trust >= MIN_DOUBT and not notes:
            notes.append("the ranker takes it for a possible duplicate")
        status: results.Status = "confident" if self._is_measured and not notes else "review"
        if matches:
            status, notes = "exists", [matches[0].reason]
        elif unrelated_probability >= MIN_DOUBT:
            is_unrelated = unrelated_probability >= results.OUT_OF_DOMAIN_THRESHOLD
            status = "no_fit" if is_unrelated else "review"
            notes.append(answer.unrelated.reason and f"LLM: {answer.unrelated.reason}")
        elif not answer.parents:
            notes.append(describe_failure(Failure("it named no valid parent")))
        match_ids = {match.id for match in matches}
        return replace(
            placement,
            status=status,
            matches=matches,
            namesakes=tuple(c for c in placement.namesakes if c.id not in match_ids),
            llm_note="; ".join(filter(None, notes)),
            warnings=(),
            is_possible_duplicate=False,
        )

    def _combine_rankings(self, index: int) -> dict[Reference, float]:
        """Return the probability of each parent that will exist, best first."""
        ranking, answer = self._questions[index].ranking, self._answers[index]
        if answer and answer.parents:
            ranking = combine_probabilities(ranking, answer.parents, self._trust)
        resolved: dict[Reference, float] = defaultdict(float)
        for reference, probability in ranking.items():
            for parent in self._resolve_parent(reference):
                resolved[parent] += probability
        for stated_parent in self._stated_parents.get(index, ())[:1]:
            confidence = resolved.pop(stated_parent, 0)
            if confidence < MIN_LINK_CONFIDENCE:
                factor = (1 - MIN_LINK_CONFIDENCE) / (1 - confidence)
                resolved.update({other: factor * p for other, p in resolved.items()})
            resolved[stated_parent] = max(confidence, MIN_LINK_CONFIDENCE)
        if all(isinstance(reference, int) for reference in resolved):
            resolved[None] = 0  # Every other choice could close a cycle.
        return dict(sorted(resolved.items(), key=lambda item: -item[1]))

    def _resolve_parent(self, reference: Reference) -> list[Reference]:
        """Replace a duplicate term with its concept, and drop a term that does not fit."""
        if not isinstance(reference, int):
            return [reference]
        parent = self._placements[reference]
        return [parent.matches[0].id] if parent.matches else [reference] * _is_new(parent)

    def _list_acyclic(self, index: int, ranking: dict[Reference, float]) -> list[Reference]:
        """Return the selected parent, then the other candidates that are not below the term."""
        graph = self._graph
        references = (r for r in ranking if not isinstance(r, int) or not graph.is_below(r, index))
        return sorted(references, key=lambda r: r != graph.added_parents[index][0])

    def _rank_candidates(self, index: int, ranking: dict[Reference, float]) -> Placement:
        placement, answer = self._placements[index], self._answers[index]
        ranker_candidates = {candidate.id: candidate for candidate in placement.candidates}
        candidates = []
        for reference in self._list_acyclic(index, ranking):
            id = self._placements[reference].id if isinstance(reference, int) else reference
            path = self._build_path(reference)
            candidate = ranker_candidates.get(id) or Candidate(id, "", (), 0)
            reason = (
                select_reason(reference, answer, candidate.reason) if answer else candidate.reason
            )
            candidates.append(
                Candidate(
                    id,
                    path[-1] if path else results.TOP_LEVEL_LABEL,
                    path,
                    round(min(ranking[reference], 1), 4),
                    reason,
                    candidate.sibling_ids if reason == candidate.reason else (),
                    self._taxonomy[reference].imported_from if isinstance(reference, str) else "",
                )
            )
        placement = replace(placement, candidates=tuple(candidates))
        if placement.status == "confident":
            placement = replace(placement, status=results.classify_confidence(candidates, True))
        if next(iter(ranker_candidates), None) == candidates[0].id:
            return placement
        # The ranker's further parents and children presuppose its own first candidate.
        return replace(placement, further_parents=(), children=())

    def _build_path(self, reference: Reference) -> tuple[str, ...]:
        labels: list[str] = []
        while isinstance(reference, int) and len(labels) < _MAX_PATH_LENGTH:
            labels.append(self._placements[reference].label)
            reference = self._graph.added_parents[reference][0]
        concept_path = (
            self._taxonomy.get_label_path(reference) if isinstance(reference, str) else ()
        )
        return (*concept_path, *reversed(labels))

    def _add_relations(self, index: int, placement: Placement) -> Placement:
        """Add the further parents and the children that are neither redundant nor in a cycle."""
        if not _is_new(placement):
            return replace(placement, further_parents=(), children=())
        graph, taxonomy, parents = self._graph, self._taxonomy, self._graph.added_parents[index]
        further = [c for c in placement.further_parents if c.id in taxonomy]
        below = list(placement.children)
        if answer := self._answers[index]:
            further = blend_judgements(taxonomy, further, answer.further_parents, self._trust)
            below = blend_judgements(taxonomy, below, answer.children, self._trust)
        further_parents, children = [], []
        for parent in self._stated_parents.get(index, ()):
            if parent not in parents and not graph.is_below(parent, index):
                parents.append(parent)
                path = self._build_path(parent)
                further_parents.append(Candidate(self._placements[parent].id, path[-1], path, 1.0))
        for c in further:
            is_related = any(graph.is_below(p, c.id) or graph.is_below(c.id, p) for p in parents)
            is_likely = c.confidence >= results.FURTHER_PARENT_THRESHOLD and None not in parents
            if is_likely and not is_related and not graph.is_below(c.id, index):
                parents.append(c.id)
                further_parents.append(c)
        for c in (child for child in below if not child.imported_from):
            if c.confidence >= results.CHILD_THRESHOLD and not graph.is_below(index, c.id):
                graph.added_parents[c.id].append(index)
                children.append(c)
        return replace(placement, further_parents=tuple(further_parents), children=tuple(children))


def _is_new(placement: Placement) -> bool:
    return placement.status in ("confident", "review")
