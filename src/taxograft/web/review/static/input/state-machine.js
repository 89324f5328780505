// The input state machine. Its state decides what handlers.js does with each key and click.
//
//   loading           The current term is not on screen yet. Commands on a term are ignored.
//   interrupted       Like loading, but the curator does not expect the next term to appear.
//   reviewing         The current term is on screen. Only this state can decide it.
//   empty             There is no current term.
//   dialogLoading     A dialog has the focus, and cannot be submitted until its data arrives.
//   dialogReady       A dialog has the focus, and can be submitted.
//   dialogSubmitting  A dialog waits for the response to its submission. Typing is ignored.
//
// A cooldown causes specific inputs to be ignored until a deadline, in any state.

const MAIN_VIEW_TRANSITIONS = {
  navigate: "loading",
  interrupt: "interrupted",
  render: "reviewing",
  clear: "empty",
  openDialog: "dialogReady",
};
const DIALOG_TRANSITIONS = { closeDialog: "loading" };

/** `TRANSITIONS[state][event]` is the next state. A state ignores unlisted events. */
const TRANSITIONS = {
  loading: MAIN_VIEW_TRANSITIONS,
  interrupted: MAIN_VIEW_TRANSITIONS,
  reviewing: { ...MAIN_VIEW_TRANSITIONS, invalidate: "loading" },
  empty: MAIN_VIEW_TRANSITIONS,
  dialogLoading: { ...DIALOG_TRANSITIONS, finishRequest: "dialogReady" },
  dialogReady: {
    ...DIALOG_TRANSITIONS,
    loadDialog: "dialogLoading",
    submitDialog: "dialogSubmitting",
  },
  dialogSubmitting: { ...DIALOG_TRANSITIONS, finishRequest: "dialogReady" },
};

/** The inputs that can have a cooldown, besides the names in DECISION_INPUTS. */
export const ANY_KEY = "anyKey";
export const ACTIVATION_KEY = "activationKey";
export const DECISION_CLICK = "decisionClick";
export const DECISION_INPUTS = ["accept", "skip", "reject", ..."123456789"];

// This is human reaction time, and about the longest gap within a double press or a typed word.
const COOLDOWN_MS = 400;

export let inputState = "loading";
const listeners = [];
/** The time at which each input's cooldown ends, on the clock of `event.timeStamp`. */
const deadlines = new Map();
let cooldownTimer;

export const isDialogOpen = () => "closeDialog" in TRANSITIONS[inputState];

/** `listener` is called after each transition, and when a cooldown starts or ends. */
export const addStateListener = (listener) => listeners.push(listener);

function notifyListeners() {
  const now = performance.now();
  for (const listener of listeners) listener();
  const nextDeadline = Math.min(...[...deadlines.values()].filter((deadline) => deadline > now));
  clearTimeout(cooldownTimer);
  if (nextDeadline < Infinity) cooldownTimer = setTimeout(notifyListeners, nextDeadline - now);
}

/** Applies `event`. Returns false if the current state has no transition for it. */
export function sendEvent(event) {
  const nextState = TRANSITIONS[inputState][event];
  if (!nextState) return false;
  if (nextState === "reviewing" && inputState !== "reviewing") {
    // Even a duration of 0 blocks key presses whose timestamps precede this frame.
    startCooldown(DECISION_INPUTS, inputState === "interrupted" ? COOLDOWN_MS : 0);
  }
  if (event === "navigate") for (const input of DECISION_INPUTS) deadlines.delete(input);
  inputState = nextState;
  notifyListeners();
  return true;
}

export function startCooldown(inputs, durationMs = COOLDOWN_MS) {
  const deadline = performance.now() + durationMs;
  for (const input of inputs) deadlines.set(input, Math.max(deadline, deadlines.get(input) ?? 0));
  notifyListeners();
}

export function cancelCooldown(input) {
  if (deadlines.delete(input)) notifyListeners();
}

export const hasCooldown = (input, time = performance.now()) => time < deadlines.get(input);
