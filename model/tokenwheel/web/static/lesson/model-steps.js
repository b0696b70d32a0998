// The lesson's steps that use the real model. steps.js explains the fields of a step.
//
// Any model may be loaded, so a sentence here must claim only what the code has checked in its figures.
import { ask } from "../backend.js";
import { Lane } from "../state/lane.js";
import { MAX_SEED, USUAL_SAMPLING } from "../state/settings.js";
import { change, state, triedIn } from "../state/store.js";
import { ANSWER_LENGTH, forgetLessonAnswers, regenerate, spin } from "../state/wheel-actions.js";
import { currentWork, distinct, hasEnded, treeOf } from "../state/work.js";
import { html } from "../views/dom.js";
import { counted, oneLine, percent, wholePercent } from "../views/format.js";
import { shareCell, tableParts, tableRow } from "../views/shares.js";
import { drawText, laneIn, loopPhrase, plainShading } from "../views/text.js";
import { TAIL_COLOUR, colourOf, drawWheel, newWheel } from "../views/wheel.js";

const asking = (part) => (_, signal) => ask("lesson", { part }, signal);
const meanShare = (pieces) => pieces.reduce((total, piece) => total + piece.plain_share, 0) / pieces.length;
const table = (titles, rows) => html("table", { class: "bars" }, tableParts(titles, rows));

const [SMALLER, ABOUT_THE_SAME, BIGGER] = [0, 1, 2];

// Compares two probabilities. They are about the same if they are displayed alike, or if they differ
// by less than 5 percentage points and by less than a tenth of the larger one.
function compared(share, reference) {
  const close = Math.abs(share - reference) < Math.min(0.05, Math.max(share, reference) / 10);
  if (close || percent(share) === percent(reference)) return ABOUT_THE_SAME;
  return share < reference ? SMALLER : BIGGER;
}

function afterSpin(text) {
  if (hasEnded(text)) return "The text has ended. Press Regenerate to begin another.";
  return `A spin adds one piece to the text. The model then scores all its ${counted(state.model.pieces, "piece")} again, which makes a new wheel. The buttons under the prompt offer likely words to follow the whole text, as a phone does.`;
}

function howTheyDiffer(answers) {
  const different = distinct(answers);
  if (different.length === 1) return "They are the same. That is likely when one piece fills most of each wheel. But a spin can still land on another, so it is not always so. Try another prompt.";
  const { length } = treeOf(different).shared;
  const alike = different.length < answers.length ? `Some are the same, but there are ${different.length} different ones. ` : "";
  const fork = length ? `They begin with the same ${length === 1 ? "piece" : `${length} pieces`}, and then a spin lands differently.` : "They do not all begin with the same piece.";
  return `${alike}${fork} Each wheel is built from the text so far.`;
}

export function afterRegenerating(answers) {
  if (state.running) return "";
  if (!answers.length) return "Press Regenerate to get an answer to this prompt.";
  const finding = answers.length === 1 ? "Press it again to get a second." : howTheyDiffer(answers);
  const limit = answers.every(hasEnded) ? "" : ` We stop an answer at ${ANSWER_LENGTH} pieces, even if it has not ended.`;
  return `Regenerate has given ${counted(answers.length, "answer")} to this prompt. ${finding}${limit}`;
}

const newWheels = {
  guesses: ["Always", "Not always"],
  buttons: ["Spin for a piece", "Regenerate"],
  answeredBy: [1],
  terms: ["piece", "share", "regenerate", "prompt", "shading", "repeats", "signs"],
  restart: forgetLessonAnswers,
  ask: async () => ({}),
  tell(_, { button }) {
    const { text, regenerated } = currentWork();
    return {
      title: "A new wheel for every piece",
      setup: `A real model, “${state.model.name}”, made this wheel. It continues the prompt, which is the start of a text. You can type your own.`,
      question: "if it answers one prompt twice, are the answers the same?",
      right: regenerated.length > 1 ? 1 : null,
      says: button === 0 ? afterSpin(text) : afterRegenerating(regenerated),
      watched: button === 0 ? "turning" : "answers",
      press(pressed) {
        change({ ownSeed: false });
        [spin, regenerate][pressed]();
      },
    };
  },
};

const LANE_STEP = 8; // the number of `threeWays`
const HOT = { temperature: 3 };
let track = { prompt: "", length: 0 }; // The backend chooses this prompt and length for all three lanes.

// Creates one of the three texts shown side by side. It is generated once its button has been
// pressed, and again with a new seed on each further press.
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

// Returns the sentence about a finished lane as `says`, and whether it `loops`, which is null for an empty text.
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
    `Top-p keeps the likeliest pieces until their shares add up to ${wholePercent(USUAL_SAMPLING.top_p)}. A spin can land on any of them, which is a way out of a loop. Press again for new spins.`,
    "A high temperature gives unlikely pieces more of the wheel. In the text, the paler a piece is, the less likely the model found it.",
  ][button];
  return { loops: Boolean(loop), says: `${writer} wrote ${length}, and ${outcome}. ${remark}` };
}

const threeWays = {
  guesses: ["No", "Yes"],
  buttons: LANES.map(({ name }) => name),
  answeredBy: [0],
  terms: ["piece", "share", "temperature", "prompt", "shading", "repeats", "signs"],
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
    title: "Switch heads off",
    says: heads.length
      ? `We tested heads one at a time, and then switched off the ${counted(heads.length, "head")} that the repeats needed most. The average share in copy ${copies.length} went from ${share(copies)} to ${share(without)}.${instead}`
      : "We found no head that clearly raises the shares of the repeats, so none was switched off.",
    figure: () => copiesFigure(copies, heads.length ? without : null),
  };
}

const TINY_SHARE = 0.02;

function readingCopies(copies) {
  const [first, last] = [copies[0], copies.at(-1)].map(meanShare);
  const rose = compared(last, first) === BIGGER;
  const meaning = last < TINY_SHARE ? " That is a rise, but the average stays tiny: the model still hardly expects this text." : " The model expects this text more after it has read it.";
  return {
    title: "Say it again",
    moral: rose && last >= TINY_SHARE && "A repeat becomes likelier",
    says: `The average share was ${percent(first)} in copy 1, and ${percent(last)} in copy ${copies.length}.${rose ? meaning : ""}`,
    figure: () => copiesFigure(copies, null),
  };
}

const HEADS_OFF = 2; // the index of that button

const repeating = {
  guesses: ["It falls", "It stays about the same", "It rises"],
  buttons: ["Two copies", "More copies", "Heads off"],
  answeredBy: [1, HEADS_OFF],
  terms: ["piece", "share", "shading", "signs"],
  async ask(tried, signal) {
    const parts = tried.button === HEADS_OFF ? ["repeat", "heads"] : ["repeat"];
    return Object.assign({}, ...await Promise.all(parts.map((part) => asking(part)(tried, signal))));
  },
  tell(found, { button }) {
    const { copies } = found;
    const count = [2, copies.length][button] ?? 1;
    return {
      setup: `The model reads ${copies.length} copies of one text, and we note the share that it gave each piece. We picked an unlikely text, because a likely one would get big shares anyway. The model looks back at earlier text with parts called heads, which we can switch off.`,
      question: "from the first copy to the last, what happens to the average share?",
      right: compared(meanShare(copies.at(-1)), meanShare(copies[0])),
      ...(button === HEADS_OFF ? switchingOff(found) : readingCopies(copies.slice(0, count))),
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
  answeredBy: [0],
  terms: ["piece", "share"],
  ask: asking("truth"),
  tell({ trap }, { button }) {
    const { text, word, truth, share } = trap;
    const points = Number((100 * share).toFixed(1)); // The guess is judged by the figure as it is displayed.
    const search = share > 0.5 ? "We tried such texts until one misled this model." : "We tried a few such texts, and found none whose wrong word got over half. This word got the most.";
    return {
      title: "Is a likely word a true one?",
      setup: `We ask the model what comes after “${text}”. The word “${word}” would be wrong here, because ${truth}.`,
      question: `what share of the wheel will the model give to “${word}”?`,
      right: Number(points >= 5) + Number(points > 50),
      moral: points > 50 && "A likely word can be wrong",
      says: `The model gives “${word}” a share of ${percent(share)}. ${search} A share says how likely the model finds a word at this place, and not whether the sentence is true.`,
      figure: () => trapFigure(trap, button === 0),
    };
  },
};

const FIT = 1; // the index of that button

function casesFigure({ groups, all, temperature, limit }, button) {
  const columns = button === FIT ? ["said", "mended", "right"] : ["said", "right"];
  const cells = (group) => columns.map((column) => (button === null ? "?" : shareCell(group[column])));
  const row = (name, group) => tableRow(name, [group.cases.toLocaleString("en"), ...cells(group)]);
  const rows = groups.map((group) => row(`${100 * group.low}–${100 * group.high}%`, group));
  const fitted = button === FIT && `at temperature ${limit ?? temperature.toFixed(2)}`;
  return [table(["confidence", "pieces", "its average", fitted, "how often right"], [...rows, row("all", all)])];
}

function afterFitting({ temperature, limit, all: { said, mended, right } }) {
  const figures = `The average confidence goes from ${percent(said)} to ${percent(mended)}, and the model is still right ${percent(right)} of the time.`;
  const cause = limit > 1 ? " This text is so unlike what the model was trained on that its scores do not help." : "";
  if (limit) return `The search found no best temperature, and stopped at its limit of ${limit}.${cause} ${figures}`;
  const close = compared(right, mended) === ABOUT_THE_SAME ? " So its confidence is now close to how often it is right." : "";
  return `The search found a temperature of ${temperature.toFixed(2)}. ${figures}${close}`;
}

const calibration = {
  guesses: ["Less often", "About as often", "More often"],
  buttons: ["Check the model", "Fit a temperature"],
  answeredBy: [0, FIT],
  terms: ["piece", "score", "share", "favourite", "temperature"],
  ask: asking("truth"),
  tell(found, { button }) {
    const { cases, said, right } = found.all;
    const checking = {
      title: "How often is the model right?",
      setup: `The model predicts ${counted(cases, "piece")} of the manual of the Python language. Its prediction is its favourite piece, and that piece's share is its confidence. At a confidence of 70%, it should be right 70 times in 100.`,
      question: "at temperature 1, will it be right as often as its average confidence says?",
      right: compared(right, said),
      says: `The model's confidence was ${percent(said)} on average, and it was right ${percent(right)} of the time. Comparing the two is called checking its calibration. The manual may be very unlike what this model was trained on.`,
      figure: () => casesFigure(found, button),
    };
    if (button !== FIT) return checking;
    return {
      ...checking,
      title: "Correct the confidence",
      setup: "A temperature changes the favourite's share, which is the model's confidence. We search for the temperature that best predicts half of a text's pieces, and test it on the other half. This is called temperature scaling.",
      says: afterFitting(found),
    };
  },
};

export const MODEL_STEPS = [newWheels, threeWays, repeating, truth, calibration];
