"""The batch as a tree: families, queued parents, and the accessibility of each view."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import find_violations
from tests.support.servers import Server

TERMS_CSV = """label,definition,references
oolong tea,A tea made from partly oxidised leaves.,PMID:1
tieguanyin,An oolong tea from Fujian with an orchid scent.,
milk oolong tea,An oolong tea with a creamy taste.,
roasted milk oolong tea,A milk oolong tea that is roasted.,
pear juice,A fruit juice of pressed pears.,
plum juice,A fruit juice of pressed plums.,
rum,A spirit distilled from molasses.,
soda,,
"""
FAMILY_LABELS = ["oolong tea", "milk oolong tea", "roasted milk oolong tea", "tieguanyin"]


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, drinks_path):
    directory = tmp_path_factory.mktemp("review")
    (directory / "terms.csv").write_text(TERMS_CSV)
    with Server("review", shutil.copy(drinks_path, directory), directory / "terms.csv") as server:
        yield server


def get_decided_paths(server):
    rows = server.http.get("/api/queue").json()["rows"]
    return {row["label"]: row["path"] for row in rows if row["state"] == "accepted"}


def test_tree_nests_terms_at_proposed_positions(tab):
    tab.press_keys("t")
    tab.page.reload()
    tab.expect_text(
        re.compile("fruit juicein juice.*pear juice.*plum juice.*teain drink"), "#queue"
    )
    offsets = [tab.get_row(label).locator(".name").bounding_box() for label in FAMILY_LABELS]
    assert [box["y"] for box in offsets] == sorted(box["y"] for box in offsets)
    assert offsets[0]["x"] < offsets[1]["x"] == offsets[3]["x"] < offsets[2]["x"]
    tab.get_row("oolong tea").click()
    for label in FAMILY_LABELS:
        expect(tab.page.locator("#label")).to_have_text(label)
        tab.press_keys("j")


def test_family_is_moved_and_undone_in_one_step(server, tab):
    tab.go_to_term("oolong tea")
    tab.expect_text("Proposed: 3 terms under it", "#relatives")
    tab.pick_parent("herbal infusion")
    tab.press_keys("w")
    tab.expect_text("Accept 4 terms", "#family")
    tab.page.get_by_role("checkbox", name=re.compile("^milk oolong")).uncheck()
    tab.page.get_by_role("button", name="Accept 2 terms").click()
    tab.expect_text("2 terms accepted", "#notice")
    path = ["drink", "herbal infusion"]
    assert get_decided_paths(server) == {"oolong tea": path, "tieguanyin": [*path, "oolong tea"]}
    tab.press_keys("u")
    tab.expect_text("0 of 8 decided")


def test_siblings_follow_term_to_its_selected_parent(server, tab):
    tab.go_to_term("pear juice")
    tab.pick_parent("soft drink")
    tab.press_keys("w")
    tab.expect_text("Beside it, under soft drinkplum juice", "#family")
    tab.press_keys("Enter")
    tab.expect_text("2 of 8 decided")
    path = ["drink", "soft drink"]
    assert get_decided_paths(server) == {"pear juice": path, "plum juice": path}


def test_queued_parent_comes_up_first_and_queue_then_resumes(server, tab):
    tab.press_keys("t")
    tab.go_to_term("pear juice")
    tab.pick_parent("rum")
    tab.expect_text("In the queue", ".option.main")
    tab.press_keys("Enter")
    expect(tab.page.locator("#label")).to_have_text("rum")
    tab.expect_text("Waiting for it: “pear juice”", "#relatives")
    expect(tab.get_row("pear juice")).to_contain_text("Waits for parent")
    tab.press_keys("f")
    tab.expect_text("until their parents in the queue are accepted: 1 decision", "#finish")
    tab.press_keys("Escape")
    tab.wait_until_idle()
    tab.press_keys("Enter")
    expect(tab.get_row("pear juice")).to_contain_text("Accepted")
    expect(tab.page.locator("#label")).to_have_text("plum juice")
    assert get_decided_paths(server)["pear juice"][-2:] == ["spirit", "rum"]


def test_bulk_accept_omits_terms_whose_parent_it_omits(server, open_tab):
    server.decide_term("milk oolong tea", "skip")
    tab = open_tab(server)
    tab.fill_dialog("b", "0")
    tab.expect_text("Accept 5 terms", "#bulk")
    tab.press_keys("Enter")
    tab.expect_text("5 of 8 decided")
    paths = get_decided_paths(server)
    assert "roasted milk oolong tea" not in paths and paths["tieguanyin"][-1] == "oolong tea"


def test_bulk_accept_can_be_repeated_after_another_tab_decides(server, tab):
    tab.fill_dialog("b", "0")
    tab.expect_text("Accept 7 terms", "#bulk")
    server.decide_term("rum", "reject")
    tab.press_keys("Enter")
    tab.expect_text("changed in another tab", "#bulk")
    tab.page.get_by_role("button", name="Accept 6 terms").click()
    tab.expect_text("7 of 8 decided")


@pytest.mark.parametrize(
    ("color_scheme", "width"), [("light", 1280), ("dark", 1280), ("dark", 390)]
)
def test_every_view_is_accessible(server, open_tab, color_scheme, width):
    server.decide_term("pear juice", "add", "D24")
    server.decide_term("plum juice", "reject")
    server.decide_term("tieguanyin", "add", "new:1")
    tab = open_tab(server, color_scheme=color_scheme, viewport={"width": width, "height": 720})
    tab.go_to_term("oolong tea")
    violations = find_violations(tab.page)
    # In a narrow window, the search has left the queue open, and the arrow key closes it.
    for key in ("t", "ArrowRight"):
        tab.press_keys(key)
        violations += find_violations(tab.page)
    for key, selector in [
        ("w", "#family label"),
        ("p", "#picker-list li"),
        ("e", "#editor"),
        ("b", "#bulk-outcome b"),
        ("?", "#help"),
        ("f", "#diff ins"),
    ]:
        tab.press_keys(key)
        expect(tab.page.locator(selector).first).to_be_visible()
        violations += find_violations(tab.page)
        tab.press_keys("Escape")
    assert violations == []
