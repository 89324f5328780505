import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.keyboard_driver import KeyboardDriver


@pytest.fixture(scope="module")
def browser(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def open_tab(browser):
    """Opens tabs, and fails if one throws an exception or sends a cross-origin request."""
    pages, errors = [], []

    def open_tab(server, **page_options):
        page, base_url = browser.new_page(**page_options), server.url.partition("?")[0]

        def record_external_request(request):
            if not request.url.startswith(base_url):
                errors.append(request.url)

        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", record_external_request)
        page.goto(server.url)
        expect(page.locator("#label")).to_be_visible()
        pages.append(page)
        return KeyboardDriver(page)

    yield open_tab
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def server(shared_server):
    """The module's `shared_server`, whose steps are undone after each test."""
    yield shared_server
    shared_server.undo_all_steps()


@pytest.fixture
def tab(server, open_tab):
    return open_tab(server)
