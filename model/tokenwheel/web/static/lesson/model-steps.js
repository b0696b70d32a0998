// The lesson's steps on the real model. steps.js explains a step.
//
// What a model does cannot be promised, so a sentence here gives the figures, and claims no more
// than its condition has checked.
import { ask } from "../backend.js";
import { Lane } from "../state/lane.js";
import { MAX_SEED, USUAL_SAMPLING } from "../state/settings.js";
import { change, state, triedIn } from "../state/store.js";
import { isFinished, regenerate, spin } from "../state/wheel-actions.js";
import { currentWork, hasEnded, treeOf } from "../state/work.js";
import { html } from "../views/dom.js";
import { counted, inWords, oneLine, percent } from "../views/format.js";
import { shareCell, tableParts, tableRow } from "../views/shares.js";
import { drawText, laneIn, loopPhrase, plainShading } from "../views/text.js";
import { TAIL_COLOUR, colourOf, drawWheel, newWheel } from "../views/wheel.js";

const asking = (part) => (_, signal) => ask("lesson", { part }, signal);
const meanShare = (pieces) => pieces.reduce((total, piece) => total + piece.plain_share, 0) / pieces.length;
const table = (titles, rows) => html("table", { class: "bars" }, tableParts(titles, rows));

const [SMALLER, ABOUT_THE_SAME, BIGGER] = [0, 1, 2];

// Two shares are about the same if they are written alike, or are within 5 points and a tenth of each other.
function compared(share, reference) {
  const close = Math.abs(share - reference) < Math.min(0.05, Math.max(share, reference) / 10);
  if (close || percent(share) === percent(reference)) return ABOUT_THE_SAME;
  return share < reference ? SMALLER : BIGGER;
}

function afterSpin(text) {
  if (!text.length) return "";
  if (hasEnded(text)) return "The text has ended. Press Regenerate to begin another.";
  return `Each piece is added to the text. The model then scores all its ${counted(state.model.pieces, "piece")} again, which makes a new wheel. The buttons under the prompt offer the likeliest next words, as a phone does.`;
}

function afterRegenerating(answers) {
  if (state.running) return "";
  if (!answers.length) return "This prompt has no finished answer yet. Press Regenerate to get one.";
  if (answers.length === 1) return "This prompt has one finished answer so far. Press Regenerate to try for a different one.";
  const fork = treeOf(answers).shared.length + 1;
  return `The ${answers.length} finished answers first differ at piece ${fork}. From there on the model reads different texts, and it builds each wheel from the text that it has read.`;
}

const newWheels = {
  guesses: ["Always", "Not always"],
  buttons: ["Spin for a piece", "Regenerate"],
  answeredBy: 1,
  terms: ["piece", "share", "regenerate", "prompt", "shading", "repeats", "signs"],
  ask: async () => ({}),
  tell(_, { button }) {
    const { text, answers } = currentWork();
    const spun = answers.filter((answer) => isFinished(answer) && !answer.some((piece) => piece.byHand));
    return {
      title: "A new wheel for every piece",
      setup: `A real model, “${state.model.name}”, made this wheel. It continues the prompt, which is the start of a text. You can type your own.`,
      question: "if it answers one prompt twice, are the answers the same?",
      right: spun.length > 1 ? 1 : null,
      says: button === 0 ? afterSpin(text) : afterRegenerating(spun),
      watched: button === 0 ? "turning" : "answers",
      press(pressed) {
        change({ ownSeed: false });
        [spin, regenerate][pressed]();
      },
    };
  },
};

const LANE_STEP = 8;
const HOT = { temperature: 3 };
let track = { prompt: "", length: 0 };

// A lane writes once its button has been pressed, and each press is a new seed.
function lessonLane(name, settings, button) {
  const lane = new Lane(() => {
    const { presses, seed } = triedIn(LANE_STEP);
    const visible = state.view === "lesson" && state.step === LANE_STEP;
    if (!presses[button]) return { ...track, settings, seed: 0, length: 0, visible };
    return { ...track, settings, seed: (seed + presses[button]) % MAX_SEED, visible };
  });
  const box = html("div");
  return { name, lane, box, draw: laneIn(box, name) };
}

const LANES = [
  lessonLane("Greedy", { temperature: 0 }, 0),
  lessonLane("Sampled", USUAL_SAMPLING, 1),
  lessonLane("Hot", HOT, 2),
];

// What a finished lane did. `loops` is null if it wrote nothing to judge.
export function afterWriting(button, { pieces, loop }) {
  const written = pieces.filter((piece) => !piece.ends);
  const writer = [
    "Greedy",
    `At temperature ${USUAL_SAMPLING.temperature} with top-p ${USUAL_SAMPLING.top_p}, the model`,
    `At temperature ${HOT.temperature}, the model`,
  ][button];
  if (!written.length) return { loops: null, says: `${writer} ended the text without writing anything.` };
  const length = counted(written.length, "piece") + (pieces.at(-1).ends ? " before the text ended" : "");
  const outcome = loop ? `looped on ${loopPhrase(loop)}` : "did not loop";
  const remark = [
    loop ? "We searched for a prompt on which this happens. Greedy never spins, so it writes this same text every time." : "It never spins, so it writes this same text every time.",
    "A spin can land on a piece that is not the likeliest, which is a way out of a loop. Press again for new spins.",
    `A high temperature gives unlikely pieces more of the wheel. At temperature 1, what it wrote would have had an average share of ${percent(meanShare(written))}.`,
  ][button];
  return { loops: Boolean(loop), says: `${writer} wrote ${length}, and ${outcome}. ${remark}` };
}

const threeWays = {
  guesses: ["No", "Yes"],
  buttons: LANES.map(({ name }) => name),
  answeredBy: 0,
  terms: ["piece", "share", "temperature", "cuts", "prompt", "shading", "repeats", "signs"],
  async ask(tried, signal) {
    track = await asking("loop")(tried, signal);
    return track;
  },
  tell({ prompt, length }, { button }) {
    for (const [index, { lane, box, draw }] of LANES.entries()) {
      draw(lane.read);
      box.classList.toggle("last", index === (button ?? 0));
    }
    const reports = LANES.map(({ lane }, index) => (lane.caughtUp && lane.read.pieces.length ? afterWriting(index, lane.read) : { loops: null, says: "" }));
    const { loops } = reports[0];
    return {
      title: "Greedy, sampled or hot",
      setup: `The model will write up to ${length} pieces after “${oneLine(prompt)}”, in three ways. Greedy always takes the likeliest piece. Sampled spins the wheel, and hot spins it at a high temperature. The bar over a text shows how much of it repeats.`,
      question: "will greedy fall into a loop, and say the same words again and again?",
      right: loops === null ? null : Number(loops),
      moral: loops && "Greedy can fall into a loop",
      says: reports[button ?? 0].says,
      figure: () => [html("div", { class: "lanes" }, LANES.map(({ box }) => box))],
    };
  },
};

function copiesFigure(copies, without) {
  const rows = copies.map((pieces, index) => {
    const text = html("td", { class: "text" });
    drawText(text, { prompt: [], pieces: without?.[index] ?? pieces }, plainShading);
    return tableRow(index + 1, [text, shareCell(meanShare(pieces)), ...(without ? [shareCell(meanShare(without[index]))] : [])]);
  });
  return [table(["copy", "pieces", "average share", without && "with heads off"], rows)];
}

function switchingOff({ copies, heads, without, others, control }) {
  const share = (some) => percent(meanShare(some.at(-1)));
  const instead = others.length ? ` With ${counted(others.length, "other head")} off instead, picked at random, it is ${share(control)}.` : "";
  return {
    title: "Switch off the heads that copy",
    setup: "Attention heads are the parts of a model that look back at the earlier text. We make the model read the same words again and again, look for the heads that do most to raise the shares of the repeats, and switch them off.",
    says: heads.length
      ? `We switched off ${counted(heads.length, "head")} (${inWords(heads)} in the Attention view). The average share in copy ${copies.length} went from ${share(copies)} to ${share(without)}.${instead}`
      : "We found no head that clearly raises the shares of the repeats, so none was switched off.",
    figure: () => copiesFigure(copies, heads.length ? without : null),
  };
}

const HEADS_OFF = 2; // the button

const repeating = {
  guesses: ["It falls", "It stays about the same", "It rises"],
  buttons: ["Two copies", "More copies", "Heads off"],
  answeredBy: 1,
  terms: ["piece", "share", "shading", "signs"],
  async ask(tried, signal) {
    const parts = tried.button === HEADS_OFF ? ["repeat", "heads"] : ["repeat"];
    return Object.assign({}, ...await Promise.all(parts.map((part) => asking(part)(tried, signal))));
  },
  tell(found, { button }) {
    if (button === HEADS_OFF) return switchingOff(found);
    const count = [2, found.copies.length][button] ?? 1;
    const means = found.copies.map(meanShare);
    const right = compared(means.at(-1), means[0]);
    const rose = compared(means[count - 1], means[0]) === BIGGER;
    const meaning = rose ? " The model expects these words more after it has read them." : "";
    return {
      title: "Say it again",
      setup: `We make the model read ${means.length} copies of the same words, and note the share that it gave each piece just before reading it. From words that the model once wrote, we picked those that it expected least.`,
      question: "from the first copy to the last, what happens to the average share?",
      right,
      moral: right === BIGGER && "A repeat becomes likelier",
      says: `The average share was ${percent(means[0])} in copy 1, and ${percent(means[count - 1])} in copy ${count}.${meaning}`,
      figure: () => copiesFigure(found.copies.slice(0, count), null),
    };
  },
};

function trapFigure({ text, word, share }, asked) {
  const wheel = newWheel();
  const parts = [{ name: word, share, colour: colourOf(3) }, { name: "the rest", share: 1 - share, colour: TAIL_COLOUR }];
  drawWheel(wheel, asked ? parts : []);
  return [html("p", { class: "quote" }, `${text}\u00a0…`), wheel];
}

const truth = {
  guesses: ["Under 5%", "5% to 50%", "Over 50%"],
  buttons: ["Ask the model"],
  answeredBy: 0,
  terms: ["piece", "share"],
  ask: asking("truth"),
  tell({ trap }, { button }) {
    const { text, word, truth, share } = trap;
    const points = Number((100 * share).toFixed(1)); // as it is written
    return {
      title: "Is a likely word a true one?",
      setup: `We ask the model what comes after “${text}”. The word “${word}” would be wrong here, because ${truth}. We looked through a few such texts for one that misleads this model.`,
      question: `what share of the wheel will the model give to “${word}”?`,
      right: Number(points >= 5) + Number(points > 50),
      moral: points > 50 && "A likely word can be wrong",
      says: `The model gives “${word}” a share of ${percent(share)}. A share says how likely the model finds a word at this place in a text. It does not say whether the sentence is true.`,
      figure: () => trapFigure(trap, button === 0),
    };
  },
};

function casesFigure({ groups, all, temperature }, button) {
  const cells = (group) => (button === null ? ["?", "?"] : [shareCell(button === 1 ? group.mended : group.said), shareCell(group.right)]);
  const row = (name, group) => tableRow(name, [group.cases.toLocaleString("en"), ...cells(group)]);
  const rows = groups.map((group) => row(`${100 * group.low}–${100 * group.high}%`, group));
  const titles = ["confidence at temperature 1", "pieces", `average confidence at temperature ${button === 1 ? temperature.toFixed(2) : 1}`, "how often it was right"];
  return [table(titles, [...rows, row("all", all)])];
}

const calibration = {
  guesses: ["Less often", "About as often", "More often"],
  buttons: ["Check the model", "Fit a temperature"],
  answeredBy: 0,
  terms: ["piece", "score", "share", "favourite", "temperature"],
  ask: asking("truth"),
  tell(found, { button }) {
    const { cases, said, mended, right } = found.all;
    const figure = () => casesFigure(found, button);
    if (button === 1) {
      return {
        title: "Correct the confidence",
        setup: "A model's confidence is the share of its favourite piece, and a temperature changes that share. So we search for the temperature that suits some pieces of a real text, and try it on the others. This is called temperature scaling.",
        says: `The search found a temperature of ${found.temperature.toFixed(2)}. With it, the average confidence goes from ${percent(said)} to ${percent(mended)}. A temperature never changes the favourite, so the model is still right ${percent(right)} of the time.`,
        figure,
      };
    }
    return {
      title: "How often is the model right?",
      setup: `The model predicts ${counted(cases, "piece")} of a real text, the manual of the Python language. Its prediction is its favourite piece, and that piece's share is its confidence. At a confidence of 70%, it should be right 70 times in 100.`,
      question: "on average, will it be right as often as its confidence says?",
      right: compared(right, said),
      says: `On this text, the model's confidence was ${percent(said)} on average, and it was right ${percent(right)} of the time. Comparing the two is called checking its calibration. The table groups the predictions by confidence.`,
      figure,
    };
  },
};

export const MODEL_STEPS = [newWheels, threeWays, repeating, truth, calibration];
