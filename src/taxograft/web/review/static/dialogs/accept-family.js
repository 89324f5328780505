// The family dialog: it accepts the current term at its selected position, together with the terms
// that are proposed under or beside it.

import { saveDecisions, syncRows, waitForRequests } from "../api/store.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { createAcceptDecision, listFamily } from "../families.js";
import { formatCount, quoteText } from "../format.js";
import { deferNotice } from "../notices.js";
import { continueAfterDecision, waitForTerm } from "../term-controller.js";
import { createStatusBadge } from "../views/badges.js";
import { loadDialog, openDialog, submitDialog } from "./lifecycle.js";

const dialog = getElement("#family");
const form = dialog.querySelector("form");
const acceptButton = getElement("#family-accept");

/** A snapshot of {row, depth, checkbox}, so that the accepted rows are exactly those shown. */
let members = [];
let headDecision = null;

export function openFamilyDialog() {
  const selectionPromise = waitForTerm();
  const fetchSelection = () => waitForRequests().then(() => selectionPromise);
  const renderOrClose = (selection) => (selection ? renderFamily(selection) : dialog.close());
  form.onsubmit = (event) => {
    event.preventDefault();
    submitDialog(acceptFamily);
  };
  getElement("#family-title").textContent = "Accept a family";
  getElement("#family-position").textContent = "";
  setChildren(getElement("#family-members"));
  Object.assign(acceptButton, { textContent: "Accept", disabled: false });
  openDialog(dialog);
  loadDialog(fetchSelection, renderOrClose);
}

async function acceptFamily(isOpen) {
  const decisions = [headDecision, ...getCheckedMembers().map(createMemberDecision)];
  await saveDecisions(decisions).catch(async (error) => {
    await syncRows();
    // The snapshot is outdated, so the curator must see the family again.
    if (error.status === 409 && isOpen()) dialog.close();
    throw error;
  });
  if (isOpen()) continueAfterDecision(headDecision);
  deferNotice(`${formatCount(decisions.length, "term")} accepted. One undo takes them all back.`);
}

function renderFamily(selection) {
  const { descendants, siblings } = listFamily(selection);
  const hasOpenDescendants = descendants.some(({ row }) => row.state === "open");
  const createMember = ({ row, depth }) => {
    // A term that has descendants is a family without its siblings, whose depth is 0.
    const checked = row.status !== "no_fit" && (depth > 0 || !hasOpenDescendants);
    return { row, depth, checkbox: createElement("input", { type: "checkbox", checked }) };
  };
  const createSection = (title, sectionMembers) =>
    sectionMembers.length > 0 &&
    createElement(
      "fieldset",
      {},
      createElement("legend", {}, title),
      sectionMembers.map(createMemberItem),
    );
  const sections = [descendants.map(createMember), siblings.map(createMember)];
  members = sections.flat();
  headDecision = selection.decision;
  const label = quoteText(selection.term.label);
  getElement("#family-title").textContent = `Accept ${label} with its family`;
  getElement("#family-position").textContent = members.length
    ? `It goes ${selection.description}. To move the family, cancel and select another parent.`
    : `No open term is proposed under or beside ${label}.`;
  setChildren(
    getElement("#family-members"),
    createSection("Under it", sections[0]),
    createSection(`Beside it, ${selection.description}`, sections[1]),
  );
  renderCount();
}

function createMemberDecision({ row, depth }) {
  const decision = createAcceptDecision(row);
  return depth > 0 ? decision : { ...decision, parents: headDecision.parents };
}

function createMemberItem({ row, depth, checkbox }) {
  const item = createElement(
    "label",
    { title: row.definition },
    checkbox,
    createElement("span.name", {}, row.label),
    createStatusBadge(row),
  );
  item.style.setProperty("--depth", depth);
  return item;
}

const getCheckedMembers = () =>
  members.filter(({ checkbox }) => checkbox.checked && !checkbox.disabled);

/** A term below an unchecked one is disabled, since it would have no parent. */
function renderCount() {
  let excludedDepth = Infinity;
  for (const { row, depth, checkbox } of members) {
    const isOpen = row.state === "open";
    checkbox.disabled = depth > excludedDepth || !isOpen;
    if (depth <= excludedDepth) excludedDepth = isOpen && !checkbox.checked ? depth : Infinity;
  }
  acceptButton.textContent = `Accept ${formatCount(getCheckedMembers().length + 1, "term")}`;
  acceptButton.disabled = !members.length;
}

form.oninput = renderCount;
