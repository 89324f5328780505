"""The statuses and reasons of items, which are filed under concepts but never become one."""

from dataclasses import replace

from taxograft.formats.reports import ITEM_PREFIX
from taxograft.methods import Assessment
from taxograft.placement.results import OUT_OF_DOMAIN_THRESHOLD, Placement, classify_confidence


def convert_to_item_placement(placement: Placement, assessment: Assessment) -> Placement:
    """Keep only the candidates: an item that is named like a category is not its duplicate."""
    if placement.status == "error":
        return placement
    status = classify_confidence(placement.candidates, is_calibrated=True)
    if assessment.out_of_domain_probability >= OUT_OF_DOMAIN_THRESHOLD:
        status = "no_fit"
    return mark_as_item(Placement(placement.id, placement.term, status, placement.candidates))


def mark_as_item(placement: Placement) -> Placement:
    """Start each reason with the prefix by which `apply` knows to refuse the row."""
    candidates = tuple(
        replace(c, reason=ITEM_PREFIX + c.reason.removeprefix(ITEM_PREFIX))
        for c in placement.candidates
    )
    return replace(placement, candidates=candidates)
