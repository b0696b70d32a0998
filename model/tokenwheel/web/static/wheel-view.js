// The main view: spin, append, and build the next wheel; select a piece to go back to its wheel.
import { showSettings } from "./controls.js";
import { allow, byId, onPress, pause, percent, pieceName } from "./dom.js";
import { ask, oneAtATime, showProblem } from "./server.js";
import { showShares } from "./shares.js";
import { newSeed, state, writeAddress } from "./state.js";
import { suggest } from "./suggestions.js";
import { showFigures, showText } from "./text.js";
import { grow, newRoot, pathTo, showTree } from "./tree.js";
import { turnTo } from "./wheel.js";

// Milliseconds of turning, whole turns, and milliseconds at rest on the result.
const PACE = { spin: [1300, 2, 500], pick: [350, 0, 250], run: [130, 0, 50], quick: [0, 0, 0] };
const RUN_LENGTH = 300;
const ANSWER_LENGTH = 24;

let root = newRoot();
let tip = root;
let selected = null; // the index of the piece whose wheel is shown, or null for the next one
let wheel = null;
let spins = 0;
let moving = false;
let running = false;
let queue = Promise.resolve();

const base = () => (selected === null ? tip : pathTo(tip)[selected].parent);
const textUpTo = (node) => ({ prompt: state.prompt, written: pathTo(node).map((each) => each.id) });
const say = (words) => (byId("outcome").textContent = words);

// Actions take turns, so that a quick second press acts on the wheel that the first one leaves.
function inTurn(action) {
  queue = queue.then(action).catch((error) => {
    running = moving = false;
    showButtons();
    showProblem(error.message);
  });
}

function showButtons() {
  byId("run").textContent = running ? "Pause" : "Run";
  for (const id of ["spin", "favourite", "hundred", "run"]) allow(byId(id), !base().ends);
  allow(byId("back"), base() !== root);
  byId("outcome").setAttribute("aria-live", running ? "off" : "polite");
}

const refreshWheel = oneAtATime(async () => {
  if (moving) return;
  const chosen = selected === null ? null : pathTo(tip)[selected];
  const asked = { node: base(), settings: state.settings, seed: state.seed };
  const spun = spins > 0;
  // Each hundred spins has a seed of its own, so that pressing again shows how the counts vary.
  const seed = (state.seed + spins) % 2 ** 32;
  const answer = await ask("wheel", { ...textUpTo(asked.node), settings: asked.settings, seed, spins: 100 * spun, also: chosen ? [chosen.id] : [] });
  if (moving) return;
  wheel = { ...answer, ...asked, spun };
  showShares(wheel, { chosen: chosen?.id, spun, choose: (piece) => act(() => take(() => piece, "pick", "You chose")) });
  const reshaped = chosen?.settings && chosen.settings !== asked.settings;
  const title = reshaped ? `Piece ${selected + 1}, with the new settings` : `The wheel that gave piece ${selected + 1}`;
  byId("wheel-title").textContent = chosen ? title : "The next piece";
  byId("wheel").dataset.ready = pathTo(asked.node).length;
  document.dispatchEvent(new CustomEvent("prompt-read", { detail: answer.prompt_tokens }));
  showProblem("");
});

async function refreshText() {
  const path = pathTo(tip);
  const read = await ask("text", { ...textUpTo(tip), shares: path.some((node) => node.plain_share === undefined) });
  read.pieces.forEach((piece, index) => Object.assign(path[index], piece));
  showText(byId("text"), state.prompt, pathTo(tip), { selected, select });
  showFigures(byId("figures"), read);
  showTree(byId("tree"), root, state.prompt, tip, (leaf) => act(() => moveTo(leaf)));
}

function refreshWords() {
  suggest(!running && !base().ends && textUpTo(base()), (ids) => act(() => append(ids)));
}

async function refresh() {
  state.written = textUpTo(tip).written;
  writeAddress();
  showButtons();
  await Promise.all([refreshText(), refreshWheel()]);
  refreshWords();
}

function moveTo(node, index = null) {
  [tip, selected, spins] = [node, index, 0];
  return refresh();
}

const append = (ids) => moveTo(ids.reduce((node, id) => grow(node, { id }), base()));

// Whatever the user does by hand ends a run.
function act(action) {
  running = false;
  inTurn(action);
}

function select(index, moved) {
  act(() => {
    const { settings, seed } = pathTo(tip)[index] ?? {};
    if (!pathTo(tip)[index] || (index === selected && !moved)) return moveTo(tip);
    if (settings) Object.assign(state, { settings, seed }); // its wheel as it was
    showSettings();
    say("Choose another piece, or spin, to branch here.");
    return moveTo(tip, index);
  });
}

async function take(pickFrom, pace, verb) {
  spins = 0;
  while (wheel?.node !== base() || wheel.settings !== state.settings || wheel.seed !== state.seed || wheel.spun) {
    await refreshWheel();
  }
  const { node, settings, seed } = wheel;
  if (node.ends) return;
  const { id, piece, plain_share, pointer, ends, share } = pickFrom(wheel);
  const [turning, turns, rest] = PACE[pace];
  moving = true;
  if (turning && share !== 0) await turnTo(byId("wheel"), pointer, turning, turns);
  say(ends ? "The text ends here." : `${verb} “${pieceName(piece)}” (plain share ${percent(plain_share)}).`);
  await pause(rest);
  moving = false;
  await moveTo(grow(node, { id, plain_share, ends, settings, seed }));
}

const spin = (pace) => take((shown) => shown.draw, pace, "Landed on");

// A seed fixes each draw, so spinning at the same place again would only repeat the first spin.
function reseedIfSpunHere() {
  if (!base().children.length) return;
  state.seed = newSeed();
  showSettings();
}

function spinByHand() {
  reseedIfSpunHere();
  return spin("spin");
}

function run(count, pace) {
  running = true;
  inTurn(async () => {
    reseedIfSpunHere();
    showButtons();
    for (let done = 0; running && done < count && !base().ends; done++) await spin(pace);
    running = false;
    showButtons();
    refreshWords();
  });
}

function regenerate() {
  const length = Math.min(RUN_LENGTH, Math.max(ANSWER_LENGTH, pathTo(tip).length));
  [tip, selected] = [root, null];
  run(length, "quick");
}

function clear() {
  say("");
  return moveTo((root = newRoot()));
}

function spinHundred() {
  spins += 1;
  say("The table has the counts. Nothing was appended.");
  return refreshWheel();
}

export const wheelView = {
  connect() {
    tip = state.written.reduce((node, id) => grow(node, { id }), root);
    onPress("spin", () => act(spinByHand));
    onPress("favourite", () => act(() => take((shown) => shown.favourite, "pick", "Took")));
    onPress("run", () => (running ? act(showButtons) : run(RUN_LENGTH, "run")));
    onPress("back", () => act(() => moveTo(base().parent ?? root)));
    onPress("hundred", () => act(spinHundred));
    onPress("again", () => act(regenerate));
    onPress("clear", () => act(clear));
  },
  show: () => act(refresh),
  leave: () => (running = false),
  promptChanged: oneAtATime(() => {
    act(clear);
    return queue;
  }),
  settingsChanged: () => refreshWheel(),
};
