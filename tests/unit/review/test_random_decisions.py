"""Seeded random decisions, with queued parents, moves and undo, always give a valid save."""

import random
from contextlib import closing, suppress

import pytest

from taxograft import TaxograftError
from taxograft.web.review import views
from tests.support.review_driver import ReviewDriver

TAXONOMY_CSV = "id,label,parents\nT1,tool,\nT2,saw,T1\nT3,hammer,T1\nT4,mallet,T3\nT5,maul,T4|T2\n"
LABELS = ["awl", "rasp", "file", "plane", "adze", "gouge"]
ACTIONS = ["add"] * 6 + ["synonym", "reject", "skip", "undo"]


def decide_randomly(driver, rng):
    session, action = driver.session, rng.choice(ACTIONS)
    if action == "undo":
        for step in session.store.load_step_numbers(1):
            session.undo_step(step)
        return
    concept_ids, entry_ids = [*session.draft.taxonomy], [*session.draft.entries]
    parent_ids = rng.sample(
        concept_ids + entry_ids, rng.choice([1, 1, 2]) if action == "add" else 1
    )
    child_ids = rng.sample(concept_ids, rng.random() < 0.2) if action == "add" else []
    driver.decide_entry(rng.choice(entry_ids), action, *parent_ids, child_ids=child_ids)


@pytest.mark.parametrize("seed", range(8))
def test_save_writes_exactly_the_terms_that_do_not_wait(write_file, seed):
    paths = write_file("tools.csv", TAXONOMY_CSV), write_file("terms.txt", "\n".join(LABELS))
    rng = random.Random(seed)
    with closing(ReviewDriver(*paths).start_session()) as driver:
        for _ in range(25):
            with suppress(TaxograftError):
                decide_randomly(driver, rng)
            rows = views.serialize_changes(driver.session, "", 0)["rows"]
            assert not any(row["conflicts"] or row["label"] in row["path"] for row in rows)
        expected_labels = {
            r["label"] for r in rows if r["state"] == "accepted" and not r["waiting"]
        }
        driver.save_changes()
        assert driver.get_saved_ids().keys() & LABELS == expected_labels
