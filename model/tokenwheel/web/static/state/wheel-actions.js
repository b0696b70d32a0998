// The user's actions in the wheel view, such as spinning, choosing a token and regenerating.
import { percent, pieceName } from "../views/format.js";
import { prefersReducedMotion } from "../views/wheel.js";
import { isGreedy, nextSeed, sameSettings } from "./settings.js";
import { change, state } from "./store.js";
import { act, begin, cancelTasks, sleep, startTask, until } from "./tasks.js";
import { currentOrigin, ended, plainShares, reading, textBefore, wheel } from "./wheel-questions.js";
import { AT_THE_END, MAX_PIECES, NO_WORK, beginsWith, currentWork, hasEnded, withText, worksWith } from "./work.js";

// Each animation turns for `turning` milliseconds, with `turns` extra full turns, and then shows the
// result for `resting` milliseconds.
const PACES = {
  spin: { turning: 1300, turns: 2, resting: 500 },
  pick: { turning: 350, turns: 0, resting: 250 },
  choice: { turning: 350, turns: 0, resting: 250 },
  run: { turning: 130, turns: 0, resting: 50 },
  quick: { turning: 0, turns: 0, resting: 0 },
};
const RUN_LENGTH = 300;
export const ANSWER_LENGTH = 24;

let regenerating = false; // While `state.running`, this tells Regenerate from Run.

const isFinished = (text) => text.length >= ANSWER_LENGTH || hasEnded(text);
export const isFull = () => textBefore().length >= MAX_PIECES;
export const canWrite = () => !ended() && !isFull();

// Returns the changes to the state that show this text, with the wheel for its next token.
function showing(text) {
  return { works: worksWith(withText(currentWork(), text)), ...AT_THE_END };
}

// Returns the part of the current text that a request was about, or null if the text has since changed.
function textOf({ prompt, written }) {
  const { text } = currentWork();
  const same = prompt === state.prompt && beginsWith(text, written.map((id) => ({ id })));
  return same ? text.slice(0, written.length) : null;
}

// Turns the wheel `shown` until it points at `pick`, and appends that token to the text before the wheel.
async function land(shown, pick, pace, verb) {
  const piece = { id: pick.id, origin: shown.about.origin, byHand: pace === PACES.choice };
  const text = [...textOf(shown.about), piece];
  plainShares.set(piece, pick.plain_share);
  const still = prefersReducedMotion() || pick.share === 0;
  const turning = still ? 0 : pace.turning;
  change({ turning: { shown, pick, pace: { ...pace, turning } } });
  if (turning) await sleep(turning, pace.hurried);
  const report = `${verb} “${pieceName(pick.piece)}” (${percent(pick.plain_share)} before settings).`;
  change({ ...showing(text), outcome: pick.ends ? "The text ends here." : report });
  await sleep(pace.resting, pace.hurried);
  change({ turning: null });
}

// Adds one token under the current settings. `name` is "draw" to sample it, or "favourite" for the likeliest.
async function take(name, pace) {
  change({ reshaped: true });
  await until(() => wheel.current && reading.current, [wheel, reading]);
  const verb = name === "draw" && !isGreedy(currentOrigin().settings) ? "Landed on" : "Took";
  await land(wheel.current, wheel.current.answer[name], pace, verb);
}

function wouldRepeat({ origin }) {
  const { settings, seed } = currentOrigin();
  return !origin || (origin.seed === seed && sameSettings(origin.settings, settings));
}

// Changes the seed if it has already been used after this same text, where it would give the same token again.
function reseedIfSpunHere() {
  const before = textBefore();
  const { answers } = currentWork();
  const pieces = answers.filter((answer) => beginsWith(answer, before)).map((answer) => answer[before.length]);
  if (pieces.filter(Boolean).some(wouldRepeat)) change({ seed: nextSeed() });
}

// Queues a task that adds to the text. A quick second press then acts on the result of the first.
function startWriting(gesture, task) {
  startTask(() => {
    begin(gesture);
    return task();
  });
}

// Handles a press that adds one token. Any earlier presses skip the rest of their animation.
function takeOne(name, pace) {
  // Presses made while the server is away must not all act when it is back.
  if (state.running || wheel.problem || wheel.slow) cancelTasks();
  const press = Symbol("press");
  change({ lastPress: press });
  startWriting("write", async () => {
    if (!canWrite()) return;
    if (name === "draw") reseedIfSpunHere();
    await take(name, { ...pace, hurried: () => state.lastPress !== press });
  });
}

export const spin = () => takeOne("draw", PACES.spin);
export const takeFavourite = () => takeOne("favourite", PACES.pick);

async function run(count, pace) {
  reseedIfSpunHere();
  change({ running: true });
  for (let done = 0; done < count && canWrite(); done++) await take("draw", pace);
  change({ running: false });
}

export function runOrPause() {
  if (state.running) return act("write");
  regenerating = false;
  act("write", { running: true });
  startWriting("write", () => run(RUN_LENGTH, PACES.run));
}

// Returns whether the settings are greedy and their answer is on screen, so Regenerate would only repeat it.
export function hasOnlyAnswer() {
  const { text } = currentWork();
  const { settings } = currentOrigin();
  const greedy = ({ origin, byHand }) => origin && !byHand && sameSettings(origin.settings, settings);
  return isGreedy(settings) && isFinished(text) && text.every(greedy);
}

function answerAgain() {
  const length = Math.min(RUN_LENGTH, Math.max(ANSWER_LENGTH, currentWork().text.length));
  change(showing([]));
  return run(length, PACES.quick);
}

// Generates an answer for the lesson with a new seed, and records it even if it equals an earlier one.
async function answerForLesson() {
  change({ ...showing([]), seed: currentWork().regenerated.length ? nextSeed() : state.seed });
  await run(ANSWER_LENGTH, PACES.quick);
  const work = currentWork();
  change({ works: worksWith({ ...work, regenerated: [...work.regenerated, work.text] }) });
}

// Generates a new answer to the prompt. If one is being regenerated already, this waits for it to end.
export function regenerate() {
  if (state.running && !regenerating) cancelTasks();
  regenerating = true;
  startWriting("regenerate", state.view === "lesson" ? answerForLesson : answerAgain);
}

// Clears the answers that the lesson has counted. The other views keep their trees of answers.
export function forgetLessonAnswers() {
  const works = [...state.works].map(([prompt, work]) => [prompt, { ...work, text: [], regenerated: [] }]);
  act("clear", { works: new Map(works), ...AT_THE_END });
}

export function choosePiece(shown, segment) {
  if (!textOf(shown.about) || shown.about.written.length >= MAX_PIECES) return;
  act("choose");
  startTask(() => land(shown, segment, PACES.choice, "You chose"));
}

// Appends the generated text and a suggested word to the prompt, so that the user can type on after them.
export function chooseWord(shown, word) {
  if (!textOf(shown.about)) return;
  const outcome = `You chose “${pieceName(word.word)}”.`;
  act("choose", { ...AT_THE_END, prompt: state.prompt + word.typed, pickedWord: true, outcome });
}

export function select(shown, index) {
  if (!textOf(shown.about)) return;
  const outcome = index === null ? "" : "Spin to start a branch here.";
  act("select", { selected: index, reshaped: false, spins: 0, outcome });
}

export function chooseAnswer(shown, answer) {
  const { answers } = currentWork();
  const grown = shown.about.prompt === state.prompt && answers.find((each) => beginsWith(each, answer));
  if (grown) act("answer", showing(grown));
}

export function stepBack() {
  act("back", showing(textBefore().slice(0, -1)));
}

export function spinHundred() {
  act("hundred", { spins: state.spins + 1, outcome: "The table has the counts." });
}

export function clear() {
  const { answers, raced } = currentWork();
  const seed = answers.flat().some(wouldRepeat) ? nextSeed() : state.seed;
  act("clear", { works: worksWith({ ...NO_WORK, raced }), seed, ...AT_THE_END });
}
