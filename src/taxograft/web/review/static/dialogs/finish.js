// The Finish dialog: it previews the diff, and saves the taxonomy or downloads an export.

import { fetchDownload, getJson, postJson } from "../api/client.js";
import { rowsById, syncRows, waitForRequests } from "../api/store.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { showNotice } from "../notices.js";
import { goToTerm } from "../term-controller.js";
import { isUndecided } from "../views/filters.js";
import { getEntryNoun } from "../views/status.js";
import { openDialog } from "./lifecycle.js";

const CHANGE_NOUNS = {
  concepts: "new concept",
  synonyms: "synonym",
  parents: "added parent",
  details: "further detail",
  moves: "move",
};
const DIFF_HEADER_LINE_COUNT = 2;
const DIFF_ELEMENTS_BY_PREFIX = { "+": "ins", "-": "del", "@": "span.muted" };

const dialog = getElement("#finish");
const saveButton = getElement("#save");
const downloadButton = getElement("#download");
const downloadSelect = getElement("#download-kind");

/** The object URL of the last download. Revoking it at once could cancel that download. */
let downloadUrl = "";
let omissionRequestCount = 0;

export function openFinishDialog() {
  openDialog(dialog);
  runAction(loadPreview);
}

/** Runs `action`, and shows its error in the dialog if it fails. */
async function runAction(action) {
  const errorElement = dialog.querySelector(".error-message");
  errorElement.textContent = "";
  try {
    await action();
  } catch (error) {
    errorElement.textContent = error.message;
  }
}

async function loadPreview() {
  Object.assign(saveButton, { disabled: true, textContent: "Save" });
  downloadButton.disabled = true;
  setChildren(
    getElement("#finish-summary"),
    createElement("p.muted", {}, "Working out the changes…"),
  );
  setChildren(getElement("#diff"));
  setChildren(getElement("#download-notes"));
  await waitForRequests();
  const preview = await getJson("preview").catch((error) => {
    setChildren(getElement("#finish-summary"));
    throw error;
  });
  await syncRows();
  setChildren(getElement("#finish-summary"), createSummary(preview));
  // With no pending changes, the diff and the downloads are those of the last save.
  renderDiff(preview.saved ?? preview);
  saveButton.textContent = `Save to ${preview.target}`;
  saveButton.disabled = !preview.diff?.length || Boolean(preview.error);
  saveButton.onclick = () => runAction(() => saveTaxonomy(preview));
  downloadButton.disabled = false;
  downloadButton.onclick = () => runAction(() => downloadExport(preview));
  if (!preview.error) await loadOmissions();
}

/** Shows what the selected download leaves out. */
async function loadOmissions() {
  const requestNumber = ++omissionRequestCount;
  setChildren(getElement("#download-notes"));
  if (["file", "diff"].includes(downloadSelect.value)) return;
  const { warnings } = await getJson("omissions", { what: downloadSelect.value });
  if (requestNumber !== omissionRequestCount) return;
  setChildren(
    getElement("#download-notes"),
    warnings.map((warning) => createWarning(warning)),
  );
}

/** Posts an action on `preview`. If the server rejects it, the preview is reloaded. */
async function postPreviewAction(path, preview) {
  try {
    await postJson(path, { key: preview.key });
  } catch (error) {
    await loadPreview();
    throw error;
  }
}

async function saveTaxonomy(preview) {
  Object.assign(saveButton, { disabled: true, textContent: "Saving…" });
  await postPreviewAction("save", preview);
  await syncRows();
  dialog.close();
  showNotice(`Saved to ${preview.target}.`);
}

async function restoreMissingTerms(preview) {
  await postPreviewAction("restore", preview);
  await loadPreview();
}

async function downloadExport(preview) {
  try {
    const { fileName, blob } = await fetchDownload(downloadSelect.value, preview.key);
    URL.revokeObjectURL(downloadUrl);
    downloadUrl = URL.createObjectURL(blob);
    createElement("a", { href: downloadUrl, download: fileName }).click();
  } catch (error) {
    // Status 409 means that the preview is stale.
    if (error.status === 409) await loadPreview();
    throw error;
  }
}

function formatChangeCounts(counts) {
  const changes = Object.entries(counts).filter(([, count]) => count);
  return (
    changes.map(([kind, count]) => formatCount(count, CHANGE_NOUNS[kind])).join(", ") ||
    "No changes"
  );
}

const createWarning = (...children) => createElement("p.banner.warn", {}, children);

/** Returns a menu of the `owners` in the idranges file. */
function createOwnerMenu(owners) {
  const selectOwner = async (owner) => {
    await postJson("id-owner", { owner });
    await loadPreview();
  };
  const menu = createElement(
    "select",
    { "aria-label": "Owner of the id range" },
    owners.map((owner) => createElement("option", { value: owner }, owner)),
  );
  const onclick = () => runAction(() => selectOwner(menu.value));
  return [menu, createElement("button", { onclick }, "Use this range")];
}

function createSummary(preview) {
  const { counts, saved: lastSave, warnings, error } = preview;
  const { held: blockedCount, missing: missingCount, term: failedTermId } = preview;
  const rows = [...rowsById.values()];
  const undecidedCount = rows.filter(isUndecided).length;
  const obstacles = [
    rows.some((row) => row.conflicts.length) && "conflicts are settled",
    rows.some((row) => row.waiting) && "their parents in the queue are accepted",
  ].filter(Boolean);
  const createButton = (text, onclick) => createElement("button", { onclick }, text);
  const goToFailedTerm = () => {
    dialog.close();
    goToTerm(failedTermId);
  };
  return [
    counts &&
      createElement(
        "p",
        {},
        createElement("b", {}, `${formatChangeCounts(counts)}.`),
        lastSave &&
          ` The diff and downloads are of the last save: ${formatChangeCounts(lastSave.counts)}.`,
        undecidedCount > 0 &&
          ` Left for later: ${formatCount(undecidedCount, `undecided ${getEntryNoun()}`)}.`,
      ),
    blockedCount > 0 &&
      createWarning(
        `Left out until ${obstacles.join(" and ")}: ${formatCount(blockedCount, "decision")}.`,
      ),
    missingCount > 0 &&
      createWarning(
        `Saved before, but not found in the file: ${formatCount(missingCount, "term")}.`,
        createButton("Add again", () => runAction(() => restoreMissingTerms(preview))),
      ),
    warnings.map((warning) => createWarning(warning)),
    error &&
      createElement(
        "p.banner.bad",
        {},
        error,
        preview.owners && createOwnerMenu(preview.owners),
        rowsById.has(failedTermId) && createButton("Go to the term", goToFailedTerm),
      ),
  ];
}

function renderDiff({ diff: lines, more: omittedCount }) {
  const overflowNote =
    omittedCount > 0 &&
    createElement(
      "p",
      {},
      `${formatNumber(omittedCount)} more lines. Download the diff to see all.`,
    );
  setChildren(getElement("#diff"), lines?.map(createDiffLine), overflowNote);
}

function createDiffLine(line, index) {
  const selector = index < DIFF_HEADER_LINE_COUNT ? "span.muted" : DIFF_ELEMENTS_BY_PREFIX[line[0]];
  return createElement(selector ?? "span", {}, line);
}

downloadSelect.onchange = () => runAction(loadOmissions);
dialog.onclose = () => URL.revokeObjectURL(downloadUrl);
