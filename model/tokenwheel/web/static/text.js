// A text, each piece shaded by its plain share and its repeats underlined.
import { counted, html, oneLine, percent, printable, redraw } from "./dom.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

function keyPressed(event, spans, index, select) {
  if (event.key in MOVES) {
    const next = Math.min(spans.length - 1, Math.max(0, index + MOVES[event.key]));
    spans[next].focus();
    select(next, true);
  } else if (event.key === "Enter" || event.key === " ") select(index);
  else return;
  event.preventDefault();
}

// With `select`, the pieces can be chosen by pointer or keyboard.
export function showText(box, prompt, pieces, { selected = null, select } = {}) {
  const spans = pieces.map((piece, index) => {
    const choosing = select && {
      role: "button",
      tabindex: index === (selected ?? pieces.length - 1) ? 0 : -1,
      "data-key": index,
      "aria-pressed": index === selected,
      onclick: () => select(index),
      onkeydown: (event) => keyPressed(event, spans, index, select),
    };
    const looks = {
      class: piece.repeated ? "piece repeated" : "piece",
      style: { "--share": piece.plain_share },
      title: `plain share ${percent(piece.plain_share)}${piece.repeated ? ", a repeat" : ""}`,
    };
    return html("span", { ...looks, ...choosing }, piece.ends ? " ∎" : printable(piece.text).replaceAll("\n", "↵\n"));
  });
  redraw(box, html("span", { class: "given" }, printable(prompt)), spans);
  if (selected === null) box.scrollTop = box.scrollHeight;
}

export function showFigures(line, { pieces, rep_4, loop }) {
  const parts = [counted(pieces.length, "piece")];
  if (rep_4 !== null) parts.push(` · ${percent(rep_4)} of 4-grams are repeats`);
  if (loop) parts.push(" · ", html("b", {}, `looping on “${oneLine(loop.phrase).trim().replace(/^(.{39}).{2,}$/u, "$1…")}”`));
  line.replaceChildren(...parts);
}
