// The lifecycle of all dialogs: opening, loading, submitting and closing, as state machine events.

import { inputState, sendEvent } from "../input/state-machine.js";
import { showException } from "../notices.js";

/**
 * The open dialog, or null. Each opening creates a new object, so a late response can detect that
 * its dialog has closed. `bufferedKeys` holds the key events that wait for the dialog's data.
 */
export let activeDialog = null;

/**
 * Opens `element` as a modal dialog. Call this synchronously from the input handler, never after an
 * `await`: keys typed in between would go to the main view. `mapKey(keyEvent)` returns the dialog's
 * action for a key as {run, needsData}, or a falsy value if it has none.
 */
export function openDialog(element, { mapKey } = {}) {
  activeDialog = { element, mapKey, bufferedKeys: [], loadCount: 0 };
  setErrorMessage("");
  sendEvent("openDialog");
  element.showModal();
}

/** Call this once the dialog's element has closed, whatever closed it. */
export function releaseDialog() {
  activeDialog = null;
  sendEvent("closeDialog");
}

/** An error is about the input that was submitted, so it is outdated once that changes. */
addEventListener("input", () => activeDialog && setErrorMessage(""), { capture: true });

function setErrorMessage(message) {
  activeDialog.element.querySelector(".error-message")?.replaceChildren(message);
}

/** Calls `render` with the result of `fetchData()`, unless a later load has superseded it. */
export async function loadDialog(fetchData, render) {
  if (inputState === "dialogSubmitting") return;
  const dialog = activeDialog;
  const loadNumber = ++dialog.loadCount;
  const isLatest = () => dialog === activeDialog && loadNumber === dialog.loadCount;
  sendEvent("loadDialog");
  try {
    const data = await fetchData();
    if (!isLatest()) return;
    setErrorMessage("");
    render(data);
  } catch (error) {
    if (!isLatest()) return;
    setErrorMessage(error.message);
    dialog.bufferedKeys = [];
  }
  sendEvent("finishRequest");
  replayBufferedKeys();
}

/**
 * Runs `submit(isOpen)` and closes the dialog, or shows the error. `isOpen()` returns false if the
 * curator closes the dialog first. Does nothing unless the state is dialogReady.
 */
export async function submitDialog(submit) {
  if (!sendEvent("submitDialog")) return;
  const dialog = activeDialog;
  const isOpen = () => dialog === activeDialog && dialog.element.open;
  dialog.bufferedKeys = [];
  setErrorMessage("");
  try {
    await submit(isOpen);
    if (isOpen()) dialog.element.close();
  } catch (error) {
    if (!isOpen()) return showException(error);
    setErrorMessage(error.message);
    sendEvent("finishRequest");
  }
}

/** Runs or buffers the action for `keyEvent`. Returns false if the browser should handle it. */
export function sendDialogKey(keyEvent) {
  const action = inputState !== "dialogSubmitting" && activeDialog.mapKey?.(keyEvent);
  if (!action || !(action.needsData || activeDialog.bufferedKeys.length)) return false;
  activeDialog.bufferedKeys.push(keyEvent);
  replayBufferedKeys();
  return true;
}

function replayBufferedKeys() {
  while (activeDialog.element.open && activeDialog.bufferedKeys.length) {
    // The key is mapped again, since the preceding keys may have changed its action.
    const action = activeDialog.mapKey(activeDialog.bufferedKeys[0]);
    if (action?.needsData && inputState !== "dialogReady") return;
    activeDialog.bufferedKeys.shift();
    action?.run();
  }
}
