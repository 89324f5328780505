"""Seeded random input for the review page, and an oracle for the decisions that it sends."""

import random

from tests.support.page_driver import PAUSE_MS

DECISION_KEYS = ["Enter", "a", "r", "s", "1", "2", "3"]
OTHER_KEYS = ["j", "k", "u", "u", "g", "m", "t", "End", "Home", "ArrowRight", "Space", "Shift+2"]
# The text to type into the dialog that each key opens.
# Its characters are also command keys of the main view.
DIALOG_TEXTS = {"p": "sa", "y": "ra", "e": "ar", "n": "r", "b": "98"}
CLOSING_KEYS = {"cancel": [], "click": [], "submit": ["Enter", "Enter"]}
DECISION_BUTTONS = [f"[data-command={name}]" for name in ("accept", "reject", "skip")]
OTHER_CONTROLS = ["[data-command=undo]", "#choices .option:nth-of-type(2)", ".row:nth-child(5)"]
ACTIONS_BY_INPUT = {"r": "reject", "reject": "reject", "s": "skip", "skip": "skip"}
DELAY_SCRIPT = """async ([mode, index, milliseconds]) => {
  if (mode === "freeze") probe.heldFrames ??= [];
  else if (mode !== "none") {
    probe.releaseFrames();
    if (probe.activeRequestCount) await probe.waitUntil(() => !probe.activeRequestCount);
    probe.releaseResponses(...(mode === "one" ? [index, 1] : []));
    await probe.waitForFrame();
  }
  probe.time += milliseconds;
}"""


class InputFuzzer:
    """Sends gestures with random delays. Input that must decide nothing is marked unintended."""

    def __init__(self, driver, seed):
        self.driver, self.random, self.history = driver, random.Random(seed), []
        driver.hold_responses("api/")

    def send_gesture(self):
        weights = {
            self.press_decision_key: 6,
            self.press_other_key: 4,
            self.hold_decision_key: 1,
            self.click_control: 3,
            self.use_dialog: 3,
            self.change_filter: 1,
        }
        (gesture,) = self.random.choices(list(weights), weights.values())
        self.history.append(gesture.__name__)
        gesture()
        self.add_delay(self.random.choice([0, 100, PAUSE_MS, PAUSE_MS]))

    def add_delay(self, milliseconds):
        """Release no response, one out of order, or all, or else withhold animation frames."""
        mode = self.random.choice(["none", "freeze", "one", "all", "all"])
        self.driver.page.evaluate(DELAY_SCRIPT, [mode, self.random.randrange(3), milliseconds])

    def press_decision_key(self):
        self.driver.press_keys(self.random.choice(DECISION_KEYS))

    def press_other_key(self):
        self.driver.press_keys(self.random.choice(OTHER_KEYS))

    def hold_decision_key(self):
        key = self.random.choice(DECISION_KEYS)
        for _ in range(3):
            self.driver.hold_key(key)
            self.add_delay(PAUSE_MS)
        self.driver.page.keyboard.up(key)

    def click_control(self):
        self.double_click(self.random.choice(DECISION_BUTTONS + OTHER_CONTROLS))

    def double_click(self, selector):
        position = self.driver.get_center(selector)
        reject_position = self.driver.get_center("[data-command=reject]")
        if position:
            self.driver.click_at(position)
        self.add_delay(100)
        # A dialog's button can cover any control of the main view.
        is_in_dialog = selector.startswith("dialog")
        self.driver.click_at(reject_position if is_in_dialog or not position else position, 2)

    def use_dialog(self):
        driver, key = self.driver, self.random.choice(list(DIALOG_TEXTS))
        close_method = self.random.choice(list(CLOSING_KEYS))
        # The probe identifies a term by its label, so each new label must be unique.
        text = DIALOG_TEXTS[key] + (str(len(self.history)) if key == "n" else "")
        driver.press_keys(key)
        with driver.mark_unintended():
            for dialog_key in [*text, *CLOSING_KEYS[close_method]]:
                self.add_delay(50)
                driver.press_keys(dialog_key)
            if close_method == "click":
                self.double_click("dialog[open] .primary")
        self.add_delay(50)
        driver.press_keys("Escape")

    def change_filter(self):
        status = self.random.choice(["", "", "undecided"])
        self.driver.page.evaluate(
            """(value) => {
              const select = Object.assign(document.querySelector("#status"), { value });
              select.dispatchEvent(new Event("input", { bubbles: true }));
            }""",
            status,
        )


def matches_input(choices, event):
    """Return whether `event`, an input that the probe recorded, requests exactly `choices`."""
    name = event["name"]
    if event["dialog"] == "bulk":
        is_submit = name == "Enter" or name == "bulk-accept"
        return is_submit and event["bulkCount"] == len(choices) and "children" not in choices[0]
    if event["dialog"] or not event["isIntended"] or len(choices) > 1:
        return False
    (choice,) = choices
    if choice["id"] != event["termId"]:
        return False
    if name in ACTIONS_BY_INPUT:
        return choice["action"] == ACTIONS_BY_INPUT[name]
    candidates = event["candidates"]
    if name in ("Enter", "a", "accept"):
        primary = next(candidate for candidate in candidates if candidate["isPrimary"])
    elif name.isdigit() and 0 < int(name) <= len(candidates):
        primary = candidates[int(name) - 1]
    else:
        return False
    parent_ids = {primary["id"]} - {None}
    if parent_ids and not primary["isSynonym"]:
        parent_ids |= {
            candidate["id"] for candidate in candidates if candidate["isAdditionalParent"]
        }
    action = "synonym" if primary["isSynonym"] else "add"
    return choice["action"] == action and set(choice["parents"]) == parent_ids
