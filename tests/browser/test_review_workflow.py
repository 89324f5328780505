"""End-to-end tests of the `review` command and its page in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import taxograft
from tests.support.servers import Server

HTML_PAYLOAD = '<img src=x onerror="document.title=1">'
TERMS_CSV = """label,definition
genmaicha,A Japanese green tea blended with toasted rice.
prosecco,A light sparkling wine from Italy.
flat white,Espresso with steamed milk and very little foam.
oolong tea,A tea made from partly oxidised leaves.
tieguanyin,An oolong tea from Fujian with an orchid scent.
soda,
"""


@pytest.fixture
def taxonomy_path(write_file, drinks_path):
    return write_file("drinks.csv", drinks_path.read_bytes())


@pytest.fixture
def terms_path(write_file):
    return write_file("terms.csv", TERMS_CSV)


@pytest.fixture
def server(taxonomy_path, terms_path):
    with Server("review", taxonomy_path, terms_path) as server:
        yield server


def test_keyboard_review_survives_server_crash(server, open_tab, taxonomy_path, terms_path):
    tab = open_tab(server)
    percentages = [int(text) for text in re.findall(r"(\d+)%", tab.queue.inner_text())]
    assert len(percentages) == 5 and percentages == sorted(percentages, reverse=True)

    tab.go_to_term("flat white")
    tab.expect_text(re.compile("espresso drink.*milk coffee.*flat white.*cappuccino"), "#tree")
    tab.expect_text("flat white. Espresso with steamed milk", "#spoken")
    tab.decide_term("flat white", "Enter", "Acceptedunder milk coffee")
    tab.decide_term("genmaicha", "r", "Rejected")
    tab.press_keys("u")
    expect(tab.get_row("genmaicha")).to_contain_text("%")
    tab.expect_text("genmaicha", "#label")
    tab.decide_term("genmaicha", "s", "Skipped")
    tab.decide_term("soda", "Enter", "Synonymsame as soft drink")

    tab.go_to_term("tieguanyin")
    tab.press_keys("g")
    tab.expect_text("oolong tea", "#label")
    tab.fill_dialog("p", "drink")
    tab.press_keys("ArrowRight", *["ArrowDown"] * 5, "Enter")
    tab.expect_text("“oolong tea” under tea", "#notice")
    tab.press_keys("Enter")
    expect(tab.get_row("tieguanyin")).to_contain_text("under oolong")
    expect(tab.get_row("oolong tea")).to_contain_text("Accepted")

    tab.press_keys("Home")
    tab.wait_until_idle()  # The term must be loaded before the server is killed.
    server.kill()
    tab.press_keys("r")
    tab.expect_text("Not saved", "#notice")
    tab.expect_text("does not answer", "#alarm")
    terms_path.write_text(TERMS_CSV.replace("very little", "a little"))
    server.start()
    assert "6 terms, 3 decided" in server.stderr_text
    tab = open_tab(server)
    expect(tab.get_row("genmaicha")).to_contain_text("Skipped")
    tab.expect_text("1 conflict", "#conflicts")
    tab.go_to_term("flat white")
    tab.expect_text("changed its definition", "#about")
    tab.decide_term("flat white", "Enter", "Accepted")
    tab.decide_term("tieguanyin", "1", "Acceptedunder oolong")

    tab.go_to_term("prosecco")
    tab.fill_dialog("y", "champagne")
    tab.press_keys("Enter")
    tab.expect_text("same as champagne", "#accept")
    tab.press_keys("Enter")
    expect(tab.get_row("prosecco")).to_contain_text("Synonym")

    tab.fill_dialog("n", "espresso martin", "A cocktail of vodka and espresso.")
    tab.press_keys("Enter")
    tab.expect_text("added to the queue", "#notice")
    tab.fill_dialog("e", "espresso martini")
    tab.press_keys("Enter")
    tab.expect_text("espresso martini", "#label")
    for name, key in [("cocktail", "Enter"), ("espresso drink", "Shift+Enter")]:
        tab.fill_dialog("p", name)
        tab.press_keys(key)
        tab.expect_text(name, "#notice")
    tab.decide_term("espresso martini", "Enter", "Accepted")

    tab.press_keys("f")
    tab.expect_text("4 new concepts, 1 synonym. Left for later: 1 undecided term.", "#finish")
    tab.expect_text("espresso martini,D44|D03", "#diff")
    with tab.page.expect_download() as download:
        tab.press_keys("Tab", "Tab", "Enter")
    tab.press_keys("Tab", "Tab", "Enter")
    tab.expect_text("Saved to drinks.csv", "#notice")
    expect(tab.get_row("oolong tea")).to_contain_text("In the file")
    assert download.value.path().read_bytes() == taxonomy_path.read_bytes()
    taxonomy = taxograft.load(taxonomy_path)
    path_labels = [taxonomy[id].label for id in taxonomy.path(*taxonomy.named("tieguanyin"))]
    assert path_labels == ["drink", "tea", "oolong tea", "tieguanyin"]
    assert taxonomy.named("prosecco") == ["D40"] and not taxonomy.named("genmaicha")


def test_filters_and_bulk_accept_work_with_two_tabs(server, open_tab):
    first_tab, second_tab = open_tab(server), open_tab(server)
    first_tab.page.get_by_label("Branch").select_option('["drink","tea"]')
    expect(first_tab.queue.get_by_role("option")).to_have_count(3)
    first_tab.page.get_by_label("Branch").select_option("")
    first_tab.page.get_by_label("Status").select_option("exists")
    expect(first_tab.queue.get_by_role("option")).to_have_text([re.compile("^soda")])
    first_tab.page.get_by_label("Status").select_option("")

    rows = server.http.get("/api/queue").json()["rows"]
    confidences = [row["confidence"] for row in rows if row["status"] == "confident"]
    term_count = len(confidences)
    expected_errors = round(term_count - sum(confidences), 2)
    first_tab.fill_dialog("b", "90")
    first_tab.expect_text(f"{term_count} terms {expected_errors} expected errors", "#bulk")
    first_tab.press_keys("Enter")
    second_tab.expect_text(f"{term_count} of 6 decided")
    first_tab.press_keys("u")
    second_tab.expect_text("0 of 6 decided")

    first_tab.page.get_by_role("searchbox").fill("soda")
    first_tab.expect_text("soda", "#label")
    first_tab.wait_until_idle()
    first_tab.press_keys("Enter", "Enter")
    first_tab.expect_text("Synonym", "#about")
    first_tab.press_keys("r")
    expect(first_tab.get_row("soda")).to_contain_text("Rejected")
    first_tab.page.get_by_role("searchbox").fill("")
    first_tab.press_keys("Enter")

    # The second tab receives no updates, as if it were suspended.
    second_tab.go_to_term("prosecco")
    second_tab.page.route("**/api/queue*", lambda route: route.abort())
    first_tab.decide_term("prosecco", "r", "Rejected")
    second_tab.press_keys("Enter")
    second_tab.expect_text("changed in another tab", "#notice")
    second_tab.page.unroute("**/api/queue*")
    expect(second_tab.get_row("prosecco")).to_contain_text("Rejected")


def test_html_is_escaped_and_unauthorized_requests_are_rejected(
    taxonomy_path, terms_path, open_tab
):
    taxonomy_text = taxonomy_path.read_text("utf-8")
    taxonomy_path.write_text(taxonomy_text.replace(",tea,", f",tea {HTML_PAYLOAD},"), "utf-8")
    terms_path.write_text(
        f"label,definition,{HTML_PAYLOAD}\n"
        f"white tea {HTML_PAYLOAD},A tea. {HTML_PAYLOAD},{HTML_PAYLOAD}\n"
    )
    with Server("review", taxonomy_path, terms_path, "--token", "s3cret") as server:
        client, auth_headers = server.http, {"Authorization": "Bearer s3cret"}
        reject_body = {"choices": [{"id": "new:1", "version": 0, "action": "reject"}]}
        for headers, expected_status in [
            ({}, 401),
            (auth_headers | {"Origin": "http://127.0.0.1:3333"}, 403),
            (auth_headers | {"Host": "elsewhere.example"}, 400),
            (auth_headers | {"X-Review": "another"}, 410),
        ]:
            assert client.get("/api/queue", headers=headers).status_code == expected_status
            assert (
                client.post("/api/decide", json=reject_body, headers=headers).status_code
                == expected_status
            )
        form_headers = auth_headers | {"Content-Type": "text/plain"}
        assert client.post("/api/decide", json=reject_body, headers=form_headers).is_client_error
        assert client.get("/page/%2e%2e/routes.py").status_code == 404
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]

        tab = open_tab(server)
        tab.expect_text("0 of 1 decided")
        for selector in ("#label", "#choices", "#tree", "#queue"):
            tab.expect_text(HTML_PAYLOAD, selector)
        for key, selector in [("Enter", "#notice"), ("p", "#picker"), ("f", "#diff")]:
            tab.press_keys("Escape", key)
            tab.expect_text("<img src=x", selector)
        expect(tab.page.locator("img[src=x]")).to_have_count(0)


def test_imported_candidate_has_badge(write_file, open_tab):
    write_file("part.obo", "[Term]\nid: P:01\nname: green tea\n")
    path = write_file("d.obo", "import: part.obo\n\n[Term]\nid: D:01\nname: coffee\n")
    terms_path = write_file("terms.txt", "green tea\n")
    with Server("review", path, terms_path, "--method", "nearest-concept") as server:
        badge = open_tab(server).page.locator(".option.main .badge", has_text="Imported")
        expect(badge).to_have_attribute("title", re.compile(r"part\.obo"))
