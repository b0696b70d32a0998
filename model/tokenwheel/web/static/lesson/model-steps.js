// The lesson's last four steps, on the real model. view.js explains a step.
//
// What a model does cannot be promised, so each sentence here is chosen by the figures.
import { ask } from "../backend.js";
import { Lane } from "../state/lane.js";
import { MAX_SEED, USUAL_SAMPLING, settingsInWords } from "../state/settings.js";
import { change, state } from "../state/store.js";
import { canWrite, regenerate, spin } from "../state/wheel-actions.js";
import { currentWork, treeOf } from "../state/work.js";
import { html } from "../views/dom.js";
import { counted, oneLine, wholePercent } from "../views/format.js";
import { shareCell, tableParts, tableRow } from "../views/shares.js";
import { drawText, laneIn, loopPhrase, plainShading } from "../views/text.js";
import { TAIL_COLOUR, colourOf, drawWheel, newWheel } from "../views/wheel.js";

const NOTICEABLE = 0.05; // a share, or a difference of two
const HOT = { temperature: 3 };

const asking = (part) => (_, signal) => ask("lesson", { part }, signal);
const mean = (values) => values.reduce((total, value) => total + value, 0) / values.length;
const sharesOf = (pieces) => pieces.map((piece) => piece.plain_share);
const bar = (share) => shareCell(share, null, wholePercent);
const table = (titles, rows) => html("table", { class: "bars" }, tableParts(titles, rows));

function afterSpin() {
  if (!currentWork().text.length) return "";
  if (!canWrite()) return "The text has ended. Regenerate to begin another.";
  return `The piece joins the text, and the model scores all ${counted(state.model.pieces, "piece")} again: a new wheel. A phone's keyboard shows the three likeliest words in the same way.`;
}

function afterRegenerating(answers) {
  if (state.running) return "";
  if (answers.length < 2) return "That is one answer so far. Regenerate again.";
  const fork = treeOf(answers).shared.length + 1;
  return `These ${answers.length} answers first part at piece ${fork}. Once one piece differs, the model reads another text, and builds other wheels.`;
}

const newWheels = {
  ask: async () => ({}),
  tell(_, { button }) {
    const { answers } = currentWork();
    return {
      title: "A new wheel for every piece",
      setup: `Now a real model, “${state.model.name}”. It reads the text so far, and its scores make this wheel. A piece is a word or part of one, and “␣” is a space.`,
      question: "the same prompt, twice. Is the answer the same?",
      guesses: ["Always", "Not always"],
      buttons: ["Spin for a piece", "Regenerate"],
      answeredBy: 1,
      right: answers.length > 1 ? 1 : null,
      says: button === 0 ? afterSpin() : afterRegenerating(answers),
      watched: button === 0 ? "turning" : "answers",
      press(pressed) {
        change({ ownSeed: false });
        [spin, regenerate][pressed]();
      },
    };
  },
};

const LANE_STEP = 8;
let track = { prompt: "", length: 0 };

// A lane writes once its button has been pressed, and each press is a new seed.
function lessonLane(name, settings, button) {
  const lane = new Lane(() => ({
    ...track,
    settings,
    seed: (state.seed + (state.presses[button] ?? 0)) % MAX_SEED,
    length: state.presses[button] ? track.length : 0,
    visible: state.view === "lesson" && state.step === LANE_STEP,
  }));
  const box = html("div");
  return { name, lane, box, draw: laneIn(box, name) };
}

const LANES = [
  lessonLane("Greedy", { temperature: 0 }, 0),
  lessonLane("Sampled", USUAL_SAMPLING, 1),
  lessonLane("Too hot", HOT, 2),
];

function afterGreedy({ loop }) {
  if (!loop) return "This model did not get stuck on any prompt that was tried. But greedy writes this same text every time.";
  return `It goes round on ${loopPhrase(loop)}. The favourites lead back to the same words, and greedy takes nothing else.`;
}

function afterSampling({ loop, rep_4 }) {
  const settings = `With ${settingsInWords(USUAL_SAMPLING)}`;
  if (loop) return `${settings}, this one is stuck on ${loopPhrase(loop)}. A spin can leave a loop, but need not. Press again.`;
  return `${settings}, it is not stuck, and ${wholePercent(rep_4 ?? 0)} of it repeats. Any spin can land off the favourite: that is the way out. Press again.`;
}

function afterHeat({ pieces }) {
  const typical = sharesOf(pieces).sort((a, b) => a - b)[Math.floor(pieces.length / 2)];
  const figure = `At temperature ${HOT.temperature} with no cut, a typical piece here had a share of ${wholePercent(typical)} before the heat.`;
  return `${figure} ${typical < NOTICEABLE ? "Heat hands the wheel to the long tail, and the text is rubbish." : "This text escaped the long tail. Press again."}`;
}

const threeWays = {
  async ask(tried, signal) {
    track = await asking("loop")(tried, signal);
    return track;
  },
  tell({ prompt, length }, { button }) {
    for (const [index, { lane, box, draw }] of LANES.entries()) {
      draw(lane.read);
      box.classList.toggle("last", index === (button ?? 0));
    }
    const greedy = LANES[0].lane;
    const { lane } = LANES[button ?? 0];
    const stuck = Boolean(greedy.read.loop);
    const written = lane.caughtUp && lane.read.pieces.length > 0;
    return {
      title: "Greedy, sampled or too hot",
      setup: `Let the model write up to ${length} pieces after “${oneLine(prompt)}”, in three ways. Repeats are underlined, and the bar shows how much repeats.`,
      question: "greedy always takes the likeliest piece. What does its text do?",
      guesses: ["It moves on", "It gets stuck"],
      buttons: LANES.map(({ name }) => name),
      answeredBy: 0,
      right: greedy.caughtUp ? Number(stuck) : null,
      moral: stuck && "Greedy goes round",
      says: written ? [afterGreedy, afterSampling, afterHeat][button ?? 0](lane.read) : "",
      figure: () => [html("div", { class: "lanes" }, LANES.map(({ box }) => box))],
    };
  },
};

function copyRow(pieces, index) {
  const text = html("td", { class: "text" });
  drawText(text, { prompt: [], pieces }, plainShading);
  return tableRow(index + 1, [text, bar(mean(sharesOf(pieces)))]);
}

// 0 if a share falls from `first` to `last`, 1 if it stays about the same, and 2 if it rises.
function trend(first, last) {
  if (Math.abs(last - first) < NOTICEABLE) return 1;
  return last < first ? 0 : 2;
}

const HEADS_OFF = 2; // the button

const inWords = (name) => `layer ${name.replace(".", ", head ")}`;

function afterSwitchingOff({ copies, heads, without, control }) {
  if (!heads.length) return "No attention head was found that makes the repeats clearly likelier, so none is off.";
  const share = (some, at) => wholePercent(mean(sharesOf(some.at(at))));
  const others = control.length ? ` With as many other heads off, it has ${share(control, -1)}.` : "";
  return `Copy ${copies.length} had ${share(copies, -1)} on average, and has ${share(without, -1)} with these heads off: ${heads.map(inWords).join("; ")}.${others} Copy 1 went from ${share(copies, 0)} to ${share(without, 0)}.`;
}

const repeating = {
  async ask(tried, signal) {
    const parts = tried.button === HEADS_OFF ? ["repeat", "heads"] : ["repeat"];
    return Object.assign({}, ...await Promise.all(parts.map((part) => asking(part)(tried, signal))));
  },
  tell(found, { button }) {
    const { copies } = found;
    const count = [2, copies.length, copies.length][button] ?? 1;
    const means = copies.map((pieces) => mean(sharesOf(pieces)));
    const right = trend(means[0], means.at(-1));
    const meaning = [
      "So far, the model expects this sentence less for having read it.",
      "So far, that is hardly a change.",
      "What has been said becomes likelier, so a loop is hard to leave.",
    ][trend(means[0], means[count - 1])];
    return {
      title: "Say it again",
      setup: button === HEADS_OFF
        ? "The model looks back at the text through its attention heads. We find those that help a repeat most, and switch them off."
        : "We make the model read one sentence again and again, and look at the share that it gave each piece. A stronger blue is a bigger share.",
      question: "copy by copy, what do the shares do?",
      guesses: ["They fall", "They stay", "They rise"],
      buttons: ["Say it twice", `${copies.length} times`, "Heads off"],
      answeredBy: 1,
      right,
      moral: right === 2 && "A repeat feeds itself",
      says: button === HEADS_OFF
        ? afterSwitchingOff(found)
        : `The pieces had ${wholePercent(means[0])} on average in the first copy, and ${wholePercent(means[count - 1])} in copy ${count}. ${meaning}`,
      figure: () => [table(["copy", "pieces", found.without ? "average share, heads off" : "average share"], (found.without ?? copies).slice(0, count).map(copyRow))],
    };
  },
};

function trapFigure({ text, word, share }, asked) {
  const wheel = newWheel();
  const parts = [{ name: word, share, colour: colourOf(3) }, { name: "all else", share: 1 - share, colour: TAIL_COLOUR }];
  drawWheel(wheel, asked ? parts : [], wholePercent);
  return [html("p", { class: "quote" }, `${text}\u00a0…`), wheel];
}

function casesFigure({ groups, all }, mended) {
  const row = (name, group) => tableRow(name, [group.cases.toLocaleString("en"), bar(mended ? group.mended : group.said), bar(group.right)]);
  const rows = groups.map((group) => row(`${100 * group.low}–${wholePercent(group.high)}`, group));
  const said = mended ? "it now says" : "it said";
  return [table([mended ? "it had, before" : "the favourite had", "cases", said, "it was right"], [...rows, row("all", all)])];
}

function afterTrap({ word, truth, share }) {
  const lesson = "A share says what tends to follow in a text, not what is true.";
  if (share < NOTICEABLE) return `This model gives “${word}” only ${wholePercent(share)}, so the trap failed. ${lesson}`;
  return `It gives “${word}” ${wholePercent(share)}, though ${truth}. ${lesson}`;
}

function afterCases({ cases, said, right }) {
  const meaning = ["it is overconfident", "its shares are about honest", "it is too modest"][trend(said, right)];
  return `It guessed ${counted(cases, "piece")} of Python's manual. Its favourite had ${wholePercent(said)} on average, and was right ${wholePercent(right)} of the time: on this text ${meaning}.`;
}

function afterMending({ all: { said, mended, right }, temperature }) {
  const closer = Math.abs(said - right) - Math.abs(mended - right) > NOTICEABLE / 2;
  const fitted = `At temperature ${temperature.toFixed(2)}, fitted on other cases, it says ${wholePercent(mended)} and is right ${wholePercent(right)}`;
  return `${fitted}: ${closer ? "more honest" : "no real gain"}. No favourite has changed, so it is right just as often as before.`;
}

const truth = {
  ask: asking("truth"),
  tell(found, { button }) {
    const { trap, all } = found;
    const bounds = [NOTICEABLE, 0.5];
    return {
      title: "Is a big share true?",
      setup: button > 0
        ? "One trap proves little, so now many cases: the model guesses each next piece of a real text, Python's manual. Is it right as often as it says?"
        : `Here is a trap: “${trap.text} …” To go on with “${trap.word}” would be false.`,
      question: `how much of the wheel does “${trap.word}” get?`,
      guesses: ["Almost none", "Some", "Over half"],
      buttons: ["Ask", "Many cases", "Mend it"],
      answeredBy: 0,
      right: bounds.filter((bound) => trap.share >= bound).length,
      moral: trap.share >= NOTICEABLE && `${wholePercent(trap.share)} is not ${wholePercent(trap.share)} true`,
      says: [afterTrap(trap), afterCases(all), afterMending(found)][button],
      figure: () => (button > 0 ? casesFigure(found, button === 2) : trapFigure(trap, button === 0)),
    };
  },
};

export const MODEL_STEPS = [newWheels, threeWays, repeating, truth];
