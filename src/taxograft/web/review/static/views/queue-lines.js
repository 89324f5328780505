// The elements of the queue's lines.

import { createElement } from "../dom.js";
import { PATH_SEPARATOR } from "../format.js";
import { hasPosition } from "./arrangement.js";
import { createStatusBadge } from "./badges.js";
import { getDisplayStatus } from "./filters.js";

const MAX_INDENT_DEPTH = 6;

/** Screen readers skip a heading, since each row states its own position. */
export function createHeadingElement({ label, path }) {
  return createElement(
    "div.group",
    { "aria-hidden": true, title: [...path, label].join(PATH_SEPARATOR) },
    createElement("b", {}, label),
    path.length > 0 && createElement("span.path", {}, `in ${path.toReversed().join(" ‹ ")}`),
  );
}

/** `depth` is undefined in the list. `position` holds the row's ARIA attributes. */
export function createRowElement({ row, depth }, position) {
  const status = getDisplayStatus(row);
  const element = createElement(
    `div.row.${status}`,
    { id: `row-${row.id}`, role: "option", "data-id": row.id, title: row.label, ...position },
    createElement("span.name", {}, row.label || "(no label)"),
    createStatusBadge(row),
    createElement(depth >= 0 ? "span.visually-hidden" : "span.placement", {}, formatPlacement(row)),
  );
  if (depth) element.style.setProperty("--depth", Math.min(depth, MAX_INDENT_DEPTH));
  return element;
}

function formatPlacement(row) {
  if (!hasPosition(row) || (row.conflicts.length && !row.path.length)) return "";
  const conceptLabel = row.path.at(-1);
  const presentLabels = row.finding?.from;
  if (presentLabels && row.state !== "written" && presentLabels[0] !== conceptLabel) {
    return `to ${conceptLabel ?? "the top level"}, from ${presentLabels[0] ?? "the top level"}`;
  }
  return conceptLabel ? `${row.same ? "same as" : "under"} ${conceptLabel}` : "at the top level";
}
