// The keyboard and pointer handlers. They dispatch each event by the state in state-machine.js.

import { activeDialog, releaseDialog, sendDialogKey } from "../dialogs/lifecycle.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { showException, showHint } from "../notices.js";
import { browseToTerm, resumeMainView } from "../term-controller.js";
import { setQueueExpanded } from "../views/panes.js";
import { COMMANDS } from "./commands.js";
import { bindFilterHandlers, classifyFilterKey } from "./filter-keys.js";
import {
  ACTIVATION_KEY,
  ANY_KEY,
  addStateListener,
  cancelCooldown,
  DECISION_CLICK,
  hasCooldown,
  inputState,
  isDialogOpen,
  sendEvent,
  startCooldown,
} from "./state-machine.js";

const KEY_NAMES = { ArrowDown: "↓", ArrowUp: "↑", ArrowLeft: "←", ArrowRight: "→", " ": "Space" };
const MODIFIER_KEYS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];
const CONTROL_SELECTOR = "button, .option, .row, #picker-list li";

const commands = Object.values(COMMANDS);
const commandsByKey = new Map(
  commands.flatMap((command) => command.keys.map((key) => [key, command])),
);
const commandButtons = [...document.querySelectorAll("[data-command]")];
const decisionButtons = commandButtons.filter(
  ({ dataset }) => COMMANDS[dataset.command].getDecisionInput,
);

/** The last input: {key} for a key press, or {control} for a click. */
let previousInput = {};

function focusQueue() {
  document.activeElement.blur(); // The queue may be hidden, and then takes no focus.
  getElement("#queue").focus();
}
const isActivationKey = (key) => key === "Enter" || key === " ";
const isTextKey = (key) => key?.length === 1 || key === "Backspace";

function getKeyName({ key, code, shiftKey }) {
  // Digits are identified by `code`, since their `key` depends on Shift and the keyboard layout.
  if (code.startsWith("Digit") && key !== "/") return `${shiftKey ? "Shift+" : ""}${code.at(-1)}`;
  return KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
}

/** Whether the focused control has a default action for the key. */
function hasDefaultAction(target, keyName) {
  if (target.matches("button")) return keyName === "Enter" || keyName === "Space";
  if (target.matches("[type=radio]")) return inputState === "reviewing" && "↑↓←→".includes(keyName);
  return target.matches("[type=checkbox]") && keyName === "Space";
}

/** Runs `command` immediately or drops it. Input is never buffered for a later term. */
async function runCommand(command, event, keyName) {
  // In a narrow window the queue may cover the term, which must be seen before it is decided.
  if ((command.getDecisionInput || command.needsTerm) && !getElement("footer").checkVisibility()) {
    return setQueueExpanded(false);
  }
  if (command.getDecisionInput && inputState !== "reviewing") {
    // The curator types faster than terms render, so the next key press also gets a cooldown.
    if (inputState !== "empty") sendEvent("interrupt");
    return showHint("That input was ignored: no term was ready for it.");
  }
  if (command.getDecisionInput && hasCooldown(command.getDecisionInput(keyName), event.timeStamp)) {
    return showHint("This term has just changed. Look again, then decide.");
  }
  if (command.needsTerm && inputState !== "reviewing") return;
  try {
    const result = command.run(keyName);
    // The text that follows was meant for a dialog that did not open.
    if (command.opensDialog && !isDialogOpen()) startCooldown([ANY_KEY]);
    await result;
  } catch (error) {
    showException(error);
  }
}

function handleMainViewKey(event) {
  const keyName = getKeyName(event);
  if (event.target.matches(".filters :is(input, select)")) {
    const keyKind = classifyFilterKey(event, keyName);
    if (keyKind === "filter") return;
    event.preventDefault();
    focusQueue();
    if (keyKind === "exit") return;
  }
  const command = commandsByKey.get(keyName);
  if (hasCooldown(ANY_KEY, event.timeStamp) && (command || isTextKey(event.key))) {
    event.preventDefault();
    startCooldown([ANY_KEY]);
    return showHint("No dialog is open, so that typing was ignored.");
  }
  if (!command || hasDefaultAction(event.target, keyName)) return;
  event.preventDefault();
  // Auto-repeat only navigates, and no faster than terms render.
  if (event.repeat && !(command.isRepeatable && inputState === "reviewing")) return;
  runCommand(command, event, keyName);
}

function handleDialogKey(event) {
  if (inputState === "dialogSubmitting" && isTextKey(event.key)) return event.preventDefault();
  if (event.target.matches("input") && sendDialogKey(event)) return event.preventDefault();
  // This Enter cannot submit the form, and the second Enter of a double press must not either.
  if (inputState === "dialogLoading" && event.key === "Enter") startCooldown([ACTIVATION_KEY]);
}

function handleKeyDown(event) {
  detectClosedDialog();
  if (event.isComposing || !event.key || MODIFIER_KEYS.includes(event.key)) return;
  // A held Enter would activate a focused button, or submit a form, on each repeat.
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (isActivationKey(event.key) && hasCooldown(ACTIVATION_KEY, event.timeStamp)) {
    startCooldown([ACTIVATION_KEY]);
    return event.preventDefault();
  }
  // After any other key, Enter is no longer the second half of a double press.
  cancelCooldown(ACTIVATION_KEY);
  previousInput = { key: event.key };
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (isDialogOpen()) handleDialogKey(event);
  else handleMainViewKey(event);
}

/** Whether a `mousedown` or `click` on `control` must have no effect. */
function isPointerBlocked(event, control) {
  // The first click may have put another term or control under the pointer.
  if (event.detail > 1) return !(control.matches("li") && control === previousInput.control);
  if (control.matches(".option")) return inputState !== "reviewing";
  const isPointerInput = event.detail > 0;
  return (
    isPointerInput &&
    decisionButtons.includes(control) &&
    hasCooldown(DECISION_CLICK, event.timeStamp)
  );
}

/** `event.detail` is the click count, or 0 for a button that a key has activated. */
function handlePointerEvent(event) {
  detectClosedDialog();
  const control = event.target.closest(CONTROL_SELECTOR);
  if (control && isPointerBlocked(event, control)) {
    event.preventDefault();
    return event.stopPropagation();
  }
  if (event.type === "mousedown") {
    // A row may be replaced between `mousedown` and `mouseup`, and then it receives no `click`.
    if (control?.matches(".row")) {
      browseToTerm(control.dataset.id);
      setQueueExpanded(false);
    }
    return;
  }
  if (event.detail) {
    previousInput = { control };
    cancelCooldown(ANY_KEY);
    cancelCooldown(ACTIVATION_KEY);
  }
  const command = COMMANDS[control?.dataset.command];
  if (!command) return;
  // After a mouse click, Enter should accept and not activate this button again.
  if (event.detail) focusQueue();
  runCommand(command, event);
  if (event.detail && command.getDecisionInput) startCooldown([DECISION_CLICK]);
  if (!event.detail && isDialogOpen()) startCooldown([ACTIVATION_KEY]);
}

/** This also runs before each input, which can arrive before the dialog's `close` event. */
function detectClosedDialog() {
  if (!activeDialog || activeDialog.element.open) return;
  // Unless Escape has closed it, more input for the dialog may follow.
  const { key } = previousInput;
  const wasCanceled = key === "Escape";
  if (!wasCanceled) startCooldown([ACTIVATION_KEY, DECISION_CLICK]);
  if (isTextKey(key) && !isActivationKey(key)) startCooldown([ANY_KEY]);
  releaseDialog();
  focusQueue();
  resumeMainView(wasCanceled);
}

function renderInputState() {
  getElement("#term").ariaBusy = inputState === "loading" || inputState === "interrupted";
  for (const button of decisionButtons) button.ariaDisabled = hasCooldown(DECISION_CLICK);
}

function renderKeyHelp() {
  const createKeyLabels = ({ keyLabels, keys }) =>
    (keyLabels ?? keys).map((key) => createElement("kbd", {}, key));
  const documentedCommands = commands.filter((command) => command.help);
  setChildren(
    getElement("#keys"),
    documentedCommands.map((command) => [
      createElement("dt", {}, createKeyLabels(command)),
      createElement("dd", {}, command.help),
    ]),
  );
  for (const button of commandButtons) {
    const [key] = COMMANDS[button.dataset.command].keys;
    if (!key) continue;
    button.setAttribute("aria-keyshortcuts", key);
    button.append(createElement("kbd", { "aria-hidden": true }, key));
  }
}

export function bindInputHandlers() {
  // The listeners use the capture phase, so that no element's handler sees an ignored input.
  const options = { capture: true };
  addEventListener("keydown", handleKeyDown, options);
  addEventListener("mousedown", handlePointerEvent, options);
  addEventListener("click", handlePointerEvent, options);
  addEventListener("close", detectClosedDialog, options);
  addEventListener("input", () => cancelCooldown(ACTIVATION_KEY), options);
  for (const button of document.querySelectorAll("[data-close]")) {
    button.onclick = () => button.closest("dialog").close();
  }
  bindFilterHandlers(focusQueue);
  addStateListener(renderInputState);
  renderKeyHelp();
  focusQueue();
}
