// Typed scores instead of a model: the three steps of softmax.
import { ask } from "../backend.js";
import { byId, html, markStale, onInput, onPress, redraw, setText, setValue, whenChanged } from "./dom.js";
import { percent, printable } from "./format.js";
import { Question } from "../state/question.js";
import { headRow, shareCell, swatch } from "./shares.js";
import { state } from "../state/store.js";
import { act } from "../state/tasks.js";
import { readScores } from "../state/typed-scores.js";
import { colourOf, drawWheel } from "./wheel.js";

const HUNDRED = 100;
const EXACT_DIGITS = 15; // more would show the rounding of a binary fraction

function aboutScores() {
  const { view, scores, shift, settings, seed, spins } = state;
  return view === "softmax" ? { scores, shift, settings, seed, spins } : null;
}

async function fetchSteps({ scores, spins, ...others }, signal) {
  const body = { ...others, scores: readScores(scores), spins: spins ? HUNDRED : 0, round: spins };
  return ask("softmax", body, signal);
}

const steps = new Question(aboutScores, fetchSteps);

const withMinus = (text) => text.replace("-", "−");

// A score has all the digits that were typed.
const exact = (score) => withMinus(String(Number(score.toPrecision(EXACT_DIGITS))));

// Only the gaps between scaled scores matter, so they keep their decimals however large they are.
function scaledFigure(value) {
  if (value === null) return "";
  return Math.abs(value) < 1 || Math.abs(value) >= 1e16 ? figure(value) : exact(Number(value.toFixed(3)));
}

// About four digits.
function figure(value) {
  if (value === null) return "";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return withMinus(value.toExponential(2));
  return exact(size < 1e4 ? Number(value.toPrecision(4)) : Math.round(value));
}

function lesson({ total, subtracted }, shift) {
  if (total === null) return "At temperature 0 there is nothing to divide by: the highest score takes the whole wheel.";
  if (subtracted) return `These powers would not fit in a number, so ${scaledFigure(subtracted)} is taken off each x first. The shares do not change.`;
  if (!shift) return "Powers of e make every score positive; dividing by their sum makes them add up to 100%. Now add something to every score, and watch the shares.";
  return `Adding ${exact(shift)} to every score multiplies every power, and so their sum, by the same number. The shares stay the same: only the gaps between scores matter.`;
}

const showSteps = whenChanged(({ about, answer }) => {
  const { segments, total } = answer;
  const spun = about.spins > 0;
  const cutting = total === null || Object.keys(about.settings).some((name) => name !== "temperature");
  const cell = (text) => html("td", {}, text);
  const rows = segments.map((segment, rank) =>
    html("tr", { class: segment.cut_by ? "cut" : "" },
      html("th", { scope: "row" }, swatch(colourOf(rank)), html("span", { class: "name" }, printable(segment.piece))),
      cell(exact(segment.score)),
      cell(scaledFigure(segment.scaled)),
      cell(figure(segment.weight)),
      cutting && cell(total === null ? "" : percent(segment.uncut_share)),
      shareCell(segment.share, segment.cut_by),
      spun && html("td", { class: "spins" }, segment.count)));
  const sums = [cell(""), cell(""), cell(figure(total)), cutting && cell(""), cell("100%"), spun && cell(HUNDRED)];
  const divisor = about.settings.temperature ?? 1;
  redraw(byId("steps"),
    headRow(["piece", "score", `① x = score ÷ ${divisor}`, "② eˣ", "③ ÷ the sum", cutting && "after cuts", spun && "spins"]),
    html("tbody", {}, rows),
    html("tfoot", {}, html("tr", {}, html("th", { scope: "row" }, "sum"), sums)));
  const parts = segments.map(({ piece, share }, rank) => ({ name: printable(piece), share, colour: colourOf(rank) }));
  drawWheel(byId("typed-wheel"), parts);
  setText(byId("lesson"), lesson(answer, about.shift));
});

export function connectSoftmax() {
  onInput("scores", (scores) => act("scores", { scores }));
  onInput("shift", (shift) => act("scores", { shift: Number(shift) }));
  onPress("typed-hundred", () => act("hundred", { spins: state.spins + 1 }));
}

export function showSoftmax() {
  setValue(byId("scores"), state.scores);
  setValue(byId("shift"), state.shift);
  setText(byId("shift-value"), (state.shift > 0 ? "+" : "") + exact(state.shift));
  if (steps.shown) showSteps(steps.shown);
  for (const id of ["steps", "typed-wheel", "lesson"]) markStale(byId(id), !steps.current);
}
