// Draws the Attention view: the text shaded by attention weight, and a table of the heads.
import { byId, html, markStale, redraw, whenChanged } from "./dom.js";
import { percent, pieceName } from "./format.js";
import { shareCell, tableParts, tableRow } from "./shares.js";
import { change } from "../state/store.js";
import { attention, reading } from "../state/wheel-questions.js";

export function attentionShading(read, attended) {
  const weights = attended?.about.prompt === read.about.prompt ? attended.answer.weights : [];
  return (_, place) => {
    const weight = weights[place] ?? null;
    if (weight === null) return { kind: "unseen", share: 0, title: "the model does not see this piece here" };
    // The square root makes small weights visible.
    return { kind: "attended", share: Math.sqrt(weight), title: `attention ${percent(weight)}` };
  };
}

function row(index, name, cells, chosen) {
  const choose = () => change({ gesture: "head", head: index });
  const button = html("button", { "data-key": String(index), "aria-pressed": chosen, onclick: choose }, name);
  return tableRow(button, cells, chosen ? "chosen" : "");
}

const showHeads = whenChanged(({ about, answer }) => {
  const rows = answer.heads.map(({ layer, head, piece, weight, copying }, index) => {
    const cells = [html("span", { class: "name" }, pieceName(piece)), percent(weight), shareCell(copying)];
    return row(index, `${layer + 1}.${head + 1}`, cells, index === about.head);
  });
  const anyHead = html("td", { colspan: 3, class: "quiet" }, "the most that any head gives");
  const all = row(null, "All", [anyHead], !answer.heads[about.head]);
  redraw(byId("heads"), tableParts(["head", "looks most at", "attention", "copying"], [all, ...rows]));
});

export function showAttention() {
  if (attention.shown) showHeads(attention.shown);
  markStale(byId("heads"), !attention.current);
  markStale(byId("text"), !attention.current || !reading.current);
}
