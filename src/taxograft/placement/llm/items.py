"""Ask the LLM to file items, and keep only the parts of its answers that apply to items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from taxograft.llm.consultation import Consultant, Consultation
from taxograft.llm.instructions import build_item_instructions
from taxograft.llm.questions import Answer, Question, Reference
from taxograft.methods import TrainingConfig, fit_or_restore_method
from taxograft.methods.classifier.method import ItemClassifier
from taxograft.methods.classifier.texts import strip_markup
from taxograft.methods.ranker.method import Ranker
from taxograft.placement.graft import Graft
from taxograft.placement.items import mark_as_item
from taxograft.placement.llm.reviser import LlmReviser
from taxograft.placement.model_loading import FittedModel
from taxograft.placement.results import Placement
from taxograft.taxonomy import Term


class ItemReviser(LlmReviser):
    def __init__(self, consultant: Consultant, model: FittedModel) -> None:
        self._classifier = cast(ItemClassifier, model.method)
        self._instructions = build_item_instructions(model.metadata.options["inner"])
        # There may be no filed items to test the LLM on, so it is tested on hidden concepts.
        ranker = fit_or_restore_method(
            Ranker, model.visible_taxonomy, model.resources, TrainingConfig()
        )
        super().__init__(consultant, model._replace(method=ranker))

    def revise_placements(
        self, placements: Sequence[Placement], nest: bool, graft: Graft
    ) -> list[Placement]:
        return list(map(mark_as_item, super().revise_placements(placements, False, graft)))

    def _prepare_term(self, term: Term, context: Sequence[str] = ()) -> Term:
        item = replace(term, definition=strip_markup(term.definition))
        return super()._prepare_term(item, context)

    def _ask_questions(self, questions: Sequence[Question]) -> Consultation:
        consultation = super()._ask_questions(questions)
        results = [
            Answer(
                self._resolve_categories(r.parents, q),
                self._select_reason(r, q),
                unrelated=r.unrelated,
            )
            if isinstance(r, Answer)
            else r
            for q, r in zip(questions, consultation.results, strict=True)
        ]
        return consultation._replace(results=results)

    def _select_reason(self, answer: Answer, question: Question) -> str:
        """Return the reason, unless it is about a first choice that has no category."""
        first_choice = dict(list(answer.parents.items())[:1])
        return answer.reason if self._resolve_categories(first_choice, question) else ""

    def _resolve_categories(
        self, stated: Mapping[Reference, float], question: Question
    ) -> dict[Reference, float]:
        """Move the probability of a category that takes no items to the best one below it."""
        taxonomy, resolved = self._model.taxonomy, defaultdict[Reference, float](float)
        for reference, probability in stated.items():
            if not isinstance(id := reference, str):
                continue
            while not self._classifier.accepts_items(id) and len(taxonomy.children(id)) == 1:
                id = taxonomy.children(id)[0]
            below = [c for c in question.ranking if id in taxonomy.ancestors(str(c))]
            for category in [id] if self._classifier.accepts_items(id) else below[:1]:
                resolved[category] += probability
        return dict(sorted(resolved.items(), key=lambda item: -item[1]))
