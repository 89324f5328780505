// A preview of the term's position in the taxonomy, as nested lists. term.css draws the edges.

import { createElement } from "../dom.js";
import { formatNumber, formatPath } from "../format.js";

const INDENTED_ANCESTOR_COUNT = 2;

/** Returns the child of `parentNode` for `concept`, and creates it if it does not exist. */
function ensureChildNode(parentNode, concept) {
  const { id, label } = concept;
  const annotation = (concept.new && "new") || (concept.queued && "in the queue");
  if (!parentNode.children.has(id))
    parentNode.children.set(id, { label, annotation, children: new Map() });
  return parentNode.children.get(id);
}

export function createTree(selection) {
  const { term, movedIds, selectedOptions, isSynonym } = selection;
  const rootNode = { children: new Map() };
  const optionNodes = selectedOptions.map((option) =>
    option.path.reduce(ensureChildNode, rootNode),
  );
  for (const [index, option] of selectedOptions.entries()) {
    const optionNode = optionNodes[index];
    if (isSynonym) {
      Object.assign(optionNode, { className: "term", annotation: `also “${term.label}”` });
    } else {
      optionNode.className = "parent";
      const termNode = ensureChildNode(optionNode, term);
      Object.assign(termNode, { className: "term", annotation: term.finding ? "" : "this term" });
      for (const child of term.children) {
        if (movedIds.has(child.id)) ensureChildNode(termNode, child).annotation = "moved here";
      }
    }
    for (const sibling of option.siblings) {
      if (!isSynonym && movedIds.has(sibling.id)) continue;
      ensureChildNode(optionNode, sibling).className ??= "sibling";
    }
    optionNode.omittedCount = option.more;
  }
  return createChildList(rootNode);
}

function createChildList({ children, omittedCount }) {
  const items = [...children.values()].map(createNodeItem);
  if (omittedCount > 0) {
    const label = createElement("span.node.more", {}, `${formatNumber(omittedCount)} more`);
    items.push(createElement("li", {}, label));
  }
  return createElement("ul", {}, items);
}

/** Returns `node` and the ancestors of the chosen parents that follow it without a fork. */
function collectChain(node) {
  const chain = [];
  for (; !node.className && node.children.size === 1; [node] = node.children.values()) {
    chain.push(node);
  }
  return chain;
}

function createNodeItem(node) {
  // Indenting every level of a deep path would leave no width for the labels.
  const mergedNodes = collectChain(node).slice(0, -INDENTED_ANCESTOR_COUNT);
  if (mergedNodes.length > 1) {
    const path = createElement("span.node.ancestors", {}, formatPath(mergedNodes));
    return createElement("li", {}, path, createChildList(mergedNodes.at(-1)));
  }
  const { annotation } = node;
  const label = createElement(
    `span.node.${node.className ?? ""}`,
    {},
    node.label,
    annotation && [" ", createElement("small", {}, annotation)],
  );
  return createElement("li", {}, label, node.children.size > 0 && createChildList(node));
}
