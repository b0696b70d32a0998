// Every answer to the prompt, as a tree of pieces that forks where the answers part.
import { html, oneLine, redraw } from "./dom.js";

const SHOWN_LETTERS = 110;

export const newRoot = () => ({ parent: null, children: [] });

export function grow(parent, piece) {
  let child = parent.children.find((each) => each.id === piece.id);
  if (!child) parent.children.push((child = { parent, children: [], text: "" }));
  return Object.assign(child, piece);
}

export function pathTo(node) {
  const path = [];
  for (; node.parent; node = node.parent) path.push(node);
  return path.reverse();
}

function lastLeaf(node) {
  while (node.children.length) node = node.children.at(-1);
  return node;
}

export function showTree(box, root, prompt, tip, choose) {
  const current = new Set([root, ...pathTo(tip)]);
  let keys = 0;
  function branch(first) {
    let node = first;
    let text = first === root ? prompt.slice(-SHOWN_LETTERS / 3) : node.text;
    while (node.children.length === 1) text += (node = node.children[0]).text;
    const letters = [...oneLine(text)];
    const words = letters.slice(0, SHOWN_LETTERS).join("") + (letters.length > SHOWN_LETTERS ? "…" : "");
    const attributes = { "data-key": keys++, "aria-current": current.has(first), onclick: () => choose(lastLeaf(node)) };
    const button = html("button", attributes, words + (node.ends ? " ∎" : "") || "(start)");
    return html("li", {}, button, node.children.length > 0 ? html("ul", {}, node.children.map(branch)) : null);
  }
  const hint = html("p", { class: "quiet" }, "Regenerate, or select a piece and choose another: the answers fork where they part.");
  redraw(box, root.children.length ? html("ul", {}, branch(root)) : hint);
}
