"""The review page on a wide and deep ontology: the picker, the filters, the editor and layouts."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.servers import Server

ISOLATED_COUNT = 600
CHAIN_LABELS = [f"precision instrument of the level {depth} workshop" for depth in range(14)]
LONG_DEFINITION = "A tool for fine work that is held in one hand and guided with the other. " * 8
TERMS_CSV = f"""label,definition,references
fretsaw,A saw for curves. {LONG_DEFINITION},PMID:1
bow saw,A saw in a frame. {LONG_DEFINITION},PMID:2
mallet,A soft hammer. {LONG_DEFINITION},
sledge,A heavy hammer. {LONG_DEFINITION},
saw,,
"""
PHONE_VIEWPORT = {"width": 390, "height": 720}


def build_ontology():
    concepts = [(1, "workshop tool", None), (2, "saw", 1), (3, "hammer", 1)]
    concepts += [(100 + i, label, 99 + i if i else 1) for i, label in enumerate(CHAIN_LABELS)]
    concepts += [(1000 + index, f"article {index:03}", None) for index in range(ISOLATED_COUNT)]
    stanzas = (
        f"[Term]\nid: WS:{number:07}\nname: {label}\n"
        + (f"is_a: WS:{parent:07}\n" if parent else "alt_id: WS:0000009\n" * (number == 1))
        for number, label, parent in concepts
    )
    return "\n".join(stanzas)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    (taxonomy_path := directory / "ws.obo").write_text(build_ontology())
    (terms_path := directory / "terms.csv").write_text(TERMS_CSV)
    with Server("review", taxonomy_path, terms_path, "--method", "nearest-concept") as server:
        yield server


def get_active_concept(tab):
    return tab.page.locator("#picker-list [aria-selected=true] .name")


def test_every_root_is_reachable_by_browsing(tab):
    tab.fill_dialog("p", "workshop tool")
    tab.press_keys("ArrowRight", "ArrowLeft")
    # The only branch is listed before the isolated concepts, although its label sorts last.
    expect(tab.page.locator("#picker-list .name").first).to_contain_text("workshop tool")
    tab.page.get_by_role("button", name="Next").click()
    expect(get_active_concept(tab)).to_contain_text("article 499")
    tab.expect_text("501–601 of 601", "#picker-note")
    tab.expect_text(re.compile(r"article 599.*\(top level\)"), "#picker-list")
    tab.press_keys("ArrowUp")
    expect(get_active_concept(tab)).to_contain_text("article 498")
    tab.press_keys("ArrowDown", "ArrowDown")
    expect(get_active_concept(tab)).to_contain_text("article 500")


def test_picker_finds_concept_by_any_form_of_its_id(tab):
    for text in [
        "WS_0000003",
        "0000003",
        "ws:0000003",
        "http://purl.obolibrary.org/obo/WS_0000003",
    ]:
        tab.fill_dialog("p", text)
        expect(tab.page.locator("#picker-list .name")).to_have_text([re.compile("^hammer")])
        tab.press_keys("Escape")


def test_term_is_not_offered_as_its_own_parent(server, open_tab):
    server.decide_term("sledge", "add", server.decide_term("mallet", "add", "WS:0000003"))
    tab = open_tab(server)
    tab.go_to_term("mallet")
    expect(tab.page.locator("#choices .name", has_text=re.compile("mallet|sledge"))).to_have_count(
        0
    )
    for label in ("mallet", "sledge"):
        tab.fill_dialog("p", label)
        tab.expect_text("No concept has such a name", "#picker-note")
        tab.press_keys("Escape")
    tab.get_row("saw").click()
    expect(tab.page.locator("#choices .name", has_text="WS:0000002")).to_have_text(
        [re.compile("^Same as")]
    )


def test_deep_parent_leaves_width_for_labels(server, open_tab):
    tab = open_tab(server, viewport={"width": 1024, "height": 700})
    tab.pick_parent(CHAIN_LABELS[-1])
    tab.expect_text(CHAIN_LABELS[0], "#tree")
    tree_box, term_box = (tab.page.locator(s).bounding_box() for s in ("#tree", "#tree .term"))
    assert term_box["x"] - tree_box["x"] < tree_box["width"] / 3


def test_phone_shows_next_term_and_usable_picker(server, open_tab):
    tab = open_tab(server, viewport=PHONE_VIEWPORT)
    page = tab.page
    page.get_by_role("button", name="Queue", exact=True).click()
    tab.get_row("mallet").click()
    tab.expect_text("mallet", "#label")
    tab.pick_parent(CHAIN_LABELS[-1])
    page.get_by_role("button", name="Other parent").click()
    expect(get_active_concept(tab)).to_contain_text(CHAIN_LABELS[-1])
    assert page.locator("#picker-list").bounding_box()["height"] > PHONE_VIEWPORT["height"] / 3
    expect(page.locator("#picker-choose")).to_be_in_viewport(ratio=1)
    tab.press_keys("Escape")
    tab.wait_until_idle()
    page.locator("[data-command=accept]").click()
    expect(page.locator("#label")).not_to_have_text("mallet")
    for locator in (page.locator("#label"), page.locator("#option-1 ~ .name")):
        expect(locator).to_be_in_viewport(ratio=1)
        assert locator.bounding_box()["y"] < page.locator("footer").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]


@pytest.mark.parametrize(("action", "status"), [("skip", "skipped"), ("reject", "rejected")])
def test_decision_goes_to_next_term_of_status_filter(server, open_tab, action, status):
    for label in ("fretsaw", "bow saw", "mallet", "sledge"):
        server.decide_term(label, action)
    tab = open_tab(server)
    tab.page.get_by_label("Status").select_option(status)
    expect(tab.queue.get_by_role("option")).to_have_count(4)
    labels = tab.queue.locator(".name").all_text_contents()
    for key, expected_index in [("s", 1), ("Enter", 2), ("s", 3), ("s", 0)]:
        tab.wait_until_idle()
        tab.press_keys(key)
        expect(tab.page.locator("#label")).to_have_text(labels[expected_index])


@pytest.mark.parametrize("method", ["pointer", "keyboard"])
def test_command_key_works_after_choosing_branch(tab, method):
    menu = tab.page.get_by_label("Branch")
    menu.focus()
    if method == "pointer":
        menu.select_option(index=1)
    else:
        tab.press_keys("ArrowDown")
    branch = menu.input_value()
    tab.press_keys("f")
    expect(tab.page.locator("#finish")).to_be_visible()
    assert menu.input_value() == branch != ""


def test_typing_ahead_in_menu_decides_nothing(server, open_tab):
    server.decide_term("mallet", "reject")
    tab = open_tab(server)
    tab.page.get_by_label("Status").focus()
    tab.press_keys(*"reje")
    expect(tab.page.get_by_label("Status")).to_have_value("rejected")
    tab.expect_text("1 of 5 decided")
    expect(tab.page.get_by_role("dialog")).to_be_hidden()


def test_id_in_use_is_refused_in_editor(tab):
    tab.fill_dialog("n", "awl", "", "", "WS:0000050")
    tab.press_keys("Enter")
    tab.expect_text("added to the queue", "#notice")
    tab.fill_dialog("n", "rasp")
    for id, expected_message in [
        ("WS:0000003", "clashes with that of “hammer”"),
        ("WS:0000009", "retired or alternative id"),
        ("WS:0000050", "clashes with that of the term “awl”"),
        ("rasp 1", "not a valid id"),
    ]:
        tab.page.locator("[name=termId]").fill(id)
        expect(tab.page.locator("#editor .error-message")).to_be_empty()
        tab.press_keys("Enter")
        tab.expect_text(expected_message, "#editor .error-message")


def test_edit_is_saved_after_another_tab_decides_or_edits(server, tab):
    tab.go_to_term("mallet")
    tab.fill_dialog("e", "wooden mallet")
    id = server.decide_term("mallet", "add", "WS:0000003")
    tab.press_keys("Enter")
    expect(tab.get_row("wooden mallet")).to_contain_text("Accepted")

    tab.wait_until_idle()
    tab.fill_dialog("e", "beech mallet")
    version = server.http.get("/api/term", params={"id": id}).json()["version"]
    edit = {"id": id, "version": version, "term": {"label": "maul"}}
    server.http.post("/api/edit", json=edit).raise_for_status()
    tab.press_keys("Enter")
    tab.expect_text("Another tab has edited this term, to “maul”", "#editor")
    tab.press_keys("Enter")
    expect(tab.get_row("beech mallet")).to_contain_text("Accepted")


def test_finish_says_what_kgcl_leaves_out(server, open_tab):
    for label in ("fretsaw", "bow saw", "mallet"):
        server.decide_term(label, "add", "WS:0000001")
    tab = open_tab(server)
    tab.press_keys("f")
    tab.expect_text("3 new concepts", "#finish-summary")
    tab.page.select_option("#download-kind", "kgcl.kgcl")
    tab.expect_text("references or contributor of “fretsaw”, “bow saw”, so", "#download-notes")
    tab.page.select_option("#download-kind", "table.csv")
    expect(tab.page.locator("#download-notes")).to_be_empty()


def test_notices_clear_once_outdated(tab):
    tab.wait_until_idle()
    tab.page.route("**/api/*", lambda route: route.abort())
    tab.press_keys("r")
    tab.expect_text("does not answer", "#notice")
    tab.page.unroute("**/api/*")
    expect(tab.page.locator("#alarm")).to_be_hidden()
    expect(tab.page.locator("#notice")).to_have_text(re.compile("^Not saved: “[^”]*”.$"))
    tab.press_keys("j")
    expect(tab.page.locator("#notice")).to_be_empty()
