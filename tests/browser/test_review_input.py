"""The review page sends only decisions that the curator made on what was on screen."""

import shutil

import pytest

from tests.support.page_driver import PAUSE_MS, PageDriver
from tests.support.page_fuzzer import InputFuzzer, matches_input
from tests.support.servers import Server

TERMS_CSV = """label,definition
gyokuro,A Japanese green tea grown in the shade.
hojicha,A Japanese green tea roasted over charcoal.
Darjeeling,A light black tea from West Bengal.
cava,A sparkling wine from Catalonia.
Malbec,A dark red wine from Argentina.
rum,A spirit distilled from molasses.
negroni,A cocktail of gin and vermouth with a bitter liqueur.
pear juice,The juice of pressed pears.
beet juice,A vegetable juice of raw beets.
macchiato,Espresso with a spot of steamed milk.
"""
TEA_BRANCH = '["drink","tea"]'
TEA_TERMS = {"gyokuro", "hojicha", "Darjeeling"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, drinks_path):
    directory = tmp_path_factory.mktemp("review")
    (directory / "terms.csv").write_text(TERMS_CSV)
    with Server("review", shutil.copy(drinks_path, directory), directory / "terms.csv") as server:
        yield server


@pytest.fixture(scope="module")
def shared_driver(browser, server):
    return PageDriver(browser.new_page(), server)


@pytest.fixture
def driver(shared_driver, server):
    """A reloaded page. Its steps are undone on teardown, so that tests can share `server`."""
    errors = []
    shared_driver.page.on("pageerror", lambda error: errors.append(error))
    shared_driver.load_page()
    yield shared_driver
    shared_driver.page.unroute_all(behavior="wait")
    server.undo_all_steps()
    assert not errors


def open_dialog(driver, key, text):
    driver.press_keys(key)
    driver.page.keyboard.insert_text(text)
    driver.wait_until_idle()


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_text_typed_during_undo_goes_to_dialog(driver, is_reloaded):
    label = driver.get_label()
    driver.press_keys("s")
    driver.wait_until_idle()
    if is_reloaded:  # The page then cannot determine which term the undo restores.
        driver.load_page()
    decisions = driver.get_decisions()
    driver.hold_responses("undo")
    driver.press_keys("u", "p", *"carrot")
    driver.wait_for_held_response("undo")
    driver.release_responses()
    driver.expect_text("#picker-title", label)
    driver.wait_until_idle()
    text = driver.page.locator("#picker-text").input_value()
    driver.press_keys("Escape")
    driver.wait_until_idle()
    assert driver.get_decisions() == decisions
    assert text == "carrot"


@pytest.mark.parametrize(
    ("key", "selector", "expected_value"),
    [
        ("y", "#picker-text", "12"),
        ("e", "[name=label]", "{label}12"),
        ("n", "[name=label]", "12"),
        ("b", "[name=minConfidence]", "12"),
        ("/", "#search", "12"),
    ],
)
def test_text_typed_during_save_goes_to_focused_field(driver, key, selector, expected_value):
    label = driver.get_label()
    driver.hold_responses("decide")
    driver.press_keys("r", "u", key, *"12")
    driver.wait_for_held_response("decide")
    driver.release_responses()
    driver.wait_until_idle()
    value = driver.page.locator(selector).input_value()
    driver.press_keys("Escape")
    driver.wait_until_idle()
    assert driver.get_decisions() == [(label, "reject")]
    assert value == expected_value.format(label=label)


def test_typing_after_dialog_closes_is_ignored(driver):
    open_dialog(driver, "e", " leaf")
    driver.hold_responses("edit")
    driver.press_keys("Enter", *"te")
    driver.wait_for_held_response("edit")
    driver.release_responses()
    driver.wait_until_stable()
    for key in "ars up":
        driver.advance_clock(200)
        driver.press_keys(key)
    driver.wait_until_idle()
    assert [post["url"] for post in driver.page.evaluate("probe.posts")] == ["api/edit"]
    label = driver.get_label()
    driver.press_keys("r")
    driver.wait_until_stable()
    assert driver.get_decisions() == [(label, "reject")]


@pytest.mark.parametrize(("command", "action"), [("accept", "add"), ("reject",) * 2, ("skip",) * 2])
def test_double_click_decides_one_term(driver, command, action):
    label, position = driver.get_label(), driver.get_center(f"[data-command={command}]")
    driver.click_at(position)
    driver.wait_until_stable()
    driver.click_at(position)  # A second tap on a touch screen can have a click count of 1.
    driver.wait_until_idle()
    driver.click_at(position, click_count=2)
    driver.wait_until_idle()
    assert driver.get_decisions() == [(label, action)]
    next_label = driver.get_label()
    driver.click_at(position)
    driver.wait_until_stable()
    assert driver.get_decisions() == [(label, action), (next_label, action)]


def test_double_click_on_candidate_selects_without_accepting(driver):
    driver.page.locator("#choices .option .name").nth(1).dblclick()
    assert driver.page.locator("#option-1").is_checked()
    open_dialog(driver, "p", "stout")
    driver.page.locator("#picker-list .name").first.dblclick()
    driver.wait_until_idle()
    driver.expect_text("#accept", "under stout")
    assert driver.get_decisions() == []


@pytest.mark.parametrize("method", ["Enter", "click"])
@pytest.mark.parametrize(
    ("key", "text", "button"),
    [
        ("b", "0", "#bulk-accept"),
        ("p", "stout", "#picker-choose"),
        ("e", " leaf", "#editor .primary"),
        ("n", "mead", "#editor .primary"),
    ],
)
def test_double_submit_of_dialog_decides_no_other_term(driver, key, text, button, method):
    driver.select_term("rum")
    driver.press_keys("s")  # Bulk accept excludes a skipped term.
    driver.wait_until_idle()
    driver.select_term("rum")
    open_dialog(driver, key, text)
    # The worst case: the dialog's button covers Reject.
    positions = driver.get_center(button), driver.get_center("[data-command=reject]")
    for click_count, position in enumerate(positions, start=1):
        if method == "click":
            driver.click_at(position, click_count)
        else:
            driver.press_keys("Enter")
        driver.wait_until_stable()
        driver.advance_clock(150)
    assert driver.page.locator("dialog[open]").count() == 0
    assert len(driver.get_choice_lists()) == (2 if key == "b" else 1)


def test_double_enter_on_bulk_accept_button_only_opens_dialog(driver):
    driver.page.locator("[data-command=bulkAccept]").focus()
    driver.press_keys("Enter")
    driver.wait_until_stable()
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert driver.page.locator("#bulk").is_visible() and driver.get_decisions() == []


def test_double_enter_does_not_bulk_accept_before_count_is_shown(driver):
    label = driver.get_label()
    driver.hold_responses("decide")
    driver.press_keys("r", "b", "Enter")
    driver.wait_for_held_response("decide")
    driver.release_responses()
    driver.wait_until_stable()
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert driver.page.locator("#bulk-accept").is_enabled()
    assert driver.get_decisions() == [(label, "reject")]


def test_typing_is_ignored_when_dialog_cannot_open(driver):
    driver.press_keys("r")
    driver.wait_until_idle()
    driver.press_keys("/", *"zzz", "Enter")
    driver.wait_until_idle()
    driver.press_keys("p", *"ur")
    driver.wait_until_stable()
    assert [post["url"] for post in driver.page.evaluate("probe.posts")] == ["api/decide"]


@pytest.mark.parametrize("selector", ["#queue", "[data-command=accept]"])
def test_held_key_decides_one_term(driver, selector):
    label = driver.get_label()
    driver.page.locator(selector).focus()
    for _ in range(3):
        driver.hold_key("Enter")
        driver.wait_until_idle()
    driver.page.keyboard.up("Enter")
    assert driver.get_decisions() == [(label, "add")]


def test_key_is_ignored_before_next_term_renders(driver):
    label = driver.get_label()
    with driver.hold_frames():
        driver.press_keys("r", "r", "Enter", "2")
        driver.wait_for_responses()
    driver.wait_until_idle()
    driver.hold_responses("term")
    driver.press_keys("End", "Enter")
    driver.wait_for_held_response("term")
    driver.release_responses()
    driver.wait_until_idle()
    assert driver.get_decisions() == [(label, "reject")]


def test_rapid_decisions_drop_no_key(driver):
    expected_decisions = []
    for key, action in [("Enter", "add"), ("r", "reject"), ("2", "add"), ("s", "skip")] * 2:
        label = driver.get_label()
        expected_decisions.append((label, action))
        driver.press_keys(key)
        driver.wait_until(f"document.querySelector('#label').textContent !== {label!r}")
    driver.wait_until_stable()
    assert driver.get_decisions() == expected_decisions


@pytest.mark.parametrize(
    ("keys", "parent"),
    [
        (["ArrowDown"] * 5, "tea"),
        (["ArrowLeft"], "drink"),
        ([*"bex", "Backspace", "r", "ArrowLeft", "e"], "beer"),
        ([*"tea", "ArrowRight"], "black tea"),
    ],
)
def test_picker_buffers_keys_until_concepts_load(driver, keys, parent):
    driver.hold_responses("concepts")
    driver.press_keys("p", *"drink", "ArrowRight", *keys, "Enter", *"ar")
    driver.wait_for_held_response("text=drink")
    driver.release_responses()
    driver.wait_until_idle()
    driver.expect_text("#notice", f"“{driver.get_label()}” under {parent}.")
    assert driver.get_decisions() == []


def test_undone_term_can_be_decided_before_undo_response(driver):
    label = driver.get_label()
    driver.press_keys("r")
    driver.wait_until_idle()
    driver.hold_responses("undo")
    driver.press_keys("u")
    driver.expect_text("#label", label)
    driver.press_keys("s")
    driver.release_responses()
    driver.expect_text("#notice", f"“{label}” skipped")
    assert driver.get_decisions() == [(label, "reject"), (label, "skip")]


def test_change_in_another_tab_starts_cooldown_and_keeps_term(driver):
    driver.page.get_by_label("Status").select_option("undecided")
    driver.select_term("cava")
    driver.server.decide_term("cava", "reject")
    driver.expect_text("#about .heading", "Rejected")
    driver.press_keys("Enter")
    driver.wait_until_idle()
    assert driver.get_decisions() == []
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert driver.get_decisions() == [("cava", "add")]


def test_reordered_candidates_start_cooldown_only_for_their_keys(driver):
    def swap_candidates(route):
        term = route.fetch().json()
        term["options"][1:3] = reversed(term["options"][1:3])
        route.fulfill(json=term)

    second_label = driver.get_queue_labels()[1]
    driver.hold_responses("term")
    driver.page.route("**/api/term?*", swap_candidates)
    driver.press_keys("j")
    driver.expect_text("#label", second_label)
    driver.wait_for_held_response("term")
    driver.advance_clock(PAUSE_MS)
    driver.release_responses()
    driver.wait_until_stable()
    driver.press_keys("2")
    driver.expect_text("#notice", "has just changed")
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert driver.get_decisions() == [(second_label, "add")]


def test_failed_save_keeps_term_of_open_dialog(driver):
    first_label, second_label = driver.get_queue_labels()[:2]
    driver.page.route("**/api/decide", lambda route: route.fulfill(status=500, json={}))
    driver.hold_responses("decide")
    driver.press_keys("r")
    driver.expect_text("#label", second_label)
    driver.press_keys("p", *"stout")
    driver.wait_for_held_response("decide")
    driver.release_responses()
    driver.wait_until_idle()
    driver.press_keys("Enter")
    driver.wait_until_idle()
    driver.expect_text("#accept", "under stout")
    driver.expect_text("#notice", f"Not saved: “{first_label}”")
    assert driver.get_label() == second_label


@pytest.mark.parametrize("label", ["gyokuro", "rum"])
def test_undo_keeps_filters_and_bulk_accept_scope(driver, label):
    driver.select_term(label)
    driver.press_keys("r")
    driver.wait_until_idle()
    driver.page.get_by_label("Branch").select_option(TEA_BRANCH)
    driver.page.get_by_label("Status").select_option("undecided")
    driver.page.locator("#queue").focus()
    driver.press_keys("u")
    driver.wait_until_idle()
    assert driver.get_label() == label and set(driver.get_queue_labels()) == TEA_TERMS
    assert driver.page.locator("#outside-filters").is_visible() == (label not in TEA_TERMS)
    open_dialog(driver, "b", "0")
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert set(driver.get_decisions()[1:]) == {(term, "add") for term in TEA_TERMS}


def test_adding_term_keeps_filters(driver):
    driver.page.get_by_label("Branch").select_option(TEA_BRANCH)
    driver.page.locator("#queue").focus()
    open_dialog(driver, "n", "dry gin")
    driver.press_keys("Enter")
    driver.wait_until_idle()
    assert driver.get_label() == "dry gin" and set(driver.get_queue_labels()) == TEA_TERMS
    driver.press_keys("j")
    driver.wait_until_stable()
    assert driver.get_label() in TEA_TERMS


@pytest.mark.parametrize("filter_name", ["none", "search", "branch"])
def test_edit_keeps_current_term_and_selected_parents(driver, filter_name):
    if filter_name == "search":
        driver.page.get_by_role("searchbox").fill("Japanese")
    elif filter_name == "branch":
        driver.page.get_by_label("Branch").select_option(TEA_BRANCH)
    driver.select_term("hojicha")
    for parent, key in [("stout", "Enter"), ("cola", "Shift+Enter")]:
        open_dialog(driver, "p", parent)
        driver.press_keys(key)
        driver.wait_until_idle()
    driver.press_keys("e")
    driver.page.locator("[name=label]").fill("grappa")
    driver.page.locator("[name=definition]").fill("A spirit distilled from grape skins.")
    driver.press_keys("Enter")
    driver.wait_until_idle()
    assert driver.get_label() == "grappa"
    driver.press_keys("Enter")
    driver.wait_until_stable()
    assert driver.get_decisions() == [("grappa", "add")]
    assert driver.get_choice_lists()[0][0]["parents"] == ["D35", "D30"]


@pytest.mark.parametrize("seed", range(3))
def test_random_input_sends_only_decisions_made_on_screen(driver, seed):
    fuzzer = InputFuzzer(driver, seed)
    for _ in range(40):
        fuzzer.send_gesture()
    driver.page.evaluate("probe.releaseFrames()")
    driver.release_responses()
    driver.wait_until_idle()
    choice_lists = driver.get_choice_lists()
    inputs = iter(driver.page.evaluate("probe.inputs"))
    # Requests are sent in order, so each must match a later input than the one before it.
    for choices in choice_lists:
        assert any(matches_input(choices, event) for event in inputs), (choices, fuzzer.history)

    # Whatever state the sequence has reached, a deliberate key still decides the current term.
    driver.press_keys("Escape")
    driver.wait_until_idle()
    driver.page.get_by_label("Status").select_option("")
    driver.page.locator("#queue").focus()
    driver.wait_until_idle()
    label = driver.get_label()
    driver.press_keys("r")
    driver.wait_until_stable()
    assert len(driver.get_choice_lists()) == len(choice_lists) + 1 > 2
    assert driver.get_decisions()[-1] == (label, "reject")
