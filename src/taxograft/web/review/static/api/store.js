// The client-side copy of the review, kept current by polling. A row is the queue's summary of one
// term. Rows change only in response to the server: there are no optimistic updates.

import { getJson, postJson, setReviewId } from "./client.js";

const POLL_INTERVAL_MS = 1000;
const BUSY_POLL_INTERVAL_MS = 200;

export const rowsById = new Map();
/**
 * The writes that await a response, in order. `termIds` is the set of terms that a write changes,
 * or null if unknown. `restoredVersion` is the version that an undo restores.
 */
export const pendingWrites = [];
/** The response of `GET api/review`: `taxonomy`, `terms` (null in an audit) and `calibrated`. */
export const reviewMetadata = {};
/** `isBusy` means that the server is updating suggestions. */
export const serverStatus = { isBusy: false, isDisconnected: false, alertMessage: "" };

const listeners = [];
/** The server returns the rows that changed after `clock`, or all rows if `epoch` is outdated. */
let syncCursor = { epoch: "", clock: 0 };
/** Entries are {stepId, termId, previousVersion}. Steps before page load have only `stepId`. */
let undoStack = [];
let lastRequest = Promise.resolve();
let pollTimer;

/** `listener(changedIds, externalIds)` receives two sets. Another tab changed the second. */
export const addStoreListener = (listener) => listeners.push(listener);

function notifyListeners({ changedIds = [], externalIds = [] } = {}) {
  for (const listener of listeners) listener(new Set(changedIds), new Set(externalIds));
}

/** Runs requests one at a time, so that responses are applied in the server's order. */
function enqueueRequest(sendRequest) {
  const result = lastRequest.then(sendRequest);
  lastRequest = result.catch(() => {});
  return result;
}

/** Resolves once every request enqueued so far has completed. */
export const waitForRequests = () => lastRequest;

/** Merges `response` into the store. `writtenIds` are the terms that this tab has just changed. */
function applyChanges(response, writtenIds = []) {
  const localIds = new Set(writtenIds);
  const isExternalChange = ({ id, version }) =>
    !localIds.has(id) && rowsById.has(id) && rowsById.get(id).version !== version;
  const externalIds = response.rows.filter(isExternalChange).map((row) => row.id);
  if (response.epoch !== syncCursor.epoch) rowsById.clear();
  for (const row of response.rows) rowsById.set(row.id, row);
  for (const id of response.dropped) rowsById.delete(id);
  syncCursor = { epoch: response.epoch, clock: response.clock };
  Object.assign(serverStatus, {
    isBusy: response.busy,
    isDisconnected: false,
    alertMessage: response.warning,
  });
  return { changedIds: [...response.rows.map((row) => row.id), ...response.dropped], externalIds };
}

function schedulePoll() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(syncRows, serverStatus.isBusy ? BUSY_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
}

/** Fetches the changed rows. A failure is recorded in `serverStatus` and is not thrown. */
export function syncRows() {
  return enqueueRequest(async () => {
    let changes;
    try {
      changes = applyChanges(await getJson("queue", syncCursor));
    } catch (error) {
      Object.assign(serverStatus, {
        isBusy: false,
        isDisconnected: true,
        alertMessage: error.message,
      });
    }
    schedulePoll();
    notifyListeners(changes);
  });
}

export async function loadReview() {
  const { review: reviewId, steps: stepIds, ...metadata } = await getJson("review");
  Object.assign(reviewMetadata, metadata);
  setReviewId(reviewId);
  undoStack = stepIds.map((stepId) => ({ stepId }));
  await syncRows();
}

/** `getBody` is called when the request is sent, since the body may depend on earlier writes. */
function sendWrite(path, getBody, termIds, restoredVersion) {
  pendingWrites.push({ termIds: termIds && new Set(termIds), restoredVersion });
  notifyListeners();
  return enqueueRequest(async () => {
    let changes;
    try {
      const response = await postJson(path, { ...getBody(), ...syncCursor });
      if (response.step) {
        const [termId] = termIds;
        const previousVersion = rowsById.get(termId)?.version;
        undoStack.push({ stepId: response.step, termId, previousVersion });
      }
      changes = applyChanges(response, response.undone ?? termIds);
      return response;
    } finally {
      pendingWrites.shift();
      schedulePoll();
      notifyListeners(changes);
    }
  });
}

export const hasPendingWrite = (id) => pendingWrites.some(({ termIds }) => termIds?.has(id));

/** Returns the version of term `id` after the pending writes, or undefined if unknown. */
export function getExpectedVersion(id) {
  const lastWrite = pendingWrites.findLast(({ termIds }) => !termIds || termIds.has(id));
  return lastWrite ? lastWrite.restoredVersion : rowsById.get(id)?.version;
}

/** Saves `decisions`, each {id, version, action, parents, children}, as one undo step. */
export function saveDecisions(decisions) {
  const termIds = decisions.map((decision) => decision.id);
  return sendWrite("decide", () => ({ choices: decisions }), termIds);
}

export function saveEditedTerm({ id, version }, fields) {
  return sendWrite("edit", () => ({ id, version, term: fields }), [id]);
}

export const saveNewTerm = (fields) => sendWrite("add", () => ({ term: fields }), []);

/** Returns the {termId, previousVersion} that an undo would restore, or null if unknown. */
export function getUndoTarget() {
  const step = undoStack.at(-1);
  return !pendingWrites.length && rowsById.has(step?.termId) ? step : null;
}

/**
 * Undoes this tab's last step, or else the last step from before the page was loaded. Resolves to
 * the ids of the affected terms.
 */
export async function undoLastStep() {
  const target = getUndoTarget();
  let poppedStep;
  const getBody = () => {
    poppedStep = undoStack.pop();
    if (!poppedStep) throw new Error("There is nothing to undo.");
    return { step: poppedStep.stepId };
  };
  try {
    const termIds = target && [target.termId];
    const response = await sendWrite("undo", getBody, termIds, target?.previousVersion);
    return response.undone;
  } catch (error) {
    // The undo can be retried, unless status 409 reports that another tab has superseded the step.
    if (poppedStep && error.status !== 409) undoStack.push(poppedStep);
    throw error;
  }
}

addEventListener("beforeunload", (event) => {
  if (pendingWrites.length) event.preventDefault();
});
