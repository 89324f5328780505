// The title, progress and save status in the header, and the banners below it.

import { pendingWrites, reviewMetadata, rowsById, serverStatus } from "../api/store.js";
import { getElement } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";

export const getEntryNoun = () => (reviewMetadata.terms ? "term" : "finding");

/** A falsy `text` hides the banner. */
function renderBanner(banner, text) {
  banner.hidden = !text;
  const textElement = banner.querySelector("span") ?? banner;
  // A screen reader would announce the same text again if it were reassigned.
  if (text && textElement.textContent !== text) textElement.textContent = text;
}

export const renderAlert = (message) => renderBanner(getElement("#alarm"), message);

export function renderTitle() {
  const { taxonomy, terms } = reviewMetadata;
  document.title = `${taxonomy} – Taxograft review`;
  const source = terms === "-" ? "New terms" : terms;
  getElement("#title").textContent = terms ? `${source} → ${taxonomy}` : `Audit of ${taxonomy}`;
  getElement("[data-command=bulkAccept]").hidden = !terms;
}

export function renderProgress() {
  const counts = { open: 0, skipped: 0, accepted: 0, synonym: 0, moved: 0 };
  let conflictCount = 0;
  for (const row of rowsById.values()) {
    if (row.state in counts) counts[row.state] += 1;
    if (row.conflicts.length) conflictCount += 1;
  }
  const termCount = rowsById.size;
  const decidedCount = termCount - counts.open - counts.skipped;
  Object.assign(getElement("#progress"), { max: termCount || 1, value: decidedCount });
  getElement("#tally").textContent =
    `${formatNumber(decidedCount)} of ${formatNumber(termCount)} decided`;

  const conflictMessage =
    "The taxonomy or the term list has changed. Your decisions are kept, with " +
    `${formatCount(conflictCount, "conflict")} to settle.`;
  renderBanner(getElement("#conflicts"), conflictCount > 0 && conflictMessage);

  const changeCount = counts.accepted + counts.synonym + counts.moved;
  const isComplete = !counts.open && !conflictCount && changeCount > 0;
  const skippedSuffix = counts.skipped ? `, but for ${formatNumber(counts.skipped)} skipped` : "";
  renderBanner(
    getElement("#done"),
    isComplete && `Every ${getEntryNoun()} is decided${skippedSuffix}.`,
  );
}

export function renderSaveStatus() {
  const savedText = serverStatus.isBusy ? "Saved · updating suggestions" : "Saved";
  const idleText = serverStatus.isDisconnected ? "Not connected" : savedText;
  getElement("#saving").textContent = pendingWrites.length ? "Saving…" : idleText;
  renderAlert(serverStatus.alertMessage);
}
