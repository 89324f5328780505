"""A review of the audit's findings: moves, dismissals, restarts and saves."""

from contextlib import closing
from dataclasses import replace

import pytest

from taxograft import InputError, TaxograftError, Taxonomy, Term
from tests.support.review_driver import ReviewDriver, append_text, replace_text

WRONG_PARENTS = {"black tea": "wine", "orange juice": "green tea"}


@pytest.fixture(params=["table", "paths"])
def driver(request, write_file, drinks_taxonomy, encoder):
    taxonomy = Taxonomy(
        replace(c, parents=tuple(drinks_taxonomy.named(WRONG_PARENTS[c.label])))
        if c.label in WRONG_PARENTS
        else c
        for c in drinks_taxonomy.values()
    )
    if request.param == "table":
        rows = (
            f'{c.id},{c.label},{"|".join(c.parents)},"{c.definition}"' for c in taxonomy.values()
        )
        path = write_file("drinks.csv", "\n".join(["id,label,parents,definition", *rows, ""]))
    else:
        paths = sorted(" > ".join(taxonomy.get_label_path(id)) for id in taxonomy)
        path = write_file("drinks.txt", "\n".join([*paths, ""]))
    with closing(ReviewDriver(path, None, placer_options={"encoder": encoder})) as driver:
        yield driver.start_session()


def get_path(driver, label):
    return driver.load_target().get_label_path(driver.get_saved_ids()[label])


def test_move_is_saved_once_and_revert_is_conflict(driver):
    original_text = driver.taxonomy_path.read_text("utf-8")
    detail = driver.get_detail("black tea")
    assert (detail["status"], detail["finding"]["from"]) == ("misplaced", ["wine"])
    assert [o["label"] for o in detail["options"] if o.get("present")] == ["wine"]
    driver.decide_term("black tea", "move", "tea")
    assert driver.start_session().get_state("black tea") == "moved"
    assert driver.get_preview()["counts"]["moves"] == 1
    driver.save_changes()
    assert get_path(driver, "Assam") == ("drink", "tea", "black tea", "Assam")
    assert (
        driver.get_state("black tea") == driver.start_session().get_state("black tea") == "written"
    )
    assert driver.get_preview()["diff"] == []

    driver.taxonomy_path.write_text(original_text, "utf-8")
    assert "no longer has it" in driver.get_detail("black tea")["conflicts"][0]
    driver.decide_term("black tea", "move", "tea")
    driver.save_changes()
    assert get_path(driver, "black tea") == ("drink", "tea", "black tea")


def test_dismissal_is_remembered_while_concept_keeps_its_parent(driver):
    driver.decide_term("orange juice", "move", "green tea")
    assert driver.start_session().get_state("orange juice") == "dismissed"
    assert driver.get_preview()["diff"] == []
    # Moving an ancestor changes the concept's id if that is its path.
    ancestor_edit = ("D14,green tea,D13", "D14,green tea,D01"), ("tea > green tea", "green tea")
    replace_text(driver.taxonomy_path, *ancestor_edit[driver.taxonomy_path.suffix == ".txt"])
    assert driver.start_session().get_state("orange juice") == "dismissed"
    parent_edit = (
        ("orange juice,D14", "orange juice,D03"),
        ("green tea > orange", "coffee > orange"),
    )
    replace_text(driver.taxonomy_path, *parent_edit[driver.taxonomy_path.suffix == ".txt"])
    assert driver.start_session().get_state("orange juice") == "open"


def test_moves_cannot_form_cycle_and_may_go_under_added_term(driver):
    black_tea_id = driver.find_entry("black tea").id
    driver.decide_term("orange juice", "move", "Assam")
    clock = driver.session.clock
    driver.session.undo_step(driver.decide_entry(black_tea_id, "move"))
    assert driver.find_entry("orange juice").id in driver.session.get_changed_ids(clock)
    for action, parent, message in [
        ("move", "orange juice", "under itself"),
        ("add", "tea", "exists already"),
    ]:
        with pytest.raises(TaxograftError, match=message):
            driver.decide_term("black tea", action, parent)
    _, id = driver.session.add_term(Term("oxidised tea"))
    driver.decide_entry(driver.find_entry("black tea").id, "move", id)
    assert driver.get_detail("black tea")["waiting"]
    driver.decide_term("oxidised tea", "add", "tea")
    driver.save_changes()
    expected_path = ("drink", "tea", "oxidised tea", "black tea", "Assam", "orange juice")
    assert get_path(driver, "orange juice") == expected_path
    assert driver.get_state("orange juice") == "written"


def test_output_is_audited_once_it_exists(driver):
    driver.output_path = driver.taxonomy_path.with_stem("output")
    driver.start_session().decide_term("black tea", "move", "tea")
    driver.save_changes()
    driver.start_session().decide_term("orange juice", "move", "drink")
    driver.save_changes()
    assert get_path(driver, "black tea") == ("drink", "tea", "black tea")
    assert get_path(driver, "orange juice") == ("drink", "orange juice")


def test_store_of_audit_is_refused_for_terms(driver, write_file):
    driver.terms_path = write_file("terms.txt", "rum\n")
    with pytest.raises(InputError, match="review of an audit"):
        driver.start_session()


@pytest.mark.parametrize("driver", ["table"], indirect=True)
def test_added_parent_keeps_parent_outside_branch(driver, encoder):
    path = driver.taxonomy_path
    replace_text(path, "orange juice,D14", "orange juice,D14|X1")
    append_text(path, "X1,breakfast,,\n")
    driver.close()
    branch_driver = ReviewDriver(path, None, None, {"encoder": encoder}, branch="drink")
    with closing(branch_driver.start_session()):
        branch_driver.decide_term("orange juice", "move", "green tea", "juice")
        branch_driver.save_changes()
        taxonomy = branch_driver.load_target()
    parent_ids = taxonomy[taxonomy.named("orange juice")[0]].parents
    assert {taxonomy[id].label for id in parent_ids} == {"green tea", "breakfast", "juice"}
