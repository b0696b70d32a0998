// Building the page. Text only ever goes in as text nodes, so markup in it stays text.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Redraws a part of the page without losing the keyboard's place in it.
export function redraw(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (key) (parent.querySelector(`[data-key="${key}"]`) ?? parent.querySelector("[data-key]"))?.focus();
}

// Not `disabled`, which would throw the keyboard's focus away.
export const allow = (button, allowed) => button.setAttribute("aria-disabled", !allowed);

export function onPress(id, action) {
  const button = byId(id);
  button.addEventListener("click", () => button.getAttribute("aria-disabled") === "true" || action());
}

export function percent(share) {
  if (share > 0 && share < 0.00005) return "<0.01%";
  return `${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const printable = (text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

export const oneLine = (text) => printable(text).replaceAll("\n", "↵").replaceAll("\t", "⇥");

// A piece's name shows the spaces at its edges: " the" and "the" are different pieces.
export const pieceName = (piece) => oneLine(piece).replace(/^ +| +$/g, (run) => "␣".repeat(run.length));

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
