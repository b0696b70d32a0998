// Greedy and a sampled strategy from one prompt, a piece at a time.
import { allow, byId, markStale, onPress, setText, whenChanged } from "./dom.js";
import { Lane } from "../state/lane.js";
import { MAX_RACED } from "../state/link.js";
import { newSeed, settingsInWords } from "../state/settings.js";
import { change, state } from "../state/store.js";
import { act, rest, startTask, until } from "../state/tasks.js";
import { drawFigures, drawText, plainShading } from "./text.js";
import { currentWork, worksWith } from "../state/work.js";

const STEP_MILLISECONDS = 35;

const greedy = new Lane(() => ({ settings: { temperature: 0 }, seed: 0 }));
const sampled = new Lane(() => ({ settings: state.settings, seed: state.seed }));
const lanes = [greedy, sampled];

const finished = () => currentWork().raced >= MAX_RACED || lanes.every((lane) => lane.ended);
const racedTo = (raced) => ({ works: worksWith({ ...currentWork(), raced }) });
const oneMore = () => racedTo(currentWork().raced + 1);

async function run(signal) {
  const questions = lanes.map((lane) => lane.question);
  for (;;) {
    await until(signal, questions, () => lanes.every((lane) => lane.caughtUp));
    if (finished()) return change({ running: false });
    change(oneMore());
    await rest(signal, STEP_MILLISECONDS);
  }
}

function runOrPause() {
  const running = !state.running;
  act("race", { running });
  if (running) startTask(run);
}

// With the same seed, the sampled lane would only write the same text again.
function clear() {
  const seed = currentWork().raced ? newSeed() : state.seed;
  act("clear", { ...racedTo(0), seed });
}

export function connectRace() {
  onPress("race-run", runOrPause);
  onPress("race-step", () => act("race", oneMore()));
  onPress("race-clear", clear);
}

function laneView(id, lane) {
  const box = byId(id);
  const draw = whenChanged((read) => {
    drawText(box.querySelector(".text"), read, plainShading);
    drawFigures(box.querySelector(".figures"), read);
    box.querySelector("meter").value = read.rep_4 ?? 0;
  });
  return () => {
    if (lane.question.shown) draw(lane.question.shown.answer);
    markStale(box, !lane.question.current);
  };
}

const laneViews = [laneView("lane-greedy", greedy), laneView("lane-sampled", sampled)];

export function showRace() {
  for (const show of laneViews) show();
  setText(byId("lane-sampled").querySelector("h3"), `Sampled: ${settingsInWords(state.settings)}`);
  setText(byId("race-run"), state.running ? "Pause" : "Run");
  allow("race-run", state.running || !finished());
  allow("race-step", !finished());
}
