// The links among the queue's terms. A row's `parent` is its chosen or else its proposed parent.

import { rowsById } from "./api/store.js";
import { isUndecided } from "./views/filters.js";

/** Returns the row of `conceptId` if that is a term which is not in the file yet. */
function getUnsavedRow(conceptId) {
  const row = rowsById.get(conceptId);
  return row?.state === "written" ? undefined : row;
}

/** Returns the undecided terms at or above `conceptId`, nearest first. */
export function findUndecidedAncestors(conceptId) {
  const rows = new Set();
  for (let row = getUnsavedRow(conceptId); row && !rows.has(row); row = getUnsavedRow(row.parent)) {
    rows.add(row);
  }
  return [...rows].filter(isUndecided);
}

export const compareLabels = new Intl.Collator("en", { numeric: true }).compare;
export const sortByLabel = (rows) => rows.toSorted((a, b) => compareLabels(a.label, b.label));

/**
 * Yields {row, depth} for `row` and the rows below it, depth first. `visitedRows` are omitted and
 * extended, because proposals can form a cycle.
 */
export function* walkFamily(row, rowsByParent, visitedRows, depth = 0) {
  if (visitedRows.has(row)) return;
  visitedRows.add(row);
  yield { row, depth };
  for (const child of sortByLabel(rowsByParent.get(row.id) ?? [])) {
    yield* walkFamily(child, rowsByParent, visitedRows, depth + 1);
  }
}

/**
 * Returns the selection's `descendants`, and its `siblings` with their descendants, as lists of
 * {row, depth}. They are the open terms and the accepted terms that link them. A term that is
 * selected as a parent is omitted with its branch.
 */
export function listFamily({ term, selectedOptions, isSynonym }) {
  const headRow = rowsById.get(term.id) ?? term;
  if (isSynonym || term.finding || term.state === "written" || !selectedOptions.length) {
    return { descendants: [], siblings: [] };
  }
  const parentIds = new Set(selectedOptions.flatMap(({ path }) => path.map(({ id }) => id)));
  const isMember = (row) =>
    ["open", "accepted"].includes(row.state) &&
    !(row.same || row.finding || row.status === "error" || row.conflicts.length) &&
    !parentIds.has(row.id);
  const rowsByParent = Map.groupBy([...rowsById.values()].filter(isMember), (row) => row.parent);
  const visitedRows = new Set();
  const listBranch = (row) => [...walkFamily(row, rowsByParent, visitedRows)];
  const descendants = listBranch(headRow).slice(1);
  const siblingRows = (!headRow.same && rowsByParent.get(headRow.parent)) || [];
  const openRows = siblingRows.filter((row) => row.state === "open");
  return { descendants, siblings: sortByLabel(openRows).flatMap(listBranch) };
}

/** The decision that accepts a row under its proposed parent. */
export function createAcceptDecision({ id, version, parent }) {
  return { id, version, action: "add", parents: parent === null ? [] : [parent] };
}
