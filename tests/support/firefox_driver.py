"""Drives a stock Firefox over Marionette, since Playwright needs its own patched build."""

import time
from contextlib import contextmanager

from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette

# Marionette's profile turns off updates and telemetry. Without DNS, no other service can connect.
OFFLINE_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}
TIMEOUT_SECONDS = 30
# This exceeds the page's input cooldown of 400 ms.
PAUSE_SECONDS = 0.5


@contextmanager
def launch_firefox(executable, work_directory):
    """Yield a `FirefoxDriver`. The profile and the log go into `work_directory`."""
    client = Marionette(
        port=0,
        app="fxdesktop",
        bin=str(executable),
        headless=True,
        prefs=OFFLINE_PREFERENCES,
        workspace=str(work_directory),
        gecko_log=str(work_directory),
    )
    try:
        client.start_session()
        client.set_window_rect(width=1280, height=900)
        yield FirefoxDriver(client)
    finally:
        client.cleanup()


class FirefoxDriver:
    """Operates the review page on the real clock. Every selector is a CSS selector."""

    def __init__(self, client):
        self.client = client

    def wait_for_element(self, selector, *texts):
        """Return the first visible match of `selector` whose text contains all of `texts`."""

        def find_element(client):
            for element in client.find_elements(By.CSS_SELECTOR, selector):
                if element.is_displayed() and all(text in element.text for text in texts):
                    return element
            return None

        ignored_exceptions = NoSuchElementException, StaleElementException
        wait = Wait(self.client, TIMEOUT_SECONDS, ignored_exceptions=ignored_exceptions)
        return wait.until(find_element, message=f"No visible {selector} contains {texts}.")

    def press_keys(self, keys):
        self.client.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def press_when_idle(self, key):
        """Press `key` once all changes are saved and the input cooldown has expired."""
        self.wait_for_element("#saving", "Saved")
        time.sleep(PAUSE_SECONDS)
        self.press_keys(key)
