// The queue: a virtualized list or tree of terms. Only the lines in the viewport are in the DOM, so
// the rendering time does not depend on the number of terms.

import { hasPendingWrite, rowsById } from "../api/store.js";
import { getElement, setChildren } from "../dom.js";
import { arrangeAsList, arrangeAsTree } from "./arrangement.js";
import { filterRows, hasStatusFilter } from "./filters.js";
import { createHeadingElement, createRowElement } from "./queue-lines.js";

// The number of lines that are rendered beyond each edge of the viewport.
const OVERSCAN_LINE_COUNT = 5;
// These must equal `--line-height` in queue.css.
const LINE_HEIGHTS_REM = { list: 3.25, tree: 2 };
const REM_PX = parseFloat(getComputedStyle(document.documentElement).fontSize);
// The URL keeps the arrangement across a reload.
const TREE_FRAGMENT = "#tree-view";

const viewport = getElement("#queue");
const lineContainer = getElement("#rows");

let isTree = location.hash === TREE_FRAGMENT;
/** The rows that pass the filters with their headings, and the rows alone, in display order. */
let lines = [];
let filteredRows = [];
let currentId = null;
let renderedHtml = "";
let isRenderScheduled = false;

export const getCurrentId = () => currentId;
export const getFilteredRows = () => filteredRows;
export const passesFilters = (id) => filteredRows.some((row) => row.id === id);

const getLineHeight = () => LINE_HEIGHTS_REM[isTree ? "tree" : "list"] * REM_PX;
const arrangeRows = (rows) => (isTree ? arrangeAsTree : arrangeAsList)(rows);
const extractRows = (arrangedLines) => arrangedLines.map((line) => line.row).filter(Boolean);
const findLineIndex = (id) => lines.findIndex((line) => line.row?.id === id);

/** Returns the index of row `id` or, if it is filtered out, the midpoint of its neighbors'. */
function getRowPosition(id) {
  const findIndex = (rows) => rows.findIndex((row) => row.id === id);
  const index = findIndex(filteredRows);
  if (index >= 0) return index;
  return rowsById.has(id) ? findIndex(extractRows(arrangeRows(filterRows(id)))) - 0.5 : -0.5;
}

/** Filters and arranges the rows again. The current row keeps its position on screen. */
export function updateFilteredRows() {
  const oldIndex = findLineIndex(currentId);
  lines = arrangeRows(filterRows());
  filteredRows = extractRows(lines);
  getElement("[data-command=toggleTree]").ariaPressed = isTree;
  document.body.classList.toggle("tree-view", isTree);
  lineContainer.style.height = `${lines.length * getLineHeight()}px`;
  const newIndex = findLineIndex(currentId);
  if (oldIndex >= 0 && newIndex >= 0 && newIndex !== oldIndex) {
    viewport.scrollTop += (newIndex - oldIndex) * getLineHeight();
  }
  scheduleRender();
}

export function toggleTree() {
  isTree = !isTree;
  history.replaceState(null, "", isTree ? TREE_FRAGMENT : location.pathname + location.search);
  updateFilteredRows();
  scrollToCurrentRow();
}

export function setCurrentId(id) {
  currentId = id;
  scrollToCurrentRow();
}

/** Scrolls the current row, or its neighbor, into view with a margin of up to two lines. */
export function scrollToCurrentRow() {
  const lineHeight = getLineHeight();
  const nearestRow = filteredRows[Math.ceil(getRowPosition(currentId))] ?? filteredRows.at(-1);
  const rowTop = findLineIndex(nearestRow?.id) * lineHeight;
  const margin = Math.min(2 * lineHeight, (viewport.clientHeight - lineHeight) / 2);
  const minScrollTop = rowTop + lineHeight + margin - viewport.clientHeight;
  const maxScrollTop = rowTop - margin;
  viewport.scrollTop = Math.min(maxScrollTop, Math.max(minScrollTop, viewport.scrollTop));
  scheduleRender();
}

/** Returns the id at `offset` rows from the current row, clamped to the list, or null if empty. */
export function getIdAtOffset(offset) {
  const index = (offset > 0 ? Math.floor : Math.ceil)(getRowPosition(currentId)) + offset;
  return filteredRows[Math.max(0, Math.min(filteredRows.length - 1, index))]?.id ?? null;
}

/** Returns the ids of the `maxCount` rows after `startId` that need a decision, wrapping around. */
export function findNextOpenIds(maxCount, startId = currentId) {
  const ids = [];
  // A curator who filters by status, or returns to a skipped term, is going through those terms.
  const includesAll = hasStatusFilter();
  const states = rowsById.get(currentId)?.state === "skipped" ? ["open", "skipped"] : ["open"];
  const startIndex = Math.floor(getRowPosition(startId)) + 1;
  for (let offset = 0; offset < filteredRows.length && ids.length < maxCount; offset++) {
    const row = filteredRows[(startIndex + offset) % filteredRows.length];
    const needsDecision = includesAll || states.includes(row.state) || row.conflicts.length > 0;
    if (needsDecision && row.id !== currentId && !hasPendingWrite(row.id)) ids.push(row.id);
  }
  return ids;
}

export const findNextOpenId = (startId) => findNextOpenIds(1, startId)[0];

export function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  requestAnimationFrame(renderQueue);
}

function renderQueue() {
  isRenderScheduled = false;
  getElement("#outside-filters").hidden = !rowsById.has(currentId) || passesFilters(currentId);
  const lineHeight = getLineHeight();
  const startIndex = Math.max(0, Math.floor(viewport.scrollTop / lineHeight) - OVERSCAN_LINE_COUNT);
  const lineCount = Math.ceil(viewport.clientHeight / lineHeight) + 2 * OVERSCAN_LINE_COUNT;
  const visibleLines = lines.slice(startIndex, startIndex + lineCount);
  let rowNumber = filteredRows.indexOf(extractRows(visibleLines)[0]);
  const elements = visibleLines.map((line) =>
    line.heading
      ? createHeadingElement(line.heading)
      : createRowElement(line, {
          "aria-selected": line.row.id === currentId,
          "aria-posinset": ++rowNumber,
          "aria-setsize": filteredRows.length,
        }),
  );
  // Unchanged rows are not replaced, or a screen reader would announce the current row again.
  const html = startIndex + elements.map((element) => element.outerHTML).join();
  if (html === renderedHtml) return;
  renderedHtml = html;
  lineContainer.style.paddingTop = `${startIndex * lineHeight}px`;
  setChildren(lineContainer, elements);
  const currentElement = lineContainer.querySelector("[aria-selected=true]");
  if (currentElement) viewport.setAttribute("aria-activedescendant", currentElement.id);
  else viewport.removeAttribute("aria-activedescendant");
}

viewport.onscroll = scheduleRender;
new ResizeObserver(scheduleRender).observe(viewport);
