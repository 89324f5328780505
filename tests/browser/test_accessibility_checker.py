"""The axe-core helper reports violations, so that an empty result elsewhere is meaningful."""

from playwright.sync_api import sync_playwright

from tests.support.accessibility import find_violations

PAGE = """<!doctype html><html lang="en"><title>Tools</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'">
<main><h1>Tools</h1><button id="unnamed"></button></main>"""


def test_find_violations_works_under_content_security_policy(chromium_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path).new_page()
        page.set_content(PAGE)
        assert [line.partition(":")[0] for line in find_violations(page)] == [
            "button-name at #unnamed"
        ]
        page.evaluate("document.querySelector('button').textContent = 'Save'")
        assert find_violations(page) == []
