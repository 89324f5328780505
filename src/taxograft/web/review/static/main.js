// The entry point of the review page. It connects the views to the store and loads the review.

import { NO_ANSWER_MESSAGE } from "./api/client.js";
import { addStoreListener, loadReview, reviewMetadata, serverStatus } from "./api/store.js";
import { getElement } from "./dom.js";
import { bindInputHandlers } from "./input/handlers.js";
import { clearNotice, retractNotice, showNotice } from "./notices.js";
import { browseToTerm, goToFirstTerm, handleRowChanges } from "./term-controller.js";
import { isExactMatch, renderBranchFilter, renderStatusFilter } from "./views/filters.js";
import * as queue from "./views/queue.js";
import { renderAlert, renderProgress, renderSaveStatus, renderTitle } from "./views/status.js";

addStoreListener((changedIds, externalIds) => {
  renderSaveStatus();
  if (!serverStatus.isDisconnected) retractNotice(NO_ANSWER_MESSAGE);
  if (changedIds.size) {
    renderProgress();
    // The options of a focused menu are left alone, because the menu may be open.
    if (document.activeElement !== getElement("#status")) renderStatusFilter();
    queue.updateFilteredRows();
  }
  queue.scheduleRender();
  handleRowChanges(changedIds, externalIds);
});

// An excluded term is replaced only when the filters change, not when the term itself changes.
getElement(".filters").oninput = ({ target }) => {
  queue.updateFilteredRows();
  const namedRow =
    target.id === "search" && target.value && queue.getFilteredRows().find(isExactMatch);
  if (namedRow) return browseToTerm(namedRow.id);
  if (queue.passesFilters(queue.getCurrentId())) return;
  clearNotice();
  goToFirstTerm();
};
getElement("#status").onpointerdown = renderStatusFilter;
// Counting the terms of every branch is too slow to repeat after each decision.
getElement("#branch").onfocus = renderBranchFilter;
getElement("#branch").onpointerdown = renderBranchFilter;
bindInputHandlers();

try {
  await loadReview();
  renderBranchFilter();
  const acceptHint = reviewMetadata.terms ? "accepts" : "moves it under";
  // A phone has no keys.
  if (!matchMedia("(pointer: coarse), (width < 42rem)").matches) {
    showNotice(
      `Enter ${acceptHint} the selected candidate, and a digit another. Press ? for all keys.`,
    );
  }
  renderTitle();
} catch (error) {
  renderAlert(error.message);
}
