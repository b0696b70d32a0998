// Draws a prompt and its generated text, with each token shaded and the repeats underlined.
import { html, whenChanged } from "./dom.js";
import { counted, oneLine, percent, printable, startOf } from "./format.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const LOOP_LETTERS = 60;
const NEAR_THE_END = 8; // pixels

const scrolledTo = new WeakMap(); // This maps each box to the position that the page last scrolled it to.

// Shades a token by its probability. Like any shading function, it takes a token and its index, and
// returns a CSS class `kind`, a strength `share` from 0 to 1, and a tooltip `title`.
export function plainShading(piece) {
  if (piece.plain_share === undefined) return { kind: "", share: 0, title: `piece ${piece.id} of the vocabulary` };
  return { kind: "", share: piece.plain_share, title: `the model gave it ${percent(piece.plain_share)}` };
}

// Calls `select` with the index of the token that the user picks, or with null if it was already selected.
export function onSelect(box, select) {
  const indexOf = (event) => Number(event.target.dataset.key);
  const toggle = (event) => select(event.target.getAttribute("aria-pressed") === "true" ? null : indexOf(event));
  box.addEventListener("click", (event) => {
    if (event.target.matches(".piece")) toggle(event);
  });
  box.addEventListener("keydown", (event) => {
    if (!event.target.matches(".piece")) return;
    if (event.key in MOVES) {
      const spans = box.querySelectorAll(".piece");
      const next = Math.min(spans.length - 1, Math.max(0, indexOf(event) + MOVES[event.key]));
      spans[next].focus();
      select(next);
    } else if (event.key === "Enter" || event.key === " ") toggle(event);
    else if (event.key === "Escape") select(null);
    else return;
    event.preventDefault();
  });
}

// Gives `parent` exactly `count` spans, and returns them. Existing spans are reused, so that one can be
// clicked or focused while the text grows.
function spansFor(parent, count) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(html("span"));
  return [...parent.children];
}

function paint(span, role, piece, { kind, share, title }) {
  const text = piece.ends ? " ∎" : printable(piece.text).replaceAll("\n", "↵\n");
  if (span.textContent !== text) span.textContent = text;
  const classes = [role, kind, piece.repeated && "repeated", piece.ends && "ends", piece.byHand && "by-hand"];
  span.className = classes.filter(Boolean).join(" ");
  span.style.setProperty("--share", share);
  span.title = [title, piece.repeated && "a repeat", piece.byHand && "chosen by hand"].filter(Boolean).join(", ");
}

// Draws the tokens in `box`. With `selection`, which is { selected }, the user can select one of them.
export function drawText(box, { prompt, pieces }, shading, selection = null) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_THE_END;
  const following = atEnd || box.scrollTop === scrolledTo.get(box);
  if (!box.children.length) box.append(html("span"), html("span"));
  const [given, written] = box.children;
  spansFor(given, prompt.length).forEach((span, index) => {
    paint(span, "given", prompt[index], shading(prompt[index], index));
  });
  spansFor(written, pieces.length).forEach((span, index) => {
    paint(span, "piece", pieces[index], shading(pieces[index], prompt.length + index));
    if (!selection) return;
    span.dataset.key = index;
    span.tabIndex = index === (selection.selected ?? pieces.length - 1) ? 0 : -1;
    span.setAttribute("role", "button");
    span.setAttribute("aria-pressed", index === selection.selected);
  });
  // A reader who has scrolled back is left there.
  if (!following) return scrolledTo.delete(box);
  box.scrollTop = box.scrollHeight;
  scrolledTo.set(box, box.scrollTop);
}

export const loopPhrase = (loop) => `“${startOf(oneLine(loop.phrase).trim(), LOOP_LETTERS)}”`;

export function drawFigures(line, { pieces, rep_4, loop }) {
  const parts = [counted(pieces.filter((piece) => !piece.ends).length, "piece")];
  if (rep_4 !== null) parts.push(` · ${percent(rep_4)} of phrases are repeats`);
  if (loop) parts.push(" · ", html("b", {}, `looped on ${loopPhrase(loop)}`));
  line.replaceChildren(...parts);
}

// Fills `box` with the parts of a lane, and returns the function that draws a text in them.
export function laneIn(box, name) {
  const figures = html("p", { class: "figures" });
  const meter = html("meter", { "aria-label": `${name}: its repetition` });
  const text = html("div", { class: "text" });
  box.append(html("h3", {}, name), figures, meter, text);
  return whenChanged((read) => {
    drawText(text, read, plainShading);
    drawFigures(figures, read);
    meter.value = read.rep_4 ?? 0;
  });
}
