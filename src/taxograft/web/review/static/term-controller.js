// The controller of the current term. It fetches and renders the term, and notifies the input
// state machine once the term is on screen.

import { evictTerm, fetchTerm, getCachedTerm, prefetchTerms } from "./api/cache.js";
import {
  getExpectedVersion,
  hasPendingWrite,
  rowsById,
  saveDecisions,
  syncRows,
  waitForRequests,
} from "./api/store.js";
import { getElement } from "./dom.js";
import { findUndecidedAncestors } from "./families.js";
import { formatPercentage, quoteText } from "./format.js";
import {
  ACTIVATION_KEY,
  addStateListener,
  DECISION_INPUTS,
  hasCooldown,
  inputState,
  isDialogOpen,
  sendEvent,
  startCooldown,
} from "./input/state-machine.js";
import {
  clearNotice,
  deferNotice,
  discardDeferredNotice,
  showError,
  showException,
  showNotice,
} from "./notices.js";
import { TermSelection } from "./selection.js";
import { renderFamily } from "./views/family.js";
import * as queue from "./views/queue.js";
import { renderTerm } from "./views/term.js";

const PREFETCH_COUNT = 3;
// The curator cannot have read a suggestion that is replaced sooner than this.
const MIN_READING_MS = 150;

/** The term on screen and its selected options. In the reviewing state, it is the current term. */
export let selection = null;
let displayTime = 0;
let isRenderScheduled = false;
/** The term whose undecided parent has been brought forward. The queue resumes after it. */
let detourOriginId;
/** The `resolve` functions of the promises that `waitForTerm` has returned. */
const termWaiters = [];

const isCurrentTerm = (term) =>
  term?.id === queue.getCurrentId() && term.version === getExpectedVersion(term.id);

export function renderSelection() {
  renderTerm(selection, renderSelection);
  renderAcceptButton();
}

/** The button describes the selection only while Enter would accept it. */
function renderAcceptButton() {
  const canAccept = selection?.primaryOption && !isDialogOpen() && !hasCooldown(ACTIVATION_KEY);
  const isFinding = Boolean(selection?.term.finding);
  const text = canAccept ? selection.phrases.command : isFinding ? "Move" : "Accept";
  const buttonLabel = getElement("#accept");
  if (buttonLabel.title !== text) Object.assign(buttonLabel, { textContent: text, title: text });
}

/** Writes the term and its selection to the live region that screen readers announce. */
export function announceSelection() {
  const { term, primaryOption } = selection;
  const confidence = primaryOption?.confidence;
  const confidenceSuffix = confidence ? `, ${formatPercentage(confidence)}` : "";
  const prompt = primaryOption ? `${selection.phrases.command}${confidenceSuffix}?` : term.error;
  const sentences = [`${term.label}.`, ...term.conflicts, term.definition, prompt];
  getElement("#spoken").textContent = sentences.join(" ");
}

/** Whether a selection for `previousTerm` applies to `term`, e.g. after an edit or a re-rank. */
function canKeepSelection(previousTerm, term) {
  const serializeDecision = ({ id, state, chosen, moved }) =>
    JSON.stringify([id, state, chosen.map((option) => option.id), moved]);
  // Conflicts change within a version only if the taxonomy did, so a selected concept may be gone.
  const isTaxonomyReloaded =
    previousTerm.version === term.version &&
    previousTerm.conflicts.join() !== term.conflicts.join();
  return serializeDecision(previousTerm) === serializeDecision(term) && !isTaxonomyReloaded;
}

function displayTerm(term) {
  const previousTerm = selection?.term;
  if (JSON.stringify(previousTerm) === JSON.stringify(term)) return;
  const previousOutcomes = selection?.outcomesByInput;
  if (previousTerm && canKeepSelection(previousTerm, term)) selection.term = term;
  else selection = new TermSelection(term);
  renderSelection();
  if (previousTerm?.id !== term.id) getElement("#term").scrollTop = 0;
  if (previousTerm?.id !== term.id || previousTerm.version !== term.version) {
    displayTime = performance.now();
    return announceSelection();
  }
  // New suggestions start a cooldown only for the inputs whose outcome they change.
  const outcomes = selection.outcomesByInput;
  const changedInputs = DECISION_INPUTS.filter(
    (input) => outcomes[input] !== previousOutcomes[input],
  );
  if (performance.now() - displayTime > MIN_READING_MS) startCooldown(changedInputs);
  else startCooldown(changedInputs, 0);
  if (changedInputs.includes("accept")) announceSelection();
}

/** The term changes only in an animation frame, so a term in the DOM is a term on screen. */
function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  requestAnimationFrame(() => {
    isRenderScheduled = false;
    const term = getCachedTerm(queue.getCurrentId());
    if (term) {
      displayTerm(term);
      sendEvent("render");
      resolveTermWaiters(selection);
    } else if (queue.getCurrentId() === null) {
      selection = null;
      renderSelection();
      sendEvent("clear");
      cancelTermWaiters();
    }
  });
}

/** Resolves to `selection` once the current term is on screen, or to null if there is none. */
export async function waitForTerm() {
  if (isCurrentTerm(selection?.term)) return selection;
  return new Promise((resolve) => termWaiters.push(resolve));
}

function resolveTermWaiters(result) {
  for (const resolve of termWaiters.splice(0)) resolve(result);
}

export const cancelTermWaiters = () => resolveTermWaiters(null);

/** Fetches the current term and then its neighbors, if they are uncached or in `changedIds`. */
async function fetchCurrentTerm(changedIds) {
  const id = queue.getCurrentId();
  if (id === null) return;
  if (!getCachedTerm(id)) await waitForRequests();
  if (id !== queue.getCurrentId()) return;
  if (changedIds.has(id) || !getCachedTerm(id)) {
    await fetchTerm(id);
    scheduleRender();
  }
  const neighborIds = [
    ...queue.findNextOpenIds(PREFETCH_COUNT, detourOriginId),
    getCachedTerm(id)?.awaited?.id,
    queue.getIdAtOffset(1),
    queue.getIdAtOffset(-1),
  ].filter((neighborId) => neighborId !== id);
  prefetchTerms(neighborIds, changedIds);
}

/** Makes `id` the current term, ignoring the filters, and sends `event` to the state machine. */
export function goToTerm(id, event = "navigate") {
  queue.setCurrentId(rowsById.has(id) ? id : null);
  detourOriginId = undefined;
  // A pending write may decide the term's undecided parent, which changes its suggestions.
  if (getCachedTerm(id)?.awaited) evictTerm(id);
  discardDeferredNotice();
  sendEvent(event);
  scheduleRender();
  fetchCurrentTerm(new Set([id])).catch(showException);
}

/** Goes to a term at the curator's request. The notice about the previous term is then stale. */
export function browseToTerm(id) {
  clearNotice();
  goToTerm(id);
}

/** Goes to the first row that needs a decision, or else to the first row. */
export function goToFirstTerm(event) {
  queue.setCurrentId(null);
  goToTerm(queue.findNextOpenId() ?? queue.getIdAtOffset(0), event);
}

/** Goes to the next row that needs a decision, if there is one. */
export function goToNextOpenTerm() {
  const nextId = queue.findNextOpenId(detourOriginId);
  if (nextId) goToTerm(nextId);
}

/** Leaves a term that has got this decision: to an undecided term above it, or else onwards. */
export function continueAfterDecision({ id, parents = [] }) {
  const ancestorRows = parents.flatMap(findUndecidedAncestors);
  const parentRow = ancestorRows.find((row) => row.id !== id && !hasPendingWrite(row.id));
  if (!parentRow) return goToNextOpenTerm();
  const originId = detourOriginId ?? id;
  goToTerm(parentRow.id);
  detourOriginId = originId;
}

/** `externalIds` are the rows that another tab has changed. */
export function handleRowChanges(changedIds, externalIds) {
  const id = queue.getCurrentId();
  if (!rowsById.has(id)) {
    const needsUpdate = inputState !== "empty" || queue.getFilteredRows().length > 0;
    // In the loading state, the curator expects another term: on page load, or after an undo.
    if (needsUpdate) goToFirstTerm(inputState === "loading" ? "navigate" : "interrupt");
    return;
  }
  if (changedIds.size && selection) renderFamily(selection);
  if (externalIds.has(id)) {
    sendEvent("interrupt");
    showError(`${quoteText(rowsById.get(id).label)} was changed in another tab.`);
  }
  if (!isCurrentTerm(selection?.term)) sendEvent("invalidate");
  scheduleRender();
  if (changedIds.size || !getCachedTerm(id)) fetchCurrentTerm(changedIds).catch(showException);
}

/**
 * Returns to the term after a dialog has closed. Unless the term `isUnchanged` by the dialog, it
 * counts as on screen only after the next animation frame.
 */
export function resumeMainView(isUnchanged) {
  if (isUnchanged && isCurrentTerm(selection?.term)) sendEvent("render");
  scheduleRender();
}

/**
 * Sends `decision` and goes to the next term without waiting for the response. `outcomeText` is
 * shown only after the server has confirmed the decision.
 */
export function submitDecision(decision, outcomeText) {
  const label = quoteText(selection.term.label);
  discardDeferredNotice();
  saveDecisions([decision]).then(
    () => showNotice(`${label} ${outcomeText}.`),
    async (error) => {
      await syncRows();
      const message = `Not saved: ${label}. ${error.message}`;
      showError(message);
      // The current term must not change under an open dialog.
      if (isDialogOpen()) deferNotice(message, { isError: true });
      else if (rowsById.has(decision.id)) goToTerm(decision.id, "interrupt");
    },
  );
  continueAfterDecision(decision);
}

addStateListener(renderAcceptButton);
