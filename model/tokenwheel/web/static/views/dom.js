// Helpers that build and update the DOM. Text is always inserted as text nodes, so it cannot inject markup.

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

// A click is lost if its button is replaced between the press and the release, so `redraw` waits for the release.
let pressed = null;
const waiting = new Map(); // This maps each parent to the children that it is waiting to get.

function release() {
  pressed = null;
  for (const [parent, children] of waiting) redraw(parent, ...children);
}

addEventListener("pointerdown", (event) => (pressed = event.button === 0 ? event.target : null));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(release));

// Replaces an element's children. The keyboard focus moves to the new child with the same `data-key`.
export function redraw(parent, ...children) {
  if (parent.contains(pressed)) return void waiting.set(parent, children);
  waiting.delete(parent);
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (!key) return;
  const same = parent.querySelector(`[data-key="${key}"]`) ?? parent.querySelector("[data-key]");
  same?.focus({ preventScroll: true });
}

// Wraps `draw`, so that it is skipped while its arguments stay the same.
export function whenChanged(draw) {
  let last = null;
  return (...values) => {
    if (last?.every((value, index) => value === values[index])) return;
    last = values;
    draw(...values);
  };
}

// Sets a node's text only if it differs, because a screen reader would otherwise read it out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Sets a field's value only if it differs, because setting it moves the caret and clears the undo history.
export function setValue(field, value) {
  if (field.value.toWellFormed() !== String(value)) field.value = value;
}

// Marks a node as out of date, which page.css shows by dimming it.
export const markStale = (node, stale) => node.setAttribute("aria-busy", stale);

// Enables or disables a button. It avoids the `disabled` attribute, which would drop the keyboard focus.
export const allow = (id, allowed) => byId(id).setAttribute("aria-disabled", !allowed);

export function onPress(id, action) {
  const button = byId(id);
  button.addEventListener("click", () => {
    if (button.getAttribute("aria-disabled") !== "true") action();
  });
}

export function onInput(id, action) {
  const field = byId(id);
  field.addEventListener("input", () => action(field.value.toWellFormed()));
}
