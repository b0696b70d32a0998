// What the user can do with the wheel and its text.
import { percent, pieceName } from "../views/format.js";
import { prefersStill } from "../views/wheel.js";
import { isGreedy, nextSeed, sameSettings } from "./settings.js";
import { change, state } from "./store.js";
import { act, begin, endTasks, rest, startTask, until } from "./tasks.js";
import { currentOrigin, ended, plainShares, reading, textBefore, wheel } from "./wheel-questions.js";
import { AT_THE_END, MAX_PIECES, NO_WORK, beginsWith, currentWork, hasEnded, withText, worksWith } from "./work.js";

// Milliseconds of turning, whole turns, and milliseconds at rest on the result.
const PACES = {
  spin: { turning: 1300, turns: 2, resting: 500 },
  pick: { turning: 350, turns: 0, resting: 250 },
  choice: { turning: 350, turns: 0, resting: 250 },
  run: { turning: 130, turns: 0, resting: 50 },
  quick: { turning: 0, turns: 0, resting: 0 },
};
const RUN_LENGTH = 300;
export const ANSWER_LENGTH = 24;

let regenerating = false; // says what kind of run `state.running` is

const isFinished = (text) => text.length >= ANSWER_LENGTH || hasEnded(text);
export const isFull = () => textBefore().length >= MAX_PIECES;
export const canWrite = () => !ended() && !isFull();

// The changes that put this text on screen, with the wheel of its next piece.
function showing(text) {
  return { works: worksWith(withText(currentWork(), text)), ...AT_THE_END };
}

// The text that an answer on screen is about, or null if the user has since left it.
function textOf({ prompt, written }) {
  const { text } = currentWork();
  const same = prompt === state.prompt && beginsWith(text, written.map((id) => ({ id })));
  return same ? text.slice(0, written.length) : null;
}

// Turns the wheel `shown` to `pick`, and puts that piece in the place that this wheel is for.
async function land(shown, pick, pace, verb) {
  const piece = { id: pick.id, origin: shown.about.origin, byHand: pace === PACES.choice };
  const text = [...textOf(shown.about), piece];
  plainShares.set(piece, pick.plain_share);
  const still = prefersStill() || pick.share === 0;
  const turning = still ? 0 : pace.turning;
  change({ turning: { shown, pick, pace: { ...pace, turning } } });
  if (turning) await rest(turning, pace.hurried);
  const report = `${verb} “${pieceName(pick.piece)}” (${percent(pick.plain_share)} before settings).`;
  change({ ...showing(text), outcome: pick.ends ? "The text ends here." : report });
  await rest(pace.resting, pace.hurried);
  change({ turning: null });
}

// `name` is "draw" or "favourite". Either is taken with the settings that the sliders show.
async function take(name, pace) {
  change({ reshaped: true });
  await until(() => wheel.current && reading.current, [wheel, reading]);
  const verb = name === "draw" && !isGreedy(currentOrigin().settings) ? "Landed on" : "Took";
  await land(wheel.current, wheel.current.answer[name], pace, verb);
}

// Whether a piece came from today's seed and settings, or may have.
function wouldRepeat({ origin }) {
  const { settings, seed } = currentOrigin();
  return !origin || (origin.seed === seed && sameSettings(origin.settings, settings));
}

// A seed fixes each draw, so spinning at the same place again would only repeat the first spin.
function reseedIfSpunHere() {
  const before = textBefore();
  const { answers } = currentWork();
  const pieces = answers.filter((answer) => beginsWith(answer, before)).map((answer) => answer[before.length]);
  if (pieces.filter(Boolean).some(wouldRepeat)) change({ seed: nextSeed() });
}

// Presses take turns, so that a quick second one acts on the wheel that the first one leaves.
function startWriting(gesture, task) {
  startTask(() => {
    begin(gesture);
    return task();
  });
}

// The earlier presses are finished at once.
function takeOne(name, pace) {
  // Presses made while the server is away must not all act when it is back.
  if (state.running || wheel.problem || wheel.slow) endTasks();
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

// Greedy has one answer, so there is nothing to regenerate once that is on screen.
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

// The lesson keeps every answer, also one that it has had before, and gives each a new seed.
async function answerForLesson() {
  change({ ...showing([]), seed: currentWork().regenerated.length ? nextSeed() : state.seed });
  await run(ANSWER_LENGTH, PACES.quick);
  const work = currentWork();
  change({ works: worksWith({ ...work, regenerated: [...work.regenerated, work.text] }) });
}

// A press during an answer waits for that answer's end.
export function regenerate() {
  if (state.running && !regenerating) endTasks();
  regenerating = true;
  startWriting("regenerate", state.view === "lesson" ? answerForLesson : answerAgain);
}

// The other views keep their trees.
export function forgetLessonAnswers() {
  const works = [...state.works].map(([prompt, work]) => [prompt, { ...work, text: [], regenerated: [] }]);
  act("clear", { works: new Map(works), ...AT_THE_END });
}

// A row of the table belongs to the wheel that it was drawn for, and takes the place of any spin.
export function choosePiece(shown, segment) {
  if (!textOf(shown.about) || shown.about.written.length >= MAX_PIECES) return;
  act("choose");
  startTask(() => land(shown, segment, PACES.choice, "You chose"));
}

// A word of the strip goes into the prompt with the text before it, so that typing goes on after it.
export function chooseWord(shown, word) {
  if (!textOf(shown.about)) return;
  const outcome = `You chose “${pieceName(word.word)}”.`;
  act("choose", { ...AT_THE_END, prompt: state.prompt + word.typed, pickedWord: true, outcome });
}

// Selects a piece of the text `shown`, or with null none. The sliders stay as they are.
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
