"""The evaluation report and the audit page in Chromium, with long labels that contain markup."""

from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from taxograft import Candidate, Finding, Query, Taxonomy, Term, evaluate, save_findings
from tests.support.accessibility import find_violations

LONG_WORD = "hydroxy" * 20
MARKUP = '"></title><img src=x onerror="document.title=1">&amp;'
# U+202E reverses the direction of the text after it.
LABEL = f"{MARKUP} {LONG_WORD}\u202e"
FILE_NAME = f"<img src=x>{LONG_WORD}.csv"


def build_long_id(id):
    return f"https://example.org/{MARKUP}{LONG_WORD}{id}"


def save_evaluation_report(path, taxonomy, encoder, method):
    taxonomy = Taxonomy(
        replace(
            concept,
            id=build_long_id(concept.id),
            label=concept.label if concept.parents else LABEL,
            parents=tuple(map(build_long_id, concept.parents)),
        )
        for concept in taxonomy.values()
    )
    queries = [
        Query(Term(label), (build_long_id(parent_id),))
        for label, parent_id in [(f"tea {LABEL}", "D33"), ("pear juice", "D24"), ("cola", "D14")]
    ]
    evaluation = evaluate(taxonomy, test=queries, method=method, encoder=encoder)
    evaluation = replace(evaluation, llm=LABEL)
    evaluation.save_report(path, taxonomy_path=FILE_NAME, queries_path=FILE_NAME)


def save_audit_page(path):
    related = (Candidate(build_long_id("1"), LABEL, (LABEL,) * 3, 0.5, LABEL, (), LABEL),)
    findings = [
        Finding(build_long_id(kind), LABEL, kind, 0.9, related, related, related, LABEL)
        for kind in ("misplaced", "no_parent", "duplicate")
    ]
    save_findings(findings, path, taxonomy_path=FILE_NAME)


@pytest.fixture(scope="module")
def browser(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


# The last method is uncalibrated, and its name makes the widest column heading.
@pytest.fixture(scope="module", params=["audit", "ranker", "closest-cohyponym"])
def page(request, browser, drinks_taxonomy, encoder, tmp_path_factory):
    """A tab with one report. It fails if the report requests any other resource."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    if request.param == "audit":
        save_audit_page(path)
    else:
        save_evaluation_report(path, drinks_taxonomy, encoder, request.param)
    page, urls = browser.new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert urls == [path.as_uri()]


def test_report_does_not_scroll_horizontally(page):
    for width in (1280, 560, 390, 320):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_user_text_stays_text(page):
    assert page.title().endswith(FILE_NAME)
    assert page.get_by_role("heading", level=1).text_content().endswith(FILE_NAME)
    assert page.get_by_role("heading", level=3).filter(has_text=MARKUP).count() > 0
    assert page.locator("img, script, [src], [href]").count() == 0


def test_label_direction_does_not_reorder_path(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    paths = page.locator("dd > small", has_text="›").evaluate_all(
        """(lines) => lines.map((line) => {
          line.style.whiteSpace = "nowrap";
          const positions = [...line.children].map((label) => label.getBoundingClientRect().x);
          line.style.whiteSpace = "";
          return positions;
        })"""
    )
    assert max(map(len, paths)) >= 3
    assert paths == [sorted(positions) for positions in paths]


@pytest.mark.parametrize(("color_scheme", "width"), [("light", 1280), ("dark", 320)])
def test_report_has_no_accessibility_violations(page, color_scheme, width):
    page.emulate_media(color_scheme=color_scheme)
    page.set_viewport_size({"width": width, "height": 720})
    assert find_violations(page) == []
