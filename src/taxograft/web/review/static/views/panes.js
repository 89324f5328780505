// A narrow window shows either the queue or the term. layout.css follows the toggle's state.

import { getElement } from "../dom.js";
import { scrollToCurrentRow } from "./queue.js";

const toggleButton = getElement("[data-command=toggleQueue]");

export const isQueueExpanded = () => toggleButton.ariaExpanded === "true";

export function setQueueExpanded(isExpanded) {
  toggleButton.ariaExpanded = isExpanded;
  if (isExpanded) scrollToCurrentRow();
}
