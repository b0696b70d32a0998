// Draws "Softmax by hand", which shows the three steps of softmax on logits that the user types.
import { ask } from "../backend.js";
import { showSlider } from "./controls.js";
import { byId, html, markStale, onInput, onPress, setText, setValue, whenChanged } from "./dom.js";
import { percent, withMinus } from "./format.js";
import { Question } from "../state/question.js";
import { shareCell } from "./shares.js";
import { state } from "../state/store.js";
import { act } from "../state/tasks.js";
import { readScores } from "../state/typed-scores.js";
import { drawTypedTable, drawTypedWheel } from "./typed-table.js";

const HUNDRED = 100;
// More digits than these would show floating-point error, as in the sum −9.9 + 10.
const EXACT_DIGITS = 15;
const SUM_DECIMALS = 12;

function aboutScores() {
  const { view, scores, shift, tail, tail_score, seed, spins, model } = state;
  if (view !== "softmax") return null;
  const acting = model.controls.filter(({ name, needs_text }) => !needs_text && name in state.settings);
  const settings = Object.fromEntries(acting.map(({ name }) => [name, state.settings[name]]));
  return { scores, shift, tail, tail_score, settings, seed, spins };
}

async function fetchSteps({ scores, spins, ...others }, signal) {
  const body = { ...others, scores: readScores(scores), spins: spins ? HUNDRED : 0, round: spins };
  return ask("softmax", body, signal);
}

const steps = new Question(aboutScores, fetchSteps);

// These write "2e-4" as "2 × 10⁻⁴", because in this view e means Euler's number.
const raised = (power) => [...power].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻").join("");
const written = (number) => withMinus(number.replace(/e\+?(.+)/, (_, power) => ` ×\u00a010${raised(power)}`));

// Formats a logit with all the digits that the user typed.
const exact = (score) => written(String(Number(score.toPrecision(EXACT_DIGITS))));

// Formats a logit that was divided by the temperature. Even a large one keeps its decimals, because
// only the differences between logits matter.
function scaledFigure(value) {
  return Math.abs(value) < 1 || Math.abs(value) >= 1e16 ? figure(value) : exact(Number(value.toFixed(3)));
}

// Formats a number with about four significant digits.
function figure(value) {
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return written(value.toExponential(2));
  return exact(size < 1e4 ? Number(value.toPrecision(4)) : Math.round(value));
}

function note({ total, subtracted }, { shift, settings }) {
  const power = settings.temperature ? `the score ÷ ${settings.temperature}` : "the score";
  if (total === null) return "At temperature 0 there is nothing to divide by, so the first piece with the highest score takes the whole wheel.";
  if (subtracted) return `These weights would not fit in a number, so ${scaledFigure(subtracted)} is taken off each exponent first. The shares do not change.`;
  if (!shift) return `① A weight is e (about 2.72) to the power of ${power}, so it is never negative. ② Add the weights up. ③ Divide each by that sum. Now add something to every score, and watch the shares.`;
  return `Adding ${exact(shift)} to every score multiplies every weight, and so their sum, by the same number. The shares stay the same: only the gaps between scores matter.`;
}

function columnsOf({ about, answer }) {
  const { temperature, ...cuts } = about.settings;
  const greedy = answer.total === null;
  const cutting = Object.keys(cuts).length > 0;
  const scoreOf = ({ score }) => exact(about.shift ? Number(score.toFixed(SUM_DECIMALS)) : score);
  const weightOf = ({ weight, pieces }) => [figure(weight), pieces > 1 && html("small", { class: "move" }, "in total")];
  const columns = [{ title: "score", cell: scoreOf }];
  if (temperature) columns.push({ title: `÷ ${temperature}`, cell: ({ scaled }) => scaledFigure(scaled) });
  if (!greedy) columns.push({ title: "① weight", cell: weightOf, sum: `② ${figure(answer.total)}` });
  if (!greedy && cutting) columns.push({ title: "③ ÷ the sum", cell: ({ uncut_share }) => percent(uncut_share) });
  const title = greedy || cutting ? "after cuts" : "③ ÷ the sum";
  columns.push({ title, cell: ({ share, cut_by }) => shareCell(share, cut_by), sum: "100%" });
  if (about.spins) columns.push({ title: "spins", cell: ({ count }) => html("td", { class: "spins" }, count), sum: HUNDRED });
  return columns;
}

const showSteps = whenChanged((shown) => {
  const { segments } = shown.answer;
  drawTypedTable(byId("steps"), segments, columnsOf(shown));
  drawTypedWheel(byId("typed-wheel"), segments);
  setText(byId("typed-note"), note(shown.answer, shown.about));
});

onInput("scores", (scores) => act("scores", { scores }));
for (const name of ["shift", "tail", "tail_score"]) onInput(name, (value) => act("scores", { [name]: Number(value) }));
onPress("typed-hundred", () => act("hundred", { spins: state.spins + 1 }));

export function showSoftmax() {
  setValue(byId("scores"), state.scores);
  showSlider("shift", state.shift, (state.shift > 0 ? "+" : "") + exact(state.shift));
  showSlider("tail", state.tail, state.tail ? state.tail.toLocaleString("en") : "none");
  showSlider("tail_score", state.tail_score, exact(state.tail_score));
  byId("tail-scoring").style.visibility = state.tail ? "" : "hidden"; // A hidden slider still takes up its space.
  if (steps.shown) showSteps(steps.shown);
  for (const id of ["steps", "typed-wheel", "typed-note"]) markStale(byId(id), !steps.current);
}
