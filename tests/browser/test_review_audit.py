"""`review --audit` in Chromium, against the real command."""

import pytest
from playwright.sync_api import expect

import taxograft
from tests.support.accessibility import find_violations
from tests.support.servers import Server


@pytest.fixture(scope="module")
def taxonomy_path(tmp_path_factory, drinks_path):
    text = drinks_path.read_text("utf-8")
    text = text.replace("black tea,D13", "black tea,D36")
    text = text.replace("orange juice,D24", "orange juice,D14")
    path = tmp_path_factory.mktemp("audit") / "drinks.csv"
    path.write_text(text, "utf-8")
    return path


@pytest.fixture(scope="module")
def server(taxonomy_path):
    with Server("review", taxonomy_path, "--audit") as server:
        yield server


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_finding_is_accessible(server, open_tab, color_scheme):
    assert find_violations(open_tab(server, color_scheme=color_scheme).page) == []


def test_move_is_saved_and_dismissal_survives_restart(server, open_tab, taxonomy_path):
    tab = open_tab(server)
    tab.expect_text("Audit of drinks.csv", "#title")
    tab.go_to_term("black tea")
    tab.expect_text("has it under drink › alcoholic drink › wine", "#about")
    tab.expect_text("takes along 2 concepts", "#about")
    tab.expect_text("Move under tea", "#accept")
    tab.press_keys("Enter")
    expect(tab.get_row("black tea")).to_contain_text("Movedto tea, from wine")
    tab.decide_term("orange juice", "r", "Dismissed")

    server.kill()
    server.start()
    tab = open_tab(server)
    expect(tab.get_row("orange juice")).to_contain_text("Dismissed")
    tab.press_keys("f")
    tab.expect_text("1 move.", "#finish-summary")
    tab.expect_text("+D17,black tea,D13", "#diff")
    tab.page.click("#save")
    expect(tab.get_row("black tea")).to_contain_text("In the file")
    taxonomy = taxograft.load(taxonomy_path)
    assert (taxonomy["D17"].parents, taxonomy["D25"].parents) == (("D13",), ("D14",))


@pytest.mark.parametrize("arguments", [[], ["terms.csv", "--audit"]])
def test_review_needs_either_terms_or_audit(run_command, drinks_path, arguments):
    result = run_command("review", drinks_path, *arguments)
    assert result.returncode != 0 and "either a file of terms, or --audit" in result.stderr
