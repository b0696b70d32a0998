// Typed scores instead of a model: the three steps of softmax.
import { byId, html, onPress, percent, printable, redraw } from "./dom.js";
import { ask, oneAtATime, showProblem } from "./server.js";
import { headRow, shareCell, swatch } from "./shares.js";
import { settingsInForce, state, writeAddress } from "./state.js";
import { colourOf, drawWheel } from "./wheel.js";

const LINE = /^(.*?\S)\s*[\s=:]\s*([-+−]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)$/i;
let spins = 0;

function typedScores() {
  const lines = state.scores.split(/\n|,\s/).map((line) => line.trim()).filter(Boolean);
  if (!lines.length) throw new Error("Type a piece and its score, such as: sat 3");
  return lines.map((line) => {
    const found = LINE.exec(line);
    if (!found) throw new Error(`“${line}” is not a piece and a score. Write such as: sat 2.5`);
    return [found[1], +found[2].replace("−", "-")];
  });
}

function figure(value) {
  if (value === null) return "";
  const extreme = value !== 0 && (Math.abs(value) >= 1e7 || Math.abs(value) < 1e-3);
  return (extreme ? value.toExponential(2) : String(Math.abs(value) < 1e4 ? +value.toPrecision(4) : Math.round(value))).replace("-", "−");
}

function lesson({ total, subtracted }) {
  if (total === null) return "At temperature 0 there is nothing to divide by: the highest score takes the whole wheel.";
  if (subtracted) return `These powers would not fit in a number, so ${figure(subtracted)} is taken off each x first. The shares do not change.`;
  if (!state.shift) return "Powers of e make every score positive; dividing by their sum makes them add up to 100%. Now add something to every score, and watch the shares.";
  return `Adding ${figure(state.shift)} to every score multiplies every power, and so their sum, by the same number. The shares stay the same: only the gaps between scores matter.`;
}

const refresh = oneAtATime(async () => {
  byId("shift-value").textContent = (state.shift > 0 ? "+" : "") + figure(state.shift);
  const spun = spins > 0;
  const seed = (state.seed + spins) % 2 ** 32;
  const typed = await ask("softmax", { scores: typedScores(), shift: state.shift, settings: state.settings, seed, spins: 100 * spun });
  const cutting = typed.total === null || settingsInForce().some(([name]) => name !== "temperature");
  const rows = typed.segments.map((segment, rank) =>
    html("tr", { class: cutting && !segment.share ? "cut" : "" },
      html("th", { scope: "row" }, swatch(colourOf(rank)), html("span", { class: "name" }, printable(segment.piece))),
      [segment.score, segment.scaled, segment.weight].map((value) => html("td", {}, figure(value))),
      cutting && html("td", {}, typed.total ? percent(segment.uncut_share) : ""),
      shareCell(segment.share, cutting && !segment.share),
      spun && html("td", { class: "spins" }, segment.count)));
  const sums = ["", "", figure(typed.total), cutting && "", "100%", spun && "100"].filter((sum) => sum !== false);
  redraw(byId("steps"),
    headRow(["piece", "score", `① x = score ÷ ${state.settings.temperature}`, "② eˣ", "③ ÷ the sum", cutting && "after cuts", spun && "spins"]),
    html("tbody", {}, rows),
    html("tfoot", {}, html("tr", {}, html("th", { scope: "row" }, "sum"), sums.map((sum) => html("td", {}, sum)))));
  drawWheel(byId("typed-wheel"), typed.segments.map(({ piece, share }, rank) => ({ name: printable(piece), share, colour: colourOf(rank) })));
  if (spun) byId("steps").parentElement.scrollLeft = byId("steps").offsetWidth; // on a phone
  byId("lesson").textContent = lesson(typed);
  showProblem("");
});

export const softmaxView = {
  connect() {
    for (const [id, read] of [["scores", (text) => text.toWellFormed()], ["shift", Number]]) {
      byId(id).value = state[id];
      byId(id).addEventListener("input", () => {
        state[id] = read(byId(id).value);
        writeAddress();
        refresh();
      });
    }
    onPress("typed-hundred", () => {
      spins += 1;
      refresh();
    });
  },
  show: refresh,
  leave() {},
  promptChanged() {},
  settingsChanged: refresh,
};
