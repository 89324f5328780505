// The concept picker: a dialog to search or browse the whole taxonomy.

import { getJson } from "../api/client.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { formatNumber, formatParentPath, PATH_SEPARATOR, quoteText } from "../format.js";
import { createBadges } from "../views/badges.js";
import { loadDialog, openDialog, sendDialogKey, submitDialog } from "./lifecycle.js";

const PAGE_KEY_STEP = 10;

const dialog = getElement("#picker");
const searchInput = getElement("#picker-text");
const listbox = getElement("#picker-list");

/** The argument of the last call to `openConceptPicker`. */
let settings = null;
/** The concept whose children are listed while there is no search text. */
let parentConcept = null;
let listedConcepts = [];
/** The position of `listedConcepts` among all results, and the number of those. */
let page = { offset: 0, endOffset: 0, total: 0 };
let activeIndex = 0;

/**
 * Opens the picker among the siblings of the primary option.
 *
 * @param {object} options
 * @param {string} options.title The text that precedes the term's label in the heading.
 * @param {boolean} options.isParent Whether to offer the top level and additional parents.
 * @param {Promise} options.selectionPromise Resolves to the selection, or to null to close.
 * @param {Function} options.onSubmit Called as `onSubmit({id, isAdditional}, isOpen)`.
 */
export function openConceptPicker(options) {
  settings = options;
  getElement("#picker-title").textContent = `${settings.title} …`;
  getElement("#picker-also").hidden = !settings.isParent;
  parentConcept = null;
  searchInput.value = "";
  for (const element of [listbox, getElement("#picker-path"), getElement("#picker-note")]) {
    setChildren(element);
  }
  openDialog(dialog, { mapKey });
  loadConcepts();
}

/**
 * Lists the search results or the children of `parentId` (null for the top level), and activates
 * `activeId` or else the result at `offset`. If `parentId` is undefined, it lists the siblings of
 * the primary option.
 */
function loadConcepts(parentId, activeId, offset = 0) {
  const { title, selectionPromise } = settings;
  const searchText = searchInput.value.trim();
  listedConcepts = [];
  const fetchConcepts = async () => {
    const selection = await selectionPromise;
    if (!selection) return null;
    if (selectionPromise === settings.selectionPromise) {
      getElement("#picker-title").textContent = `${title} ${quoteText(selection.term.label)}`;
    }
    if (parentId === undefined) {
      parentId = selection.primaryOption?.path.at(-2)?.id ?? null;
      activeId = searchText ? undefined : selection.primaryOption?.id;
    }
    const query = { text: searchText, under: parentId, active: activeId ?? null, offset };
    return getJson("concepts", { ...query, term: selection.term.id });
  };
  loadDialog(fetchConcepts, (response) => {
    if (!response) return dialog.close();
    renderConcepts(response, Boolean(searchText));
    const index = listedConcepts.findIndex((concept) => concept.id === activeId);
    setActiveIndex(index >= 0 ? index : offset - page.offset);
  });
}

function renderConcepts({ under, found, offset, total }, isSearch) {
  parentConcept = under;
  page = { offset, endOffset: offset + found.length, total };
  const isEndOfTopLevel = !isSearch && parentConcept.id === null && page.endOffset === total;
  listedConcepts = settings.isParent && isEndOfTopLevel ? [...found, parentConcept] : found;
  setChildren(getElement("#picker-path"), !isSearch && createBreadcrumbs(parentConcept.path));
  const items = listedConcepts.map((concept, index) => createConceptItem(concept, index, isSearch));
  setChildren(listbox, items);
  const emptyText = isSearch ? "No concept has such a name or id." : "Nothing is below it.";
  setChildren(getElement("#picker-note"), items.length ? createPager(page) : emptyText);
}

function createPager({ offset, endOffset, total }) {
  if (endOffset - offset === total) return null;
  const createButton = (text, position) =>
    createElement("button.link", { onclick: () => loadPage(position) }, text);
  return [
    `${formatNumber(offset + 1)}–${formatNumber(endOffset)} of ${formatNumber(total)}`,
    offset > 0 && createButton("‹ Previous", offset - 1),
    endOffset < total && createButton("Next ›", endOffset),
  ];
}

function createBreadcrumbs(path) {
  return [{ id: null, label: "Top" }, ...path].flatMap(({ id, label }, index) => [
    index > 0 && PATH_SEPARATOR,
    createElement("button.link", { tabIndex: -1, onclick: () => browseChildren(id) }, label),
  ]);
}

function createConceptItem(concept, index, showsPath) {
  const handleBrowseClick = (event) => {
    event.stopPropagation();
    browseChildren(concept.id);
  };
  const attributes = {
    id: `concept-${index}`,
    role: "option",
    onclick: (event) => (event.detail > 1 ? submitActiveConcept(false) : setActiveIndex(index)),
  };
  return createElement(
    "li",
    attributes,
    createElement("span.name", {}, concept.label, " ", createBadges(concept)),
    concept.size > 0 &&
      createElement(
        "span.open",
        { onclick: handleBrowseClick },
        `${formatNumber(concept.size)} below ›`,
      ),
    showsPath && createElement("span.path", {}, formatParentPath(concept)),
    createElement("span.reason", {}, concept.definition),
  );
}

/** `index` is clamped to the list. */
function setActiveIndex(index) {
  activeIndex = Math.max(0, Math.min(listedConcepts.length - 1, index));
  const activeItem = listbox.children[activeIndex];
  for (const item of listbox.children) item.setAttribute("aria-selected", item === activeItem);
  searchInput.setAttribute("aria-activedescendant", activeItem?.id ?? "");
  activeItem?.scrollIntoView({ block: "nearest" });
  searchInput.focus();
}

/** Loads the adjacent page if the step leads out of this one. */
function moveActiveIndex(step) {
  const { offset, endOffset, total } = page;
  const position = Math.max(0, offset + activeIndex + step);
  if (position < offset || (position >= endOffset && endOffset < total)) loadPage(position);
  else setActiveIndex(activeIndex + step);
}

function loadPage(offset) {
  loadConcepts(parentConcept.id, undefined, offset);
}

function browseChildren(parentId, activeId) {
  searchInput.value = "";
  loadConcepts(parentId, activeId);
}

function browseActiveConcept() {
  const concept = listedConcepts[activeIndex];
  if (concept?.size) browseChildren(concept.id);
}

function browseParentLevel() {
  if (parentConcept?.id) browseChildren(parentConcept.path.at(-2)?.id ?? null, parentConcept.id);
}

function submitActiveConcept(isAdditional) {
  const concept = listedConcepts[activeIndex];
  if (concept)
    submitDialog((isOpen) => settings.onSubmit({ id: concept.id, isAdditional }, isOpen));
}

function getListAction(event) {
  // The left and right arrow keys move the caret for as long as there is text to move through.
  const isCaretAtEnd = searchInput.selectionStart === searchInput.value.length;
  return {
    ArrowDown: () => moveActiveIndex(1),
    ArrowUp: () => moveActiveIndex(-1),
    PageDown: () => moveActiveIndex(PAGE_KEY_STEP),
    PageUp: () => moveActiveIndex(-PAGE_KEY_STEP),
    ArrowRight: isCaretAtEnd && browseActiveConcept,
    ArrowLeft: !searchInput.value && browseParentLevel,
    Enter: () => submitActiveConcept(event.shiftKey),
  }[event.key];
}

/** Emulates the browser's default action, for a buffered key that edits text or moves the caret. */
function getEditAction({ key }) {
  const replaceText = (text, deleteCount) => {
    const start = Math.max(searchInput.selectionStart - deleteCount, 0);
    searchInput.setRangeText(text, start, searchInput.selectionEnd, "end");
    handleSearchInput();
  };
  const moveCaret = (offset) => {
    const position = Math.max(searchInput.selectionStart + offset, 0);
    searchInput.setSelectionRange(position, position);
  };
  if (key.length === 1) return () => replaceText(key, 0);
  return {
    Backspace: () => replaceText("", 1),
    ArrowLeft: () => moveCaret(-1),
    ArrowRight: () => moveCaret(1),
  }[key];
}

/** A list action needs the concepts that the preceding keys requested. An edit action does not. */
function mapKey(event) {
  const listAction = getListAction(event);
  const run = listAction || getEditAction(event);
  return run && { run, needsData: Boolean(listAction) };
}

function handleSearchInput() {
  loadConcepts(parentConcept?.id);
}

searchInput.oninput = handleSearchInput;
getElement("#picker-choose").onclick = () => sendDialogKey({ key: "Enter", shiftKey: false });
getElement("#picker-also").onclick = () => sendDialogKey({ key: "Enter", shiftKey: true });
