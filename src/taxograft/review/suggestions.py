"""Suggested placements for each entry, which a background thread updates after decisions."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from threading import Event, Lock, Thread

from taxograft.placement import Placement, Placer
from taxograft.review.batch import BatchPlacements
from taxograft.review.draft import ReviewDraft
from taxograft.taxonomy import Term

logger = logging.getLogger(__name__)

# The number of terms placed between two checks for a newer draft.
_BATCH_SIZE = 16


class SuggestionWorker:
    """Keeps a placement for each entry of the draft.

    The background thread calls `on_change` with the ids of the entries that it has placed again.
    """

    def __init__(
        self, placer: Placer, draft: ReviewDraft, top_k: int, on_change: Callable[[list[str]], None]
    ) -> None:
        self.is_busy = False
        # An LLM is asked once: asking again after each decision would be slow and costly.
        self._placer = placer.without_llm()
        self._draft, self._top_k, self._on_change = draft, top_k, on_change
        self._priority_ids: deque[str] = deque(maxlen=_BATCH_SIZE // 2)
        self._update_event, self._lock, self._is_closed = Event(), Lock(), False
        self._thread = Thread(target=self._run_update_loop, daemon=True)

        self.batch = BatchPlacements(placer, draft, top_k)
        self._placements = dict(self.batch.placements)
        self._place_entries(list(self.batch.new_parents))

    def start(self) -> None:
        if self._draft.added_concepts or self._draft.taxonomy is not self._placer.taxonomy:
            self._schedule_update()
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        self._update_event.set()
        self._thread.join()

    def set_draft(self, draft: ReviewDraft, changed_ids: Iterable[str]) -> None:
        """Place new and edited terms now, and schedule the rest if the hierarchy has changed."""
        old_draft, self._draft = self._draft, draft
        cache, had_terms = self._placements, bool(self._placements)
        ids = (id for id in changed_ids if not draft.entries[id].concept_id)
        self._place_entries(
            [id for id in ids if id not in cache or cache[id].term != self._get_term(id)]
        )
        if (
            bool(cache) != had_terms
            or draft.taxonomy is not old_draft.taxonomy
            or draft.moving_entries != old_draft.moving_entries
            or draft.added_concepts != old_draft.added_concepts
        ):
            self._schedule_update()

    def prioritize_entry(self, id: str) -> None:
        """Put an entry that the curator is viewing into the next batch."""
        self._priority_ids.append(id)

    def get_suggestion(self, id: str) -> Placement:
        """Return the latest placement, without candidates that later decisions invalidated."""
        return self.batch.adjust_placement(self._placements[id], self._draft)

    def _get_term(self, id: str, draft: ReviewDraft | None = None) -> Term:
        return replace((draft or self._draft).entries[id].term, id=id)

    def _place_entries(self, ids: Sequence[str], draft: ReviewDraft | None = None) -> None:
        terms = [self._get_term(id, draft) for id in ids]
        terms = [term for term in terms if not self._restore_fixed_placement(term)]
        for placement in self._placer.place(terms, self._top_k, nest=False) if terms else ():
            with self._lock:
                # Another thread may have edited or deleted the entry in the meantime.
                id, latest_draft = placement.id, self._draft
                is_present = id in latest_draft.entries
                if is_present and placement.term == self._get_term(id, latest_draft):
                    self._placements[id] = placement

    def _restore_fixed_placement(self, term: Term) -> bool:
        """Use the batch's result, unless `term` has been edited, and return whether it was."""
        placement = self.batch.fixed_placements.get(term.id)
        with self._lock:
            is_current = term.id in self._draft.entries and term == self._get_term(term.id)
            if placement and is_current and placement.term == term:
                self._placements[term.id] = placement
                return True
        return False

    def _schedule_update(self) -> None:
        if not self._placements:
            return  # An audit has no terms to place, until the curator adds one.
        with self._lock:
            self.is_busy = True
            self._update_event.set()

    def _run_update_loop(self) -> None:
        while self._update_event.wait() and not self._is_closed:
            self._update_event.clear()
            try:
                self._update_placements(self._draft)
            except Exception as error:  # The review can continue with outdated suggestions.
                logger.exception("Updating the suggestions failed: %r", error)
            with self._lock:
                self.is_busy = self._update_event.is_set()

    def _update_placements(self, draft: ReviewDraft) -> None:
        """Place the entries that are not in `draft` as concepts, most confident first."""

        def get_sort_key(id: str) -> float:
            placement = self._placements.get(id)
            return -placement.candidates[0].confidence if placement and placement.candidates else 0

        self._placer = self._placer.adopting(draft.build_taxonomy())
        ids = (
            id
            for id, entry in draft.entries.items()
            if not (entry.concept_id or id in draft.added_concepts or id in draft.written_ids)
        )
        queue = dict.fromkeys(sorted(ids, key=get_sort_key))
        while queue:
            priority_ids = [id for id in self._priority_ids.copy() if id in queue]
            next_ids = islice(queue, _BATCH_SIZE - len(priority_ids))
            batch_ids = list(dict.fromkeys([*priority_ids, *next_ids]))
            self._place_entries(batch_ids, draft)
            self._on_change(batch_ids)
            for id in batch_ids:
                del queue[id]
            # Checking before the batch would let frequent decisions starve the updates.
            if self._update_event.is_set():
                return
