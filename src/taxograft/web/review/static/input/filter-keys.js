// Decides whether a key press belongs to the focused filter, or is a command.

import { getElement } from "../dom.js";

// Browsers start a new type-ahead search in a menu after a pause of this length.
const TYPE_AHEAD_MS = 1000;

/** What has happened since a filter got the focus. */
let focusState = {};

/** Returns "filter" to keep the key, "exit" to leave the filter, or "command" to also run it. */
export function classifyFilterKey(event, keyName) {
  const isMenu = event.target.matches("select");
  if (["Enter", "Escape"].includes(keyName) || (keyName === "↓" && !isMenu)) return "exit";
  const isCharacter = isMenu && keyName.length === 1 && event.key.length === 1;
  const isTypingAhead = event.timeStamp - focusState.typingTime < TYPE_AHEAD_MS;
  if (isCharacter && focusState.hasChanged && !isTypingAhead) return "command";
  if (isCharacter) focusState.typingTime = event.timeStamp;
  focusState.usesKeyboard = true;
  return "filter";
}

export function bindFilterHandlers(focusQueue) {
  const filters = getElement(".filters");
  filters.addEventListener("focusin", () => (focusState = {}));
  filters.addEventListener("pointerdown", () => (focusState = {}));
  filters.addEventListener("change", ({ target }) => {
    focusState.hasChanged = true;
    // With the keyboard, each arrow key changes the value, so the menu must keep the focus.
    if (target.matches("select") && !focusState.usesKeyboard) focusQueue();
  });
}
