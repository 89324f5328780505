"""Drives the review page in Chromium, with its clock and responses under the test's control."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

PROBE_SCRIPT = Path(__file__).with_name("page_probe.js")
TIMEOUT_MS = 30_000
# This exceeds the page's input cooldown of 400 ms.
PAUSE_MS = 500


class PageDriver:
    """The page's clock advances only in `advance_clock` and `wait_until_idle`."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        page.set_default_timeout(TIMEOUT_MS)
        page.add_init_script(path=PROBE_SCRIPT)

    def load_page(self):
        self.page.goto(self.server.url)
        self.wait_until("probe.paintedLabel")
        self.wait_until_idle()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def hold_key(self, key):
        """The first call presses `key`, and each further call auto-repeats it."""
        self.page.keyboard.down(key)

    def get_center(self, selector):
        return self.page.evaluate(
            """(selector) => {
              const rect = document.querySelector(selector)?.getBoundingClientRect();
              return rect?.width ? [rect.x + rect.width / 2, rect.y + rect.height / 2] : null;
            }""",
            selector,
        )

    def click_at(self, position, click_count=1):
        """Send one click. With `click_count=2`, it is the second click of a double click."""
        self.page.mouse.move(*position)
        self.page.mouse.down(click_count=click_count)
        self.page.mouse.up(click_count=click_count)

    def advance_clock(self, milliseconds):
        self.page.evaluate("(milliseconds) => { probe.time += milliseconds }", milliseconds)

    def hold_responses(self, pattern):
        """Withhold the responses whose URL matches `pattern` until `release_responses`."""
        self.page.evaluate("(pattern) => { probe.holdPattern = pattern }", pattern)

    def release_responses(self):
        self.page.evaluate("probe.holdPattern = null; probe.releaseResponses()")

    @contextmanager
    def hold_frames(self):
        self.page.evaluate("probe.heldFrames ??= []")
        yield
        self.page.evaluate("probe.releaseFrames()")

    @contextmanager
    def mark_unintended(self):
        """Record the input that is sent in this context as not meant to decide a term."""
        self.page.evaluate("probe.isUnintended = true")
        yield
        self.page.evaluate("probe.isUnintended = false")

    def wait_until(self, expression, frame_count=1):
        self.page.evaluate(f"probe.waitUntil(() => {expression}, {frame_count}, {TIMEOUT_MS})")

    def wait_for_held_response(self, path):
        self.wait_until(f"probe.heldResponses.some(({{url}}) => url.includes({path!r}))")

    def wait_for_responses(self):
        """Wait until every request has a response and the page has rendered another frame."""
        self.wait_until("!probe.activeRequestCount", frame_count=2)

    def wait_until_stable(self):
        """Wait until no request is active and the server has updated all suggestions."""
        is_saved = "document.querySelector('#saving').textContent === 'Saved'"
        self.wait_until(f"!probe.activeRequestCount && {is_saved}", frame_count=3)

    def wait_until_idle(self):
        """Wait until the page is stable, then advance the clock past every cooldown."""
        self.wait_until_stable()
        self.advance_clock(PAUSE_MS)

    def expect_text(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=TIMEOUT_MS)

    def get_label(self):
        return self.page.locator("#label").text_content()

    def get_queue_labels(self):
        return self.page.locator("#queue .name").all_text_contents()

    def select_term(self, label):
        self.page.locator("#queue").get_by_text(label, exact=True).click()
        self.expect_text("#label", label)
        self.wait_until_idle()

    def get_choice_lists(self):
        """Return the `choices` of each decision request that the page has sent."""
        return [post["choices"] for post in self.page.evaluate("probe.posts") if "choices" in post]

    def get_decisions(self):
        """Return (label, action) for each decision that the page has sent."""
        labels = {row["id"]: row["label"] for row in self.fetch_rows()}
        return [
            (labels.get(choice["id"]), choice["action"])
            for choices in self.get_choice_lists()
            for choice in choices
        ]

    def fetch_rows(self):
        return self.server.http.get("/api/queue").json()["rows"]
