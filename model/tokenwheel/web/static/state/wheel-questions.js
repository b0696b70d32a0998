// The requests that the wheel view makes about the text on screen. question.js explains a Question.
import { ask } from "../backend.js";
import { Question } from "./question.js";
import { scene, state } from "./store.js";
import { currentWork, distinct, hasEnded, idsOf, treeOf } from "./work.js";

const HUNDRED = 100;
const SPELLED_PIECES = 60; // The tree shows at most this many tokens of each branch.

const showing = () => ["wheel", "attention", "lesson-wheel"].includes(scene());

// Returns the settings and the seed for the next token. The lesson shows no sliders, so it uses no settings.
export const currentOrigin = () => ({ settings: state.view === "lesson" ? {} : state.settings, seed: state.seed });

export const textBefore = () => currentWork().text.slice(0, state.selected ?? undefined);
export const ended = () => hasEnded(textBefore());
const place = () => ({ prompt: state.prompt, written: idsOf(textBefore()) });

// This caches each token's probability before any setting, which is slow to compute for a whole text.
export const plainShares = new WeakMap();

function aboutWheel() {
  if (!showing() || ended()) return null;
  const piece = currentWork().text[state.selected];
  const asItWas = Boolean(piece?.origin) && !state.reshaped;
  const origin = asItWas ? piece.origin : currentOrigin();
  return { ...place(), origin, asItWas, chosen: piece?.id ?? null, byHand: Boolean(piece?.byHand), spins: state.spins };
}

async function fetchWheel({ prompt, written, origin, chosen, spins }, signal) {
  const body = { prompt, written, ...origin, also: chosen === null ? [] : [chosen] };
  return ask("wheel", { ...body, spins: spins ? HUNDRED : 0, round: spins }, signal);
}

function aboutText() {
  return showing() ? { prompt: state.prompt, written: idsOf(currentWork().text) } : null;
}

async function fetchText(about, signal) {
  const { text } = currentWork();
  const read = await ask("text", { ...about, shares: !text.every((piece) => plainShares.has(piece)) }, signal);
  read.pieces.forEach((piece, index) => {
    piece.plain_share ??= plainShares.get(text[index]);
    plainShares.set(text[index], piece.plain_share);
  });
  return read;
}

function aboutWords() {
  if (!showing() || state.view === "attention" || state.running || ended()) return null;
  return { ...place(), finished: state.pickedWord && state.selected === null };
}

const branchesOf = (branch) => [branch, ...branch.branches.flatMap(branchesOf)];

// Returns the answers to draw as a tree. The lesson draws only those that its own Regenerate gave.
const treeAnswers = () => (state.view === "lesson" ? distinct(currentWork().regenerated) : currentWork().answers);

function aboutTree() {
  const answers = treeAnswers();
  if (!showing() || !answers.length) return null;
  return { prompt: state.prompt, answers: answers.map(idsOf) };
}

async function fetchTree(_, signal) {
  const root = treeOf(treeAnswers());
  const branches = branchesOf(root);
  const runs = branches.map(({ shared }) => idsOf(shared).slice(0, SPELLED_PIECES));
  const { texts } = await ask("spell", { runs }, signal);
  branches.forEach((branch, index) => (branch.text = texts[index] + (branch.shared.length > SPELLED_PIECES ? "…" : "")));
  return root;
}

function aboutAttention() {
  return state.view === "attention" ? { ...place(), head: state.head } : null;
}

export const wheel = new Question(aboutWheel, fetchWheel);
export const reading = new Question(aboutText, fetchText);
export const words = new Question(aboutWords, (about, signal) => ask("words", about, signal));
export const tree = new Question(aboutTree, fetchTree);
export const attention = new Question(aboutAttention, (about, signal) => ask("attention", about, signal));
