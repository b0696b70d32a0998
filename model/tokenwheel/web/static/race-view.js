// Greedy and a sampled strategy from one prompt, a piece at a time.
import { allow, byId, onPress, pause } from "./dom.js";
import { ask, oneAtATime } from "./server.js";
import { settingsInForce, state, writeAddress } from "./state.js";
import { showFigures, showText } from "./text.js";

const LENGTH = 300;
const STEP_MILLISECONDS = 35;

const newLanes = () => [
  { box: byId("lane-greedy"), settings: { temperature: 0 }, pieces: [] },
  { box: byId("lane-sampled"), settings: state.settings, pieces: [] },
];
let lanes = [];
let steps = 0;
let running = false;

const finished = () => steps >= LENGTH || lanes.every((lane) => lane.pieces.at(-1)?.ends);

async function advance(lane) {
  const text = () => ({ prompt: state.prompt, written: lane.pieces.map((piece) => piece.id) });
  if (lane.pieces.at(-1)?.ends) return;
  const { draw } = await ask("wheel", { ...text(), settings: lane.settings, seed: state.seed });
  lane.pieces.push(draw);
  const read = await ask("text", text());
  read.pieces.forEach((piece, index) => Object.assign(lane.pieces[index], piece));
  if (lanes.includes(lane)) showLane(lane, read);
}

function showLane({ box, pieces }, read) {
  showText(box.querySelector(".text"), state.prompt, pieces);
  showFigures(box.querySelector(".figures"), read);
  box.querySelector("meter").value = read.rep_4 ?? 0;
}

function showButtons() {
  byId("race-run").textContent = running ? "Pause" : "Run";
  for (const id of ["race-run", "race-step"]) allow(byId(id), !finished());
}

// Goes on until the lanes have the `state.raced` steps that the address names.
const catchUp = oneAtATime(async () => {
  try {
    while (state.view === "race" && !finished() && (running || steps < state.raced)) {
      state.raced = Math.max(state.raced, ++steps);
      writeAddress();
      showButtons();
      await Promise.all([...lanes.map(advance), pause(running ? STEP_MILLISECONDS : 0)]);
    }
  } finally {
    running = false;
    showButtons();
  }
});

function restart(raced) {
  [lanes, steps, state.raced] = [newLanes(), 0, raced];
  const named = settingsInForce().map(([name, value]) => `${name.replace("_", "-")} ${value}`);
  byId("lane-sampled").querySelector("h3").textContent = `Sampled: ${named.join(", ") || "the plain wheel"}`;
  for (const lane of lanes) showLane(lane, { pieces: [], rep_4: null });
  writeAddress();
  return catchUp();
}

export const raceView = {
  connect() {
    onPress("race-run", () => {
      [running, state.raced] = [!running, steps];
      catchUp();
    });
    onPress("race-step", () => {
      [running, state.raced] = [false, Math.max(steps, state.raced) + 1];
      catchUp();
    });
    onPress("race-clear", () => {
      running = false;
      restart(0);
    });
  },
  show: () => restart(state.raced),
  leave: () => (running = false),
  promptChanged: () => restart(0),
  settingsChanged: () => restart(state.raced),
};
