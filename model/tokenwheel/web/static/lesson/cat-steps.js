// The lesson's first six steps. They use three fixed logits after "The cat", and no model.
// steps.js explains the fields of a step.
import { ask } from "../backend.js";
import { html } from "../views/dom.js";
import { counted, inWords, percent, wholePercent, withMinus } from "../views/format.js";
import { shareCell } from "../views/shares.js";
import { drawTypedTable, drawTypedWheel } from "../views/typed-table.js";
import { newWheel, prefersReducedMotion, turnTo } from "../views/wheel.js";

const CAT = [["sat", 3], ["slept", 2], ["flew", -1]];
const SHIFT = 10;
const SPINS = 100;
const TEMPERATURES = [0.5, 2, 0];
const TAIL = { tail: 50_000, tail_score: -10 };
const CUTS = [{}, { top_k: 3 }, { top_p: 0.9 }];
const TURNING = 1300; // milliseconds

const signed = (score) => withMinus(String(score));
const times = (ratio) => ratio.toFixed(2);
const sharesOf = (segments) => inWords(segments.filter(({ share }) => share).map(({ share }) => wholePercent(share)));

function rough(weight) {
  if (weight >= 1000) return Math.round(weight).toLocaleString("en");
  return weight.toFixed(weight < 1 ? 2 : 1);
}

// Returns a step's `ask` function, which fetches two distributions. `plain` is that of the three
// logits, and `now` is that after `changes(tried)`, which gives the effect of the last button.
function asking(changes = () => ({})) {
  return async (tried, signal) => {
    const body = tried.button === null ? {} : changes(tried);
    const plain = await ask("softmax", { scores: CAT }, signal);
    const now = await ask("softmax", { scores: CAT, ...body }, signal);
    return { plain, now };
  };
}

const SCORE = { title: "score", cell: ({ score }) => signed(score) };
const weights = ({ total }) => ({ title: "weight", cell: ({ weight }) => rough(weight), sum: rough(total) });
const shares = (format = wholePercent) => ({ title: "share", cell: ({ share, cut_by }) => shareCell(share, cut_by, format), sum: "100%" });
const hidden = ({ title }) => ({ title, cell: () => "?", sum: "?" });

function figure(segments, columns, { onWheel = segments, format = wholePercent } = {}) {
  const table = html("table", { class: "typed" });
  const wheel = newWheel();
  drawTypedTable(table, segments, columns);
  drawTypedWheel(wheel, onWheel, format);
  return [html("p", { class: "quote" }, "The cat …"), table, wheel];
}

const dividing = {
  guesses: ["Yes", "No"],
  buttons: ["Divide by the sum"],
  answeredBy: [0],
  terms: ["share"],
  ask: asking(),
  tell({ plain: { segments } }, { button }) {
    const sum = segments.reduce((total, { score }) => total + score, 0);
    const divided = { title: "÷ the sum", cell: ({ score }) => shareCell(score / sum, null, wholePercent), sum: "100%" };
    return {
      title: "From scores to a wheel",
      setup: "A language model writes one piece at a time. A piece is a word or part of a word. The model gives a score to each piece that could come next, and a higher score means a better fit. To choose one, we want a prize wheel on which each piece has a share.",
      question: "can we get the shares by dividing each score by the sum of the scores?",
      right: 1,
      moral: "Scores are not shares",
      says: `Dividing gives ${inWords(segments.map(({ score }) => wholePercent(score / sum)))}. These add up to 100%, but a wheel cannot have a slice that is smaller than nothing.`,
      figure: () => figure(segments, [{ ...SCORE, sum }, button === null ? hidden(divided) : divided], { onWheel: [] }),
    };
  },
};

const softmax = {
  guesses: ["About half", "About three quarters", "Nearly all"],
  buttons: ["① Weights", "② Their sum", "③ Divide"],
  answeredBy: [2],
  terms: ["piece", "score", "share"],
  ask: asking(),
  tell({ plain }, { button }) {
    const { segments, total } = plain;
    const weight = weights(plain);
    const columns = [
      [{ ...weight, sum: "?" }, hidden(shares())],
      [weight, hidden(shares())],
      [weight, shares()],
    ][button] ?? [hidden(weight), hidden(shares())];
    return {
      title: "Softmax, in three steps",
      setup: `Softmax is the method that turns a model's scores into shares of a wheel. It first turns each score into a weight, which is the number e (about ${times(Math.E)}) to the power of the score. Then it adds up the weights, and divides each by that sum.`,
      question: "“sat” scores one point more than “slept”. How much of the wheel will “sat” get?",
      right: 1,
      says: [
        `The weights are ${inWords(segments.map((each) => rough(each.weight)))}. Even a score below zero gets a weight above zero.`,
        `The weights add up to ${rough(total)}, and that sum stands for the whole wheel. The numbers in the table are rounded.`,
        `Dividing each weight by ${rough(total)} gives ${sharesOf(segments)}. Every piece has a slice, and together they fill the wheel.`,
      ][button],
      figure: () => figure(segments, [SCORE, ...columns], { onWheel: button === 2 ? segments : [] }),
    };
  },
};

const gaps = {
  guesses: ["It grows", "It stays the same", "It shrinks"],
  buttons: [`Add ${SHIFT} to all`, "Add 1 to “sat” alone"],
  answeredBy: [0],
  terms: ["piece", "score", "share", "softmax"],
  ask: asking(({ button }) => [{ shift: SHIFT }, { scores: CAT.with(0, ["sat", CAT[0][1] + 1]) }][button]),
  tell({ plain, now }, { button }) {
    const lead = ({ segments: [sat, slept] }) => times(sat.share / slept.share);
    return {
      title: "Change the scores",
      setup: "A model has scored three pieces that could follow “The cat”. A higher score means a better fit. Now suppose that it thinks much better of all three.",
      question: `if we add ${SHIFT} to every score, what happens to the share of “sat”?`,
      right: 1,
      moral: "Only the gaps matter",
      says: [
        `Every weight became ${rough(now.total / plain.total)} times as big, and so did their sum. So the shares are still ${sharesOf(now.segments)}.`,
        `With a gap of one point, the share of “sat” was ${lead(plain)} times that of “slept”. With a gap of two points, it is ${lead(now)} times. Each extra point multiplies this ratio by ${times(Math.E)}.`,
      ][button],
      figure: () => figure(now.segments, [SCORE, weights(now), shares()]),
    };
  },
};

const spinning = {
  guesses: ["Never", "One spin in four", "Every other spin"],
  buttons: ["Point", "Spin once", `Spin ${SPINS} times`],
  answeredBy: [2],
  terms: ["piece", "share"],
  ask: asking(({ button, presses, seed }) => ({ spins: [0, 1, SPINS][button], seed, round: presses[1] + presses[2] })),
  tell({ now: { segments } }, { button, presses }) {
    const [sat, slept] = segments;
    const landed = button === 1 ? segments.find(({ count }) => count) : sat;
    const turning = button === 1 && !prefersReducedMotion() ? TURNING : 0;
    const counts = { title: "spins", cell: ({ count }) => String(count), sum: SPINS };

    function turned() {
      const nodes = figure(segments, [shares(), button === 2 ? counts : hidden(counts)]);
      const before = segments.slice(0, segments.indexOf(landed)).reduce((total, { share }) => total + share, 0);
      const within = [0.5, 0.2, 0.7, 0.35, 0.85][presses[1] % 5]; // This only varies where the pointer stops.
      if (button === 0 || button === 1) turnTo(nodes.at(-1), before + within * landed.share, { turning, turns: 2 });
      return nodes;
    }

    return {
      title: "Point or spin",
      setup: "This wheel has three pieces that could follow “The cat”, and one of them has to be chosen. We can point at the biggest slice, or we can spin the wheel and take the piece that it lands on.",
      question: "over many spins, about how often will “slept” come up?",
      right: 1,
      says: [
        `Pointing takes “sat” every time, so “slept” is never chosen although it has ${wholePercent(slept.share)} of the wheel. This way of choosing is called greedy.`,
        `The wheel landed on “${landed.piece}”, whose share is ${wholePercent(landed.share)}. This way of choosing is called sampling. Try another spin.`,
        `In these ${SPINS} spins, “slept” came up ${counted(slept.count ?? 0, "time")}. The counts vary, but over many spins they come close to the shares, and “slept” has ${wholePercent(slept.share)}.`,
      ][button],
      delay: turning,
      figure: turned,
    };
  },
};

const temperature = {
  guesses: ["It grows", "It stays the same", "It shrinks"],
  buttons: TEMPERATURES.map((each) => `Temperature ${each}`),
  answeredBy: [0],
  terms: ["piece", "score", "share"],
  ask: asking(({ button }) => ({ settings: { temperature: TEMPERATURES[button] } })),
  tell({ plain, now }, { button }) {
    const divisor = TEMPERATURES[button] ?? 1;
    const scaled = { title: `÷ ${divisor}`, cell: (each) => (divisor ? signed(each.scaled) : "–") };
    const move = (rank) => `from ${wholePercent(plain.segments[rank].share)} to ${wholePercent(now.segments[rank].share)}`;
    return {
      title: "Temperature",
      setup: "Before the scores are turned into shares, every score is divided by a number called the temperature. It is normally 1, which changes nothing.",
      question: `if the temperature is ${TEMPERATURES[0]}, what happens to the share of “sat”?`,
      right: 0,
      says: [
        `A temperature below 1 widens the gaps between the scores, so the share of “sat” goes ${move(0)}. The model itself has not changed.`,
        `A temperature above 1 narrows the gaps between the scores, so the share of “flew” goes ${move(2)}. The pieces stay in the same order.`,
        "We cannot divide by 0. But the lower the temperature, the more of the wheel goes to the highest score. So temperature 0 means always taking that piece, which is called greedy.",
      ][button],
      figure: () => figure(now.segments, [SCORE, scaled, shares()]),
    };
  },
};

const longTail = {
  guesses: ["Under 0.1%", "About 1%", "Over 5%"],
  buttons: ["Add the tail", `Top-k ${CUTS[1].top_k}`, `Top-p ${CUTS[2].top_p}`],
  answeredBy: [0, 1, 2],
  terms: ["piece", "score", "share", "cuts"],
  ask: asking(({ button }) => ({ ...TAIL, settings: CUTS[button] })),
  tell({ now: { segments } }, { button }) {
    const [sat, slept, , tail] = segments;
    const many = TAIL.tail.toLocaleString("en");
    const oneIn = (share) => Number((1 / share).toPrecision(2)).toLocaleString("en");
    const format = button === 0 ? percent : wholePercent;
    const before = { title: "before the cut", cell: ({ uncut_share }) => percent(uncut_share), sum: "100%" };
    const columns = button ? [before, { ...shares(), title: "after the cut" }] : [SCORE, shares(format)];
    return {
      title: "The long tail",
      setup: `A real model scores thousands of pieces, and most of them make no sense after “The cat”. They are called the long tail. We will add ${many} such pieces, each with the very low score of ${signed(TAIL.tail_score)}.`,
      question: "how much of the wheel will the whole tail get?",
      right: 2,
      says: tail && [
        `Each piece of the tail has one chance in ${oneIn(tail.share / TAIL.tail)}, but together they hold ${percent(tail.share)} of the wheel. About one spin in ${oneIn(tail.share)} would land on nonsense.`,
        `Top-k ${CUTS[1].top_k} keeps the ${CUTS[1].top_k} likeliest pieces and cuts the rest. Those that are left fill the wheel, with ${sharesOf(segments)}.`,
        `Top-p ${CUTS[2].top_p} keeps the likeliest pieces until their shares add up to at least ${wholePercent(CUTS[2].top_p)}. Here “sat” and “slept” have ${percent(sat.uncut_share + slept.uncut_share)} together, so it cuts “flew” and the tail. The two then get ${sharesOf(segments)}.`,
      ][button],
      figure: () => figure(segments, columns, { format }),
    };
  },
};

export const CAT_STEPS = [dividing, softmax, gaps, spinning, temperature, longTail];
