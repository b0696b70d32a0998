// Draws "Greedy or sampled", the "race" view, in which two texts grow side by side from one prompt.
import { showPromptNote } from "./controls.js";
import { allow, byId, markStale, onPress, setText } from "./dom.js";
import { Lane } from "../state/lane.js";
import { MAX_RACED } from "../state/link.js";
import { nextSeed, settingsInWords } from "../state/settings.js";
import { change, state } from "../state/store.js";
import { act, sleep, startTask, until } from "../state/tasks.js";
import { laneIn } from "./text.js";
import { currentWork, worksWith } from "../state/work.js";

const STEP_MILLISECONDS = 35;

const track = () => ({ prompt: state.prompt, length: currentWork().raced, visible: state.view === "race" });
const greedy = new Lane(() => ({ ...track(), settings: { temperature: 0 }, seed: 0 }));
const sampled = new Lane(() => ({ ...track(), settings: state.settings, seed: state.seed }));
const lanes = [greedy, sampled];

const finished = () => currentWork().raced >= MAX_RACED || lanes.every((lane) => lane.ended);
const racedTo = (raced) => ({ works: worksWith({ ...currentWork(), raced }) });
const oneMore = () => racedTo(currentWork().raced + 1);

async function run() {
  const questions = lanes.map((lane) => lane.question);
  for (;;) {
    await until(() => lanes.every((lane) => lane.caughtUp), questions);
    if (finished()) return change({ running: false });
    change(oneMore());
    await sleep(STEP_MILLISECONDS);
  }
}

function runOrPause() {
  const running = !state.running;
  act("race", { running, paused: !running });
  if (running) startTask(run);
}

// Clears both texts. It takes a new seed, because the old one would sample the same text again.
function clear() {
  const seed = currentWork().raced ? nextSeed() : state.seed;
  act("clear", { ...racedTo(0), seed });
}

onPress("race-run", runOrPause);
onPress("race-step", () => act("race", oneMore()));
onPress("race-clear", clear);

function laneView(id, lane, name) {
  const draw = laneIn(byId(id), name);
  return () => {
    if (lane.question.shown) draw(lane.question.shown.answer);
    markStale(byId(id), !lane.question.current);
  };
}

const laneViews = [laneView("lane-greedy", greedy, "Greedy: always the favourite"), laneView("lane-sampled", sampled, "Sampled")];

export function showRace() {
  for (const show of laneViews) show();
  showPromptNote(greedy.read);
  setText(byId("lane-sampled").querySelector("h3"), `Sampled: ${settingsInWords(state.settings)}`);
  setText(byId("race-run"), state.running ? "Pause" : "Run");
  allow("race-run", state.running || !finished());
  allow("race-step", !finished());
}
