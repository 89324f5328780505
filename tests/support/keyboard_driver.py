"""Drives the review page in a browser tab, with the keyboard and on the real clock."""

from playwright.sync_api import expect

from tests.support.page_driver import PAUSE_MS

expect.set_options(timeout=20_000)


class KeyboardDriver:
    def __init__(self, page):
        self.page, self.queue = page, page.get_by_role("listbox", name="Terms")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def fill_dialog(self, key, *texts):
        """Open the dialog for `key`, and replace the values of its fields with `texts`."""
        self.press_keys(key)
        expect(self.page.get_by_role("dialog")).to_be_visible()
        for index, text in enumerate(texts):
            if index > 0:
                self.press_keys("Tab")
            self.press_keys("ControlOrMeta+a")
            self.page.keyboard.insert_text(text)

    def expect_text(self, text, selector="body"):
        expect(self.page.locator(selector)).to_contain_text(text)

    def get_row(self, label):
        label_locator = self.page.get_by_text(label, exact=True)
        return self.queue.get_by_role("option").filter(has=label_locator)

    def wait_until_idle(self):
        """Wait until all changes are saved and the input cooldown has expired."""
        expect(self.page.locator("#saving")).to_have_text("Saved")
        self.page.wait_for_timeout(PAUSE_MS)

    def go_to_term(self, label):
        self.press_keys("/")
        expect(self.page.get_by_role("searchbox")).to_be_focused()
        self.page.keyboard.insert_text(label)
        self.press_keys("Enter")
        expect(self.page.locator("#label")).to_have_text(label)
        self.press_keys("/")
        expect(self.page.get_by_role("searchbox")).to_be_focused()
        self.press_keys("Backspace", "Enter")
        self.wait_until_idle()

    def decide_term(self, label, key, expected_text):
        self.go_to_term(label)
        self.press_keys(key)
        expect(self.get_row(label)).to_contain_text(expected_text)

    def pick_parent(self, label):
        self.fill_dialog("p", label)
        self.press_keys("Enter")
        self.expect_text(f"under {label}.", "#notice")
