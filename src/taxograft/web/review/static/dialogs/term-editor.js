// The term editor: a dialog to edit a term or to add one.

import { getJson } from "../api/client.js";
import { saveEditedTerm, saveNewTerm } from "../api/store.js";
import { getElement } from "../dom.js";
import { quoteText } from "../format.js";
import { deferNotice } from "../notices.js";
import { goToTerm, waitForTerm } from "../term-controller.js";
import { loadDialog, openDialog, submitDialog } from "./lifecycle.js";

const dialog = getElement("#editor");
const form = dialog.querySelector("form");
const inputs = form.elements;

export function openAddDialog() {
  openTermEditor({ title: "Add a term", getFields: () => ({}), onSubmit: addTerm });
}

async function addTerm(fields, isOpen) {
  const { id } = await saveNewTerm(fields);
  if (isOpen()) goToTerm(id);
  deferNotice(`${quoteText(fields.label)} added to the queue.`);
}

export function openEditDialog() {
  /** The version that the edit replaces, or null once another tab has removed the term. */
  let baseTerm;
  const selectionPromise = waitForTerm();

  async function saveEdit(fields, isOpen) {
    if (!baseTerm) return addTerm(fields, isOpen);
    try {
      await saveEditedTerm(baseTerm, fields);
      deferNotice(`${quoteText(fields.label)} edited.`);
    } catch (error) {
      if (error.status !== 409) throw error;
      const shownFields = JSON.stringify(baseTerm.term);
      baseTerm = await fetchTermIfPresent(baseTerm.id);
      // If the other tab has only decided the term, the edit replaces nothing of its work.
      if (JSON.stringify(baseTerm?.term) === shownFields) return saveEdit(fields, isOpen);
      throw new Error(describeOtherEdit(baseTerm));
    }
  }

  async function getFields() {
    baseTerm = (await selectionPromise)?.term;
    return baseTerm?.term;
  }
  openTermEditor({ title: "Edit the term", getFields, onSubmit: saveEdit });
}

function fetchTermIfPresent(id) {
  return getJson("term", { id }).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
}

function describeOtherEdit(term) {
  if (!term) return "Another tab has removed this term. Save again to add it as a new one.";
  const text = quoteText([term.label, term.definition].filter(Boolean).join(": "));
  return `Another tab has edited this term, to ${text}. Save again to replace that with your text.`;
}

/**
 * Opens the editor. It stays open, and keeps its text, until `onSubmit` succeeds.
 *
 * @param {object} options
 * @param {string} options.title
 * @param {Function} options.getFields Resolves to the initial {label, definition, synonyms, id}, or
 *   to undefined to close the dialog.
 * @param {Function} options.onSubmit Called as `onSubmit(fields, isOpen)`.
 */
function openTermEditor({ title, getFields, onSubmit }) {
  getElement("#editor-title").textContent = title;
  form.reset();
  let originalSynonyms = [];
  form.onsubmit = (event) => {
    event.preventDefault();
    // Unchanged text is not split, because a synonym may itself contain "|".
    const areSynonymsUnchanged = inputs.synonyms.value === originalSynonyms.join(" | ");
    const fields = {
      label: inputs.label.value,
      definition: inputs.definition.value,
      synonyms: areSynonymsUnchanged ? originalSynonyms : inputs.synonyms.value.split("|"),
      id: inputs.termId.value,
    };
    submitDialog((isOpen) => onSubmit(fields, isOpen));
  };
  openDialog(dialog);
  loadDialog(getFields, (fields) => {
    if (!fields) return dialog.close();
    originalSynonyms = fields.synonyms ?? [];
    // Text that was typed while the term was loading is appended to the loaded text.
    inputs.label.value = (fields.label ?? "") + inputs.label.value;
    inputs.definition.value = (fields.definition ?? "") + inputs.definition.value;
    inputs.synonyms.value = originalSynonyms.join(" | ") + inputs.synonyms.value;
    inputs.termId.value = (fields.id ?? "") + inputs.termId.value;
  });
}

// A definition is one paragraph, so Enter submits the form here as it does in the other fields.
inputs.definition.onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};
