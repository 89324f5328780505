"""The review page's main flow in Firefox, against the real command."""

import shutil
from pathlib import Path

import pytest
from marionette_driver.keys import Keys

from tests.support.firefox_driver import launch_firefox
from tests.support.requirements import require_path
from tests.support.servers import Server

TAXONOMY_CSV = """id,label,parents,definition
T01,tool,,
T02,saw,T01,A tool with a toothed blade.
T03,hammer,T01,A tool for striking.
T04,hand saw,T02,A saw that is held in one hand.
T05,claw hammer,T03,A hammer that also pulls nails.
"""
TERMS_CSV = """label,definition
coping saw,A saw with a thin blade for curves.
sledge hammer,A large hammer with a long handle.
"""
QUEUE_ROW = "#queue :is([role=option], [role=treeitem])"


@pytest.fixture
def firefox(tmp_path_factory):
    executable = Path(shutil.which("firefox-esr") or "/usr/bin/firefox-esr")
    require_path(executable, "needs firefox-esr on PATH")
    with launch_firefox(executable, tmp_path_factory.mktemp("firefox")) as driver:
        yield driver


def test_review_is_saved_to_taxonomy_file(firefox, write_file):
    taxonomy_path = write_file("tools.csv", TAXONOMY_CSV)
    with Server("review", taxonomy_path, write_file("terms.csv", TERMS_CSV)) as server:
        firefox.client.navigate(server.url)
        firefox.wait_for_element("#saving", "Saved")
        firefox.wait_for_element(QUEUE_ROW, "coping saw").click()
        firefox.wait_for_element("#label", "coping saw")
        firefox.press_when_idle(Keys.ENTER)
        firefox.wait_for_element(QUEUE_ROW, "coping saw", "Accepted")

        firefox.wait_for_element("#label", "sledge hammer")
        firefox.press_when_idle("r")
        firefox.wait_for_element(QUEUE_ROW, "sledge hammer", "Rejected")
        firefox.press_when_idle("u")
        firefox.wait_for_element(QUEUE_ROW, "sledge hammer", "%")

        firefox.press_when_idle("p")
        firefox.wait_for_element("dialog[open] [role=combobox]")
        firefox.press_keys("claw")
        firefox.wait_for_element("dialog[open] [aria-selected=true]", "claw hammer")
        firefox.press_keys(Keys.ENTER)
        firefox.wait_for_element("#notice", "claw hammer")
        firefox.press_when_idle(Keys.ENTER)
        firefox.wait_for_element(QUEUE_ROW, "sledge hammer", "Accepted")

        firefox.press_when_idle("f")
        firefox.wait_for_element("dialog[open]", "2 new concepts")
        assert taxonomy_path.read_text("utf-8") == TAXONOMY_CSV
        firefox.wait_for_element("dialog[open] button:enabled", "Save").click()
        firefox.wait_for_element("#notice", "Saved to tools.csv")

    assert taxonomy_path.read_text("utf-8") == (
        TAXONOMY_CSV
        + "T06,coping saw,T02,A saw with a thin blade for curves.\n"
        + "T07,sledge hammer,T05,A large hammer with a long handle.\n"
    )
