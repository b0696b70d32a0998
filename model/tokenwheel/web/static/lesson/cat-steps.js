// The lesson's first six steps need no model: three scores after "The cat". view.js explains a step.
import { ask } from "../backend.js";
import { html } from "../views/dom.js";
import { percent, wholePercent, withMinus } from "../views/format.js";
import { shareCell } from "../views/shares.js";
import { drawTypedTable, drawTypedWheel } from "../views/typed-table.js";
import { newWheel, prefersStill, turnTo } from "../views/wheel.js";

const CAT = [["sat", 3], ["slept", 2], ["flew", -1]];
const SHIFT = 10;
const SPINS = 100;
const TEMPERATURES = [0.5, 2, 0];
const TAIL = { tail: 50_000, tail_score: -10 };
const CUTS = [{}, { top_k: 3 }, { top_p: 0.9 }];
const TURNING = 1300; // milliseconds

const signed = (score) => withMinus(String(score));
const times = (ratio) => ratio.toFixed(2);
const inWords = (values) => `${values.slice(0, -1).join(", ")} and ${values.at(-1)}`;
const sharesOf = (segments) => inWords(segments.filter(({ share }) => share).map(({ share }) => wholePercent(share)));

function rough(weight) {
  if (weight >= 1000) return Math.round(weight).toLocaleString("en");
  return weight.toFixed(weight < 1 ? 2 : 1);
}

// Finds the `plain` wheel, and the wheel `now`, with the changes that the last button makes.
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
  ask: asking(),
  tell({ plain: { segments } }, { button }) {
    const sum = segments.reduce((total, { score }) => total + score, 0);
    const divided = { title: "÷ the sum", cell: ({ score }) => shareCell(score / sum, null, wholePercent), sum: "100%" };
    return {
      title: "From scores to a wheel",
      setup: "A language model writes one piece of text at a time. It gives each piece a score: the higher, the better it fits. We want a prize wheel, with a share for each piece.",
      question: "does dividing each score by their sum make a wheel?",
      guesses: ["Yes", "No"],
      buttons: ["Divide by the sum"],
      answeredBy: 0,
      right: 1,
      moral: "Scores are not shares",
      says: `That gives ${inWords(segments.map(({ score }) => wholePercent(score / sum)))}. They add up to 100%, but no wheel has a slice of less than nothing.`,
      figure: () => figure(segments, [{ ...SCORE, sum }, button === null ? hidden(divided) : divided], { onWheel: [] }),
    };
  },
};

const softmax = {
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
      setup: `Softmax mends that. It first turns each score into a weight: the number e, about ${times(Math.E)}, to the power of the score.`,
      question: "“sat” leads “slept” by one point. How much of the wheel will it get?",
      guesses: ["About half", "About three quarters", "Nearly all"],
      buttons: ["① Weights", "② Their sum", "③ Divide"],
      answeredBy: 2,
      right: 1,
      says: [
        `The weights are ${inWords(segments.map((each) => rough(each.weight)))}. Even a score below zero gets a weight above zero.`,
        `The weights add up to ${rough(total)} (all these are rounded). That stands for the whole wheel.`,
        `Each weight ÷ ${rough(total)} gives ${sharesOf(segments)}. Every piece has a slice, and together they fill the wheel.`,
      ][button],
      figure: () => figure(segments, [SCORE, ...columns], { onWheel: button === 2 ? segments : [] }),
    };
  },
};

const gaps = {
  ask: asking(({ button }) => [{ shift: SHIFT }, { scores: CAT.with(0, ["sat", CAT[0][1] + 1]) }][button]),
  tell({ plain, now }, { button }) {
    const lead = ({ segments: [sat, slept] }) => sat.share / slept.share;
    return {
      title: "Change the scores",
      setup: "A high score means a good fit. So what if the model thinks much better of all three pieces?",
      question: `add ${SHIFT} to every score. What does the share of “sat” do?`,
      guesses: ["It grows", "It stays", "It shrinks"],
      buttons: [`Add ${SHIFT} to all`, "Add 1 to “sat” alone"],
      answeredBy: 0,
      right: 1,
      moral: "Only gaps count",
      says: [
        `Every weight grew ${rough(now.total / plain.total)} times, and so did their sum. The shares are still ${sharesOf(now.segments)}.`,
        `Each point of lead is a factor of ${times(lead(plain))}: “sat” had ${times(lead(plain))} times the share of “slept”, and now has ${times(lead(now))} times. The natural log of that ratio is their gap, ${rough(Math.log(lead(now)))}.`,
      ][button],
      figure: () => figure(now.segments, [SCORE, weights(now), shares()]),
    };
  },
};

const spinning = {
  ask: asking(({ button, presses, seed }) => ({ spins: [0, 1, SPINS][button], seed, round: presses[1] + presses[2] })),
  tell({ now: { segments } }, { button, presses }) {
    const [sat, slept] = segments;
    const landed = button === 1 ? segments.find(({ count }) => count) : sat;
    const turning = button === 1 && !prefersStill() ? TURNING : 0;
    const counts = { title: "spins", cell: ({ count }) => String(count), sum: SPINS };

    function turned() {
      const nodes = figure(segments, [shares(), button === 2 ? counts : hidden(counts)]);
      const before = segments.slice(0, segments.indexOf(landed)).reduce((total, { share }) => total + share, 0);
      const within = [0.5, 0.2, 0.7, 0.35, 0.85][presses[1] % 5]; // only for the eye
      if (button === 0 || button === 1) turnTo(nodes.at(-1), before + within * landed.share, { turning, turns: 2 });
      return nodes;
    }

    return {
      title: "Point or spin",
      setup: "Now one piece has to be chosen. We can point at the biggest slice, or spin the wheel and take what comes.",
      question: `in ${SPINS} spins, how often does “slept” come up?`,
      guesses: ["Never", "About one in four", "Every other time"],
      buttons: ["Point", "Spin once", `Spin ${SPINS} times`],
      answeredBy: 2,
      right: 1,
      says: [
        `Pointing takes “sat” every time, so the ${wholePercent(slept.share)} of “slept” counts for nothing. This is called greedy.`,
        `It landed on “${landed.piece}”, which had ${wholePercent(landed.share)} of the wheel. This is called sampling. Spin again.`,
        `${inWords(segments.map(({ piece, count }) => `“${piece}” ${count}`))}. The counts vary, but over many spins each piece comes up about as often as its share.`,
      ][button],
      delay: turning,
      figure: turned,
    };
  },
};

const temperature = {
  ask: asking(({ button }) => ({ settings: { temperature: TEMPERATURES[button] } })),
  tell({ plain, now }, { button }) {
    const divisor = TEMPERATURES[button] ?? 1;
    const scaled = { title: `÷ ${divisor}`, cell: (each) => (divisor ? signed(each.scaled) : "") };
    const move = (rank) => `from ${wholePercent(plain.segments[rank].share)} to ${wholePercent(now.segments[rank].share)}`;
    return {
      title: "Temperature",
      setup: "Temperature is a number that every score is divided by, just before softmax. So far it was 1.",
      question: `at temperature ${TEMPERATURES[0]}, what does the share of “sat” do?`,
      guesses: ["It grows", "It stays", "It shrinks"],
      buttons: TEMPERATURES.map((each, index) => (index ? String(each) : `Temperature ${each}`)),
      answeredBy: 0,
      right: 0,
      says: [
        `Cold widens the gaps, so “sat” goes ${move(0)}. The model and its scores have not changed.`,
        `Heat narrows the gaps, so “flew” goes ${move(2)}. The order is the same, and so are the model's scores.`,
        "Nothing can be divided by 0, but the colder it gets, the more the favourite takes. So temperature 0 means greedy.",
      ][button],
      figure: () => figure(now.segments, [SCORE, scaled, shares()]),
    };
  },
};

const longTail = {
  ask: asking(({ button }) => ({ ...TAIL, settings: CUTS[button] })),
  tell({ now: { segments } }, { button }) {
    const tail = segments.at(-1);
    const many = TAIL.tail.toLocaleString("en");
    const oneIn = (share) => Number((1 / share).toPrecision(2)).toLocaleString("en");
    const format = button === 0 ? percent : wholePercent;
    return {
      title: "The long tail",
      setup: `A real model scores thousands of pieces, and nearly all are nonsense here. Add ${many} of them, each with the very low score ${signed(TAIL.tail_score)}.`,
      question: "how much of the wheel do they hold together?",
      guesses: ["Under 0.1%", "About 1%", "Over 5%"],
      buttons: ["Add the tail", `Top-k ${CUTS[1].top_k}`, `Top-p ${CUTS[2].top_p}`],
      answeredBy: 0,
      right: 2,
      says: [
        `Each has one chance in ${oneIn(tail.share / TAIL.tail)}, but together they hold ${percent(tail.share)}. One spin in ${oneIn(tail.share)} would be nonsense.`,
        `Top-k keeps the ${CUTS[1].top_k} likeliest pieces and cuts the rest. They share the whole wheel: ${sharesOf(segments)}.`,
        `Top-p keeps the fewest pieces whose shares reach ${wholePercent(CUTS[2].top_p)}. “flew” goes with the tail, which leaves ${sharesOf(segments)}.`,
      ][button],
      figure: () => figure(segments, [SCORE, shares(format)], { format }),
    };
  },
};

export const CAT_STEPS = [dividing, softmax, gaps, spinning, temperature, longTail];
