"""The Finish dialog and the same-name conflict in Chromium, against the real command."""

import pytest
from playwright.sync_api import expect

from tests.support.review_driver import append_text, replace_text
from tests.support.servers import Server

TAXONOMY_CSV = "id,label,parents,definition\nT01,tool,,\nT02,saw,T01,\nT03,hammer,T01,\n"
TIMEOUT_MS = 20_000


@pytest.fixture
def taxonomy_path(write_file):
    return write_file("tools.csv", TAXONOMY_CSV)


@pytest.fixture
def page(open_tab, taxonomy_path, write_file):
    """A review in which "fretsaw" is accepted under "saw"."""
    terms_path = write_file("terms.csv", "label,definition\nfretsaw,A saw for curves.\n")
    with Server("review", taxonomy_path, terms_path) as server:
        server.decide_term("fretsaw", "add", "T02")
        yield open_tab(server).page


def wait_for_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=TIMEOUT_MS)


def open_finish_dialog(page, expected_text):
    page.keyboard.press("f")
    wait_for_text(page, "#finish-summary", expected_text)


def test_download_matches_diff_and_reverted_term_can_be_restored(page, taxonomy_path):
    open_finish_dialog(page, "1 new concept.")
    page.select_option("#download-kind", "diff")
    append_text(taxonomy_path, "T04,plane,T01,\n")
    page.click("#download")
    wait_for_text(page, "#finish .error-message", "Look at the new diff")
    wait_for_text(page, "#diff", "+T05,fretsaw")
    page.click("#save")
    wait_for_text(page, "#notice", "Saved to tools.csv")

    open_finish_dialog(page, "the last save: 1 new concept.")
    wait_for_text(page, "#diff", "+T05,fretsaw")
    expect(page.locator("#save")).to_be_disabled()
    with page.expect_download() as download:
        page.click("#download")
    assert "+T05,fretsaw" in download.value.path().read_text("utf-8")

    page.keyboard.press("Escape")
    saved_text = taxonomy_path.read_text("utf-8")
    replace_text(taxonomy_path, "T05,fretsaw,T02,A saw for curves.\n", "")
    open_finish_dialog(page, "not found in the file: 1 term.")
    page.get_by_role("button", name="Add again").click()
    page.click("#save")
    expect(page.locator("#finish")).to_be_hidden(timeout=TIMEOUT_MS)
    assert taxonomy_path.read_text("utf-8") == saved_text


def test_enter_resolves_same_name_conflict_without_duplicate(page, taxonomy_path):
    append_text(taxonomy_path, "T04,fretsaw,T03,\n")
    page.reload()
    wait_for_text(page, "#accept", "as the same as fretsaw")
    page.keyboard.press("Enter")
    wait_for_text(page, "#notice", "accepted as the same as fretsaw")
    # The existing concept has no definition, so it gains the term's, and no concept is added.
    open_finish_dialog(page, "1 further detail.")
    expect(page.locator("#finish-summary")).to_have_text("1 further detail.")


def test_owner_of_id_range_is_chosen_in_dialog(page, write_file):
    ranges = {"Ann": "[>= 50, < 60]", "Ben": "[>= 70, < 80]"}
    frame = 'Datatype: idrange:{0}\n Annotations: allocatedto: "{0}"\n xsd:integer{1}\n'
    write_file("tools-idranges.owl", "".join(frame.format(*pair) for pair in ranges.items()))
    open_finish_dialog(page, "Choose whose range to use.")
    expect(page.locator("#finish")).not_to_contain_text("--id-owner")
    page.get_by_label("Owner of the id range").select_option("Ben")
    page.get_by_role("button", name="Use this range").click()
    wait_for_text(page, "#diff", "+T70,fretsaw")


def test_download_urls_are_revoked(page):
    page.evaluate(
        """() => {
          const { createObjectURL, revokeObjectURL } = URL;
          window.liveUrls = new Set();
          URL.createObjectURL = (blob) => [...liveUrls.add(createObjectURL(blob))].at(-1);
          URL.revokeObjectURL = (url) => liveUrls.delete(url) && revokeObjectURL(url);
        }"""
    )
    open_finish_dialog(page, "1 new concept.")
    for _ in range(2):
        with page.expect_download():
            page.click("#download")
    assert page.evaluate("liveUrls.size") == 1
    page.keyboard.press("Escape")
    expect(page.locator("#queue")).to_be_focused()
    assert page.evaluate("liveUrls.size") == 0


def test_banner_about_unreadable_file_clears_after_repair(page, taxonomy_path):
    taxonomy_path.write_text("just, some\nwords, here, and, there\n")
    page.reload()
    wait_for_text(page, "#alarm", "as they were last read")
    expect(page.locator("#alarm")).not_to_contain_text(" --")
    taxonomy_path.write_text(TAXONOMY_CSV)
    expect(page.locator("#alarm")).to_be_hidden()
