// DOM helpers. Text is only ever inserted as text nodes, so a label cannot be parsed as HTML.

export const getElement = (selector) => document.querySelector(selector);

const flattenChildren = (children) => children.flat(2).filter(Boolean);

/**
 * Creates an element, as in `createElement("li.row", { role: "option", onclick }, "text")`.
 * `children` may be nested two arrays deep, and falsy children are omitted.
 */
export function createElement(selector, attributes = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...flattenChildren(children));
  return element;
}

/** Replaces the children of `element`. The focus moves to the new element with the same id. */
export function setChildren(element, ...children) {
  const focusedId = element.contains(document.activeElement) && document.activeElement.id;
  element.replaceChildren(...flattenChildren(children));
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}
