// The notice line in the footer, which shows one message or error at a time.

import { getElement } from "./dom.js";
import {
  ACTIVATION_KEY,
  addStateListener,
  hasCooldown,
  inputState,
} from "./input/state-machine.js";

const noticeElement = getElement("#notice");
let deferredNotice = null;

export function showNotice(message, { isError = false } = {}) {
  noticeElement.textContent = message;
  noticeElement.className = isError ? "error-message" : "";
}

export const showError = (message) => showNotice(message, { isError: true });

/** Shows the message of a caught `error`, unless the current notice already ends with it. */
export function showException(error) {
  // A later request that fails for the same reason must not hide which decision was not saved.
  if (!noticeElement.textContent.endsWith(error.message)) showError(error.message);
}

export const clearNotice = () => showNotice("");

/** Removes `text` from the notice, once what it reports is over. */
export function retractNotice(text) {
  if (!noticeElement.textContent.includes(text)) return;
  const remainder = noticeElement.textContent.replace(text, "").trim();
  showNotice(remainder, { isError: Boolean(remainder) });
}

/** Shows `message` unless that would replace an error. */
export function showHint(message) {
  if (!noticeElement.matches(".error-message")) showNotice(message);
}

/** Shows `message` once the main view accepts input again. Errors take precedence. */
export function deferNotice(message, { isError = false } = {}) {
  if (isError || !deferredNotice?.isError) deferredNotice = { message, isError };
  flushDeferredNotice();
}

/** A deferred error is never discarded. */
export function discardDeferredNotice() {
  if (!deferredNotice?.isError) deferredNotice = null;
}

function flushDeferredNotice() {
  const isReady = ["reviewing", "empty"].includes(inputState) && !hasCooldown(ACTIVATION_KEY);
  if (!deferredNotice || !isReady) return;
  showNotice(deferredNotice.message, { isError: deferredNotice.isError });
  deferredNotice = null;
}

addStateListener(flushDeferredNotice);
