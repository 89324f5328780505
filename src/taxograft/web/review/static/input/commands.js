// The curator's commands and their keys. The buttons and the help dialog use the same table.

import { getJson } from "../api/client.js";
import * as store from "../api/store.js";
import { openFamilyDialog } from "../dialogs/accept-family.js";
import { openBulkAcceptDialog } from "../dialogs/bulk-accept.js";
import { openConceptPicker } from "../dialogs/concept-picker.js";
import { openFinishDialog } from "../dialogs/finish.js";
import { openDialog } from "../dialogs/lifecycle.js";
import { openAddDialog, openEditDialog } from "../dialogs/term-editor.js";
import { getElement } from "../dom.js";
import { formatCount, quoteText } from "../format.js";
import { deferNotice, showError } from "../notices.js";
import {
  announceSelection,
  browseToTerm,
  cancelTermWaiters,
  goToTerm,
  renderSelection,
  selection,
  submitDecision,
  waitForTerm,
} from "../term-controller.js";
import { filterByStatus } from "../views/filters.js";
import { isQueueExpanded, setQueueExpanded } from "../views/panes.js";
import { findNextOpenId, getCurrentId, getIdAtOffset, toggleTree } from "../views/queue.js";
import { inputState } from "./state-machine.js";

const PAGE_ROW_COUNT = 10;
const DIGIT_KEYS = [..."123456789"];

/** Whether the current row is a new term, and not a finding. */
function isTermCurrent() {
  return inputState !== "empty" && !store.rowsById.get(getCurrentId())?.finding;
}

function showSelection() {
  renderSelection();
  announceSelection();
  getElement(".option.main").scrollIntoView({ block: "nearest" });
}

/** Runs `mutate` and shows the new selection. Does nothing if the term has no options. */
function updateSelection(mutate) {
  if (!selection.primaryOption) return;
  mutate();
  showSelection();
}

function acceptSelection() {
  if (!selection.primaryOption)
    return showError("This term has no candidate. Edit it, or reject it.");
  submitDecision(selection.decision, selection.phrases.outcome);
}

/** `keyName` ends with the option's 1-based number, as in "2" or "Shift+2". */
const getOptionForKey = (keyName) => selection.options[keyName.at(-1) - 1];

function acceptNumberedOption(keyName) {
  const option = getOptionForKey(keyName);
  if (!option) return;
  selection.selectOption(option);
  renderSelection();
  acceptSelection();
}

function toggleNumberedParent(keyName) {
  const option = getOptionForKey(keyName);
  updateSelection(() => option && selection.toggleAdditionalParent(option));
}

function skipTerm() {
  const { id, version } = selection.term;
  if (selection.term.state === "open")
    return submitDecision({ id, version, action: "skip" }, "skipped");
  // Skipping any other term only navigates, so that its decision is kept.
  browseToTerm(findNextOpenId() ?? getIdAtOffset(1) ?? id);
}

function rejectTerm() {
  const { id, version, finding } = selection.term;
  submitDecision({ id, version, action: "reject" }, finding ? "dismissed" : "rejected");
}

async function undoStep() {
  const target = store.getUndoTarget();
  const undoPromise = store.undoLastStep();
  // If the restored term is known, its cached version is shown without waiting for the server.
  if (target) goToTerm(target.termId);
  const undoneIds = await undoPromise.catch((error) => {
    cancelTermWaiters();
    throw error;
  });
  const row = store.rowsById.get(undoneIds[0]);
  if (row && !target) goToTerm(row.id, "invalidate");
  const termText = row ? quoteText(row.label) : "the added term";
  deferNotice(
    `Undone: ${undoneIds.length > 1 ? formatCount(undoneIds.length, "term") : termText}.`,
  );
}

/** Opens the concept picker to add an option whose `kind` is "parent" or "same". */
function pickOption(kind) {
  if (inputState === "empty" || (kind === "same" && !isTermCurrent())) return;
  const selectionPromise = waitForTerm();
  openConceptPicker({
    title: kind === "same" ? "Mark as a synonym:" : "Choose a parent for",
    isParent: kind === "parent",
    selectionPromise,
    async onSubmit({ id, isAdditional }, isOpen) {
      const { term } = await selectionPromise;
      const option = { ...(await getJson("site", { id, term: term.id })), kind };
      if (!isOpen() || selection?.term.id !== term.id) return;
      selection.addOption(option, isAdditional);
      showSelection();
      const verb = selection.phrases.verb.toLowerCase();
      deferNotice(`Press Enter to ${verb} ${quoteText(term.label)} ${selection.description}.`);
    },
  });
}

function showConflicts() {
  filterByStatus("conflict");
  getElement("#queue").focus();
}

function searchQueue() {
  setQueueExpanded(true);
  getElement("#search").select();
}

function goToOffset(offset) {
  const id = getIdAtOffset(offset);
  if (id) browseToTerm(id);
}

/**
 * The commands, by the name that a button gives in `data-command`. Besides `keys` and
 * `run(keyName)`, a command may have these properties:
 * - `help`: its line in the help dialog, where `keyLabels` replaces `keys` if present.
 * - `getDecisionInput(keyName)`: it decides the term on screen. Returns a name in DECISION_INPUTS.
 * - `needsTerm`: it runs only while the current term is on screen.
 * - `opensDialog`: the keys that follow it are meant for a dialog.
 * - `isRepeatable`: holding its key runs it repeatedly.
 */
export const COMMANDS = {
  accept: {
    keys: ["Enter", "A"],
    help: "Accept the selected candidate",
    getDecisionInput: () => "accept",
    run: acceptSelection,
  },
  acceptNumbered: {
    keys: DIGIT_KEYS,
    keyLabels: ["1–9"],
    help: "Accept that candidate",
    getDecisionInput: (keyName) => keyName,
    run: acceptNumberedOption,
  },
  acceptFamily: {
    keys: ["W"],
    help: "Accept its whole family: the terms proposed under or beside it",
    opensDialog: true,
    run: () => isTermCurrent() && openFamilyDialog(),
  },
  skip: { keys: ["S"], help: "Skip for now", getDecisionInput: () => "skip", run: skipTerm },
  reject: {
    keys: ["R"],
    help: "Reject the term, or dismiss the finding",
    getDecisionInput: () => "reject",
    run: rejectTerm,
  },
  undo: { keys: ["U", "Z"], help: "Undo", run: undoStep },
  nextTerm: { keys: ["↓", "J"], help: "Next term", isRepeatable: true, run: () => goToOffset(1) },
  previousTerm: {
    keys: ["↑", "K"],
    help: "Previous term",
    isRepeatable: true,
    run: () => goToOffset(-1),
  },
  nextPage: { keys: ["PageDown"], isRepeatable: true, run: () => goToOffset(PAGE_ROW_COUNT) },
  previousPage: { keys: ["PageUp"], isRepeatable: true, run: () => goToOffset(-PAGE_ROW_COUNT) },
  firstTerm: { keys: ["Home"], run: () => goToOffset(-Infinity) },
  lastTerm: { keys: ["End"], run: () => goToOffset(Infinity) },
  nextOption: {
    keys: ["→"],
    help: "Select the next candidate",
    needsTerm: true,
    run: () => updateSelection(() => selection.selectAdjacentOption(1)),
  },
  previousOption: {
    keys: ["←"],
    help: "Select the previous candidate",
    needsTerm: true,
    run: () => updateSelection(() => selection.selectAdjacentOption(-1)),
  },
  toggleSelectedParent: {
    keys: ["Space"],
    help: "Keep the selected candidate as one of several parents",
    needsTerm: true,
    run: () => updateSelection(() => selection.toggleAdditionalParent(selection.primaryOption)),
  },
  toggleNumberedParent: {
    keys: DIGIT_KEYS.map((digit) => `Shift+${digit}`),
    keyLabels: ["Shift+1–9"],
    help: "Add that candidate as a further parent",
    needsTerm: true,
    run: toggleNumberedParent,
  },
  toggleMoves: {
    keys: ["M"],
    help: "Move the suggested concepts under it",
    needsTerm: true,
    run: () => updateSelection(() => selection.toggleAllMoves()),
  },
  pickParent: {
    keys: ["P"],
    help: "Search or browse for a parent",
    opensDialog: true,
    run: () => pickOption("parent"),
  },
  pickSynonym: {
    keys: ["Y"],
    help: "Mark as a synonym of a concept",
    opensDialog: true,
    run: () => pickOption("same"),
  },
  goToUndecidedParent: {
    keys: ["G"],
    help: "Go to its undecided parent",
    needsTerm: true,
    run: () => selection.term.awaited && browseToTerm(selection.term.awaited.id),
  },
  editTerm: {
    keys: ["E"],
    help: "Edit the label or definition",
    opensDialog: true,
    run: () => isTermCurrent() && openEditDialog(),
  },
  useTermListText: {
    keys: [],
    needsTerm: true,
    run: () => store.saveEditedTerm(selection.term, selection.term.relisted),
  },
  addTerm: { keys: ["N"], help: "Add a term", opensDialog: true, run: openAddDialog },
  bulkAccept: {
    keys: ["B"],
    help: "Accept everything above a confidence",
    opensDialog: true,
    run: openBulkAcceptDialog,
  },
  toggleTree: { keys: ["T"], help: "Show the queue as a tree or a list", run: toggleTree },
  toggleQueue: { keys: [], run: () => setQueueExpanded(!isQueueExpanded()) },
  showConflicts: { keys: [], run: showConflicts },
  searchQueue: { keys: ["/"], help: "Search the queue", run: searchQueue },
  finish: { keys: ["F"], help: "See the diff, and save", opensDialog: true, run: openFinishDialog },
  showHelp: {
    keys: ["?"],
    help: "Show these keys",
    opensDialog: true,
    run: () => openDialog(getElement("#help")),
  },
};
