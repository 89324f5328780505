"""Save writes the hierarchy that the page shows, whatever the order of the decisions."""

from contextlib import ExitStack, closing

import pytest

from tests.support.review_driver import ReviewDriver

TABLE = "id,label,parents\nT1,tool,\nT2,hammer,T1\nT3,mallet,T2\nT4,saw,T1\nT5,nail,\n"
PATHS = "tool\ntool > hammer\ntool > hammer > mallet\ntool > saw\nnail\n"


@pytest.fixture
def start_review(write_file):
    with ExitStack() as stack:

        def start_review(name, text, output_name=None, terms_text="label\nawl\nrasp\nadze\n"):
            path, terms_path = write_file(name, text), write_file("terms.csv", terms_text)
            driver = ReviewDriver(path, terms_path, output_name and path.with_name(output_name))
            return stack.enter_context(closing(driver)).start_session()

        yield start_review


@pytest.fixture(params=[("tools.csv", TABLE), ("tools.txt", PATHS)], ids=["table", "paths"])
def driver(request, start_review):
    return start_review(*request.param)


def get_path(driver, label):
    return driver.load_target().get_label_path(driver.get_saved_ids()[label])


def test_moved_root_leaves_top_level(driver):
    driver.decide_term("awl", "add", "tool", children=["nail"])
    driver.save_changes()
    assert get_path(driver, "nail") == ("tool", "awl", "nail")


def test_moves_that_swap_parent_and_child_are_saved_in_any_queue_order(driver):
    driver.decide_term("rasp", "add", "tool", children=["mallet"])
    driver.decide_term("awl", "add", "mallet", children=["hammer"])
    driver.save_changes()
    assert get_path(driver, "hammer") == ("tool", "rasp", "mallet", "awl", "hammer")


def test_move_waits_if_it_forms_cycle_without_waiting_move(driver):
    adze_id, mallet_id = driver.find_entry("adze").id, driver.get_saved_ids()["mallet"]
    driver.decide_entry(driver.find_entry("rasp").id, "add", adze_id, child_ids=[mallet_id])
    driver.decide_term("awl", "add", "mallet", children=["hammer"])
    preview, clock = driver.get_preview(), driver.session.clock
    assert (preview["held"], preview["diff"]) == (2, []) and driver.get_detail("awl")["waiting"]
    driver.decide_term("adze", "add", "tool")
    assert driver.find_entry("awl").id in driver.session.get_changed_ids(clock)
    driver.save_changes()
    assert get_path(driver, "hammer") == ("tool", "adze", "rasp", "mallet", "awl", "hammer")


def test_synonym_that_file_cannot_store_is_reported_and_exported(start_review):
    driver = start_review("tools.txt", PATHS)
    driver.decide_entry(driver.find_entry("rasp").id, "add", driver.find_entry("awl").id)
    driver.decide_term("awl", "synonym", "saw")
    [warning] = driver.get_preview()["warnings"]
    assert "cannot store synonyms" in warning and "“awl”" in warning
    driver.save_changes()
    assert get_path(driver, "rasp") == ("tool", "saw", "rasp")
    assert driver.start_session().get_state("awl") == "written"
    assert b"awl" in driver.build_download("table.csv")[1]


@pytest.mark.parametrize(
    ("name", "text", "output_name"), [("tools.csv", TABLE, None), ("tools.txt", PATHS, "out.csv")]
)
def test_synonym_is_saved_to_new_column_or_export(start_review, name, text, output_name):
    driver = start_review(name, text, output_name)
    driver.decide_term("awl", "synonym", "saw")
    assert "error" not in driver.get_preview()
    driver.save_changes()
    assert "awl" in driver.target_path.read_text("utf-8")


@pytest.mark.parametrize(
    ("listed_ids", "expected_ids"),
    [(["T2", "T1"], ["T6", "T7"]), (["13", "14"], ["T6", "T7"]), (["T20", "T6"], ["T20", "T6"])],
)
def test_supplier_ids_are_kept_only_if_they_fit_file(start_review, listed_ids, expected_ids):
    terms_text = "id,label,parent\n{0},awl,\n{1},rasp,{0}\n".format(*listed_ids)
    driver = start_review("tools.csv", TABLE, terms_text=terms_text)
    driver.decide_term("awl", "add", "tool")
    driver.decide_term("rasp", "add", "awl")
    driver.save_changes()
    assert [driver.get_saved_ids()[label] for label in ("awl", "rasp")] == expected_ids
    assert get_path(driver, "rasp") == ("tool", "awl", "rasp")
    assert driver.start_session().get_state("rasp") == "written"
