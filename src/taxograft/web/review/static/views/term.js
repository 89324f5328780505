// The view of the current term: its definition, banners, options and suggested children.

import { reviewMetadata, rowsById } from "../api/store.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { formatParentPath, formatPercentage } from "../format.js";
import { createBadges } from "./badges.js";
import { renderFamily } from "./family.js";
import { getDisplayStatus, STATUS_LABELS } from "./filters.js";
import { createBanners } from "./term-banners.js";
import { createTree } from "./tree.js";

/** `selection` is null if there is no term. `onChange()` is called after a control modifies it. */
export function renderTerm(selection, onChange) {
  getElement("#term").hidden = !selection;
  getElement("#nothing").hidden = Boolean(selection);
  const isFinding = selection ? Boolean(selection.term.finding) : !reviewMetadata.terms;
  document.body.classList.toggle("finding", isFinding);
  getElement("#reject").textContent = isFinding ? "Dismiss" : "Reject";
  getElement("#nothing").textContent = describeEmptyQueue();
  if (!selection) return;
  renderFamily(selection);
  const { term, options, primaryOption } = selection;
  const createHandler = (mutate) => () => {
    mutate();
    onChange();
  };
  const optionElements = options.map((option, index) =>
    createOptionElement(selection, option, index, createHandler),
  );
  const moveElements = term.children.map((concept, index) =>
    createMoveElement(selection, concept, index, createHandler),
  );
  const movesTitle = ["Concepts to move under it ", createElement("kbd", {}, "M")];
  setChildren(getElement("#about"), createHeading(term), createBanners(term));
  setChildren(getElement("#choices"), createFieldset("Candidates", optionElements));
  setChildren(getElement("#children"), createFieldset(movesTitle, moveElements));
  getElement("#place").hidden = !primaryOption;
  setChildren(getElement("#tree"), createTree(selection), createConceptDefinition(primaryOption));
}

function describeEmptyQueue() {
  if (rowsById.size) return "Nothing in the queue passes these filters.";
  return reviewMetadata.terms ? "There are no terms yet." : "The audit has no findings.";
}

function createFieldset(title, items) {
  if (!items.length) return null;
  const legend = createElement("legend", {}, createElement("h3", {}, title));
  return createElement("fieldset", {}, legend, items);
}

function createConceptDefinition(concept) {
  if (!concept?.definition) return null;
  const label = createElement("b", {}, concept.label);
  return createElement("p.concept-definition", {}, label, `: ${concept.definition}`);
}

function createHeading(term) {
  const status = getDisplayStatus(term);
  const fields = { id: term.term.id, synonyms: term.term.synonyms.join(", "), ...term.extra };
  const definitionHint = term.finding ? "" : " Adding one makes the suggestions better.";
  const createField = ([name, value]) =>
    value &&
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value));
  return [
    createElement(
      "div.heading",
      {},
      createElement("h2", { id: "label" }, term.label || "(no label)"),
      createElement(`span.badge.${status}`, {}, STATUS_LABELS[status]),
    ),
    term.definition
      ? createElement("p.definition", { tabIndex: 0 }, term.definition)
      : createElement("p.definition.muted", {}, `No definition.${definitionHint}`),
    createElement("dl.fields", {}, Object.entries(fields).map(createField)),
  ];
}

function createOptionElement(selection, option, index, createHandler) {
  const isPrimary = selection.isPrimary(option);
  const radioButton = createElement("input.visually-hidden", {
    type: "radio",
    name: "option",
    id: `option-${index}`,
    checked: isPrimary,
    onchange: createHandler(() => selection.selectOption(option)),
  });
  const checkbox = createElement("input", {
    type: "checkbox",
    id: `further-${index}`,
    "aria-label": `Also under ${option.label}`,
    checked: selection.isAdditionalParent(option),
    onchange: createHandler(() => selection.toggleAdditionalParent(option)),
  });
  return createElement(
    isPrimary ? "div.option.main" : "div.option",
    {},
    createElement(
      "label.body",
      {},
      radioButton,
      createElement("kbd", {}, index < 9 ? `${index + 1}` : "·"),
      createOptionName(option),
      createConfidenceBar(option),
      createElement("span.path", {}, formatParentPath(option)),
      createOptionReason(selection.term, option),
    ),
    selection.canBeAdditionalParent(option) && createElement("label.also", {}, checkbox, "also"),
  );
}

function createOptionName(option) {
  return createElement(
    "span.name",
    {},
    option.kind === "same" && createElement("span.badge.exists", {}, "Same as"),
    ` ${option.label} `,
    createBadges(option),
  );
}

function createOptionReason(term, option) {
  const reason =
    option.kind === "same"
      ? "The term seems to be this concept. Accepting adds only the names and details that it lacks."
      : option.reason;
  const additionalParent = term.further.find((suggestion) => suggestion.id === option.id);
  const hint =
    additionalParent &&
    ` Likely a further parent (${formatPercentage(additionalParent.confidence)}).`;
  return createElement("span.reason", {}, reason, hint && createElement("b", {}, hint));
}

/** An option that the curator added has no `confidence`. */
function createConfidenceBar({ confidence, present: isPresent }) {
  if (!Number.isFinite(confidence))
    return createElement("span.confidence.muted", {}, !isPresent && "your pick");
  const progressBar = createElement("progress", { value: confidence, "aria-hidden": true });
  return createElement("span.confidence", {}, progressBar, formatPercentage(confidence));
}

function createMoveElement(selection, concept, index, createHandler) {
  const checkbox = createElement("input", {
    type: "checkbox",
    id: `move-${index}`,
    checked: selection.movedIds.has(concept.id),
    onchange: createHandler(() => selection.toggleMove(concept.id)),
  });
  const label = createElement(
    "label.body",
    {},
    checkbox,
    createElement("span.name", {}, concept.label),
    createConfidenceBar(concept),
    createElement("span.path", {}, formatParentPath(concept)),
  );
  return createElement("div.option", {}, label);
}
