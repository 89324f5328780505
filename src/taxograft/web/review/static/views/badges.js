// The badges that follow the label of a term or a concept.

import { hasPendingWrite } from "../api/store.js";
import { createElement } from "../dom.js";
import { formatPercentage } from "../format.js";
import { getDisplayStatus, isOpenPlacement, STATUS_LABELS } from "./filters.js";

export function createStatusBadge(row) {
  const status = getDisplayStatus(row);
  const text = isOpenPlacement(row) ? formatPercentage(row.confidence) : STATUS_LABELS[status];
  return createElement(`span.badge.${status}`, {}, hasPendingWrite(row.id) ? "Saving…" : text);
}

export function createBadges(concept) {
  const createBadge = (className, text, title) =>
    createElement(`span.badge.${className}`, { title }, text);
  const importTitle = `Imported from ${concept.imported}. It can be a parent, but is never edited.`;
  const badges = [
    concept.new && createBadge("accepted", "New", "An accepted term that is not saved yet."),
    concept.queued && createBadge("review", "In the queue", "If you choose it, it comes up next."),
    concept.present && createBadge("plain", "Present parent", "Choose it to change nothing."),
    concept.imported && createBadge("plain", "Imported", importTitle),
    createIdLabel(concept),
  ];
  return badges.filter(Boolean).flatMap((badge) => [badge, " "]);
}

/** Shortens an IRI to its local name, and omits an id that is provisional or repeats the label. */
function createIdLabel({ id, label, new: isNew, queued: isQueued }) {
  if (!id || isNew || isQueued || id.replaceAll("_", " ").endsWith(label)) return null;
  return createElement("small.id", { title: id }, id.replace(/^\w+:\/\/.*[/#](?=.)/, ""));
}
