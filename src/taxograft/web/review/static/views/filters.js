// The queue's filters: the search text, the status and the branch of the taxonomy.

import { rowsById } from "../api/store.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";

export const STATUS_LABELS = {
  conflict: "Conflict",
  confident: "Confident",
  review: "Needs review",
  exists: "Already exists",
  no_fit: "No fit",
  error: "Error",
  misplaced: "Misplaced",
  duplicate: "Duplicate",
  no_parent: "No parent",
  skipped: "Skipped",
  waiting: "Waits for parent",
  accepted: "Accepted",
  moved: "Moved",
  dismissed: "Dismissed",
  synonym: "Synonym",
  rejected: "Rejected",
  written: "In the file",
};

// A branch below the first two levels is listed only if it holds this fraction of the terms.
const MIN_BRANCH_FRACTION = 0.01;

const searchInput = getElement("#search");
const statusSelect = getElement("#status");
const branchSelect = getElement("#branch");

/** Returns a key of STATUS_LABELS: a conflict, else the decision, else the placement's status. */
export function getDisplayStatus(row) {
  if (row.conflicts.length) return "conflict";
  if (row.waiting) return "waiting";
  return row.state === "open" ? row.status : row.state;
}

export const isUndecided = (row) => row.state === "open" || row.state === "skipped";

/** Whether `row` is open, has no conflict, and is suggested as a new concept with a confidence. */
export const isOpenPlacement = (row) => ["confident", "review"].includes(getDisplayStatus(row));

export const hasStatusFilter = () => Boolean(statusSelect.value);
export const hasActiveFilters = () =>
  Boolean(searchInput.value || statusSelect.value || branchSelect.value);

/** Removes diacritics and converts to lower case. */
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function getSearchText(row) {
  row.searchText ??= normalizeText(`${row.label} ${row.definition}`);
  return row.searchText;
}

/** Whether the search text is the whole label of `row`. */
export const isExactMatch = (row) =>
  normalizeText(row.label) === normalizeText(searchInput.value.trim());

function matchesStatus(row, status) {
  return status === "undecided" ? isUndecided(row) : getDisplayStatus(row) === status;
}

/** Returns a new array of the rows that pass all filters, and of row `includedId` in any case. */
export function filterRows(includedId) {
  const searchWords = normalizeText(searchInput.value).split(/\s+/).filter(Boolean);
  const status = statusSelect.value;
  const branchPath = JSON.parse(branchSelect.value || "[]");
  return [...rowsById.values()].filter(
    (row) =>
      row.id === includedId ||
      ((!status || matchesStatus(row, status)) &&
        branchPath.every((label, depth) => row.path[depth] === label) &&
        searchWords.every((word) => getSearchText(row).includes(word))),
  );
}

/** Sets the status filter and clears the other filters. */
export function filterByStatus(status) {
  searchInput.value = "";
  branchSelect.value = "";
  renderStatusFilter();
  statusSelect.value = status;
  statusSelect.dispatchEvent(new Event("input", { bubbles: true }));
}

export function renderStatusFilter() {
  const rows = [...rowsById.values()];
  const rowsByStatus = Object.groupBy(rows, getDisplayStatus);
  renderMenu(statusSelect, "Any status", [
    { value: "undecided", label: "Undecided", rowCount: rows.filter(isUndecided).length },
    ...Object.entries(STATUS_LABELS).map(([value, label]) => ({
      value,
      label,
      rowCount: rowsByStatus[value]?.length ?? 0,
    })),
  ]);
}

export function renderBranchFilter() {
  const minRowCount = rowsById.size * MIN_BRANCH_FRACTION;
  renderMenu(branchSelect, "Any branch", listBranches([...rowsById.values()], [], minRowCount));
}

/** Returns a menu item for each branch below `parentPath`, in depth-first order. */
function listBranches(rows, parentPath, minRowCount) {
  const depth = parentPath.length;
  const descendantRows = rows.filter((row) => row.path.length > depth);
  return [...Map.groupBy(descendantRows, (row) => row.path[depth])]
    .filter(([, branchRows]) => depth < 2 || branchRows.length >= minRowCount)
    .sort(([a], [b]) => a.localeCompare(b))
    .flatMap(([label, branchRows]) => {
      const path = [...parentPath, label];
      const menuItem = {
        value: JSON.stringify(path),
        label: "\u00a0\u00a0".repeat(depth) + label,
        rowCount: branchRows.length,
      };
      return [menuItem, ...listBranches(branchRows, path, minRowCount)];
    });
}

/** Lists the `menuItems` that have rows. The selected option is kept even if it has none. */
function renderMenu(select, defaultLabel, menuItems) {
  const selectedOption = select.value && select.selectedOptions[0];
  const options = menuItems
    .filter(({ value, rowCount }) => rowCount || value === select.value)
    .map(({ value, label, rowCount }) =>
      createElement("option", { value }, `${label} (${formatNumber(rowCount)})`),
    );
  const isSelectionMissing =
    selectedOption && !options.some((option) => option.value === selectedOption.value);
  const defaultOption = createElement("option", { value: "" }, defaultLabel);
  setChildren(select, defaultOption, options, isSelectionMissing && selectedOption);
  select.value = selectedOption ? selectedOption.value : "";
}
