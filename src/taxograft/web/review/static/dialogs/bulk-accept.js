// The "Accept many" dialog: it accepts every term at or above a confidence threshold, and first
// shows the expected number of errors.

import {
  pendingWrites,
  reviewMetadata,
  saveDecisions,
  syncRows,
  waitForRequests,
} from "../api/store.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { createAcceptDecision, findUndecidedAncestors } from "../families.js";
import { formatCount, formatNumber, formatPercentage, toPercentage } from "../format.js";
import { deferNotice, showError } from "../notices.js";
import { goToNextOpenTerm } from "../term-controller.js";
import { hasActiveFilters, isOpenPlacement } from "../views/filters.js";
import { getFilteredRows } from "../views/queue.js";
import { loadDialog, openDialog, submitDialog } from "./lifecycle.js";

// The dialog lists this many of the terms, those with the lowest confidence.
const MAX_LISTED_TERMS = 5;

const dialog = getElement("#bulk");
const form = dialog.querySelector("form");
const thresholdInput = form.elements.minConfidence;
const acceptButton = getElement("#bulk-accept");

export function openBulkAcceptDialog() {
  if (!reviewMetadata.terms) return showError("Each finding needs a decision of its own.");
  if (!reviewMetadata.calibrated) {
    return showError("This method’s scores are not probabilities, so errors cannot be estimated.");
  }
  // This is a snapshot, so that the accepted rows are exactly the rows that were counted.
  let eligibleRows = [];
  let ancestorsByRow = new Map();
  const getMatchingRows = () => {
    const rows = eligibleRows.filter((row) => toPercentage(row.confidence) >= thresholdInput.value);
    const rowSet = new Set(rows);
    return rows.filter((row) => ancestorsByRow.get(row).every((ancestor) => rowSet.has(ancestor)));
  };
  const snapshotRows = () => {
    eligibleRows = getFilteredRows().filter(isOpenPlacement);
    eligibleRows.sort((a, b) => b.confidence - a.confidence);
    ancestorsByRow = new Map(eligibleRows.map((row) => [row, findUndecidedAncestors(row.parent)]));
    // Proposals that form a cycle need the curator's decision.
    eligibleRows = eligibleRows.filter((row) => !ancestorsByRow.get(row).includes(row));
    renderSummary(getMatchingRows());
  };
  form.oninput = () => renderSummary(getMatchingRows());
  form.onsubmit = (event) => {
    event.preventDefault();
    submitDialog(async (isOpen) => {
      const decisions = getMatchingRows().map(createAcceptDecision);
      await saveDecisions(decisions).catch(async (error) => {
        await syncRows(); // Another attempt must not repeat the outdated versions.
        if (isOpen()) snapshotRows();
        throw error;
      });
      if (isOpen()) goToNextOpenTerm();
      deferNotice(
        `${formatCount(decisions.length, "term")} accepted. One undo takes them all back.`,
      );
    });
  };
  renderSummary([]);
  openDialog(dialog);
  thresholdInput.select();
  loadDialog(() => pendingWrites.length && waitForRequests(), snapshotRows);
}

/** `rows` are in descending order of confidence. */
function renderSummary(rows) {
  const expectedErrorCount = rows.reduce((sum, row) => sum + 1 - row.confidence, 0);
  const maximumFractionDigits = expectedErrorCount < 1 ? 2 : 1;
  setChildren(
    getElement("#bulk-outcome"),
    createStatistic(formatNumber(rows.length), rows.length === 1 ? "term" : "terms"),
    createStatistic(
      expectedErrorCount.toLocaleString("en", { maximumFractionDigits }),
      "expected errors",
    ),
  );
  const filterNote = hasActiveFilters() ? "Only terms that pass the queue’s filters count. " : "";
  getElement("#bulk-scope").textContent =
    `${filterNote}Each goes under its first candidate. If that is a new term, it must be accepted too. ` +
    "Skipped terms, duplicates and misfits are left for you.";
  setChildren(getElement("#bulk-weakest"), rows.slice(-MAX_LISTED_TERMS).map(createTermItem));
  acceptButton.textContent = `Accept ${formatCount(rows.length, "term")}`;
  acceptButton.disabled = !rows.length;
}

function createStatistic(value, label) {
  return createElement("span", {}, createElement("b", {}, value), ` ${label} `);
}

function createTermItem(row) {
  return createElement(
    "li",
    {},
    `${formatPercentage(row.confidence)} `,
    createElement("b", {}, row.label),
    ` under ${row.path.at(-1) ?? "the top level"}`,
  );
}
