// Converts the state to and from the part of a URL after "#". These fields need explaining:
//
//   v=2 … end            the first and the last field, so that a link that is cut short is known
//   step=3               the lesson's step
//   guess=1&button=2&presses=1.0.3&step_seed=7     what was tried in that step
//   ids=300.301.302      the text
//   origin=seed=3&top_k=5    the settings and seed with which some tokens were sampled; there may be several
//   by=0*2.1h*1          the text's first two tokens have origin 0; the next has 1, and was chosen by hand
//   answer=300.17_0*2    one for each answer of the tree: its ids, and their origins
//   regenerated=300.17   one for each answer that the lesson's Regenerate gave
import { STEPS } from "../lesson/steps.js";
import { MAX_SEED, USUAL_SAMPLING, allows, isSeed, newSeed, sameSettings, settingName, withSetting } from "./settings.js";
import { UNTRIED, triedIn } from "./store.js";
import { MAX_PIECES, NO_WORK, distinct, idsOf } from "./work.js";

export const MAX_RACED = 300;
// These fields of the state are integers. A link leaves out any that has its usual value.
const NUMBERS = {
  step: { least: 1, most: STEPS.length, usual: 1 },
  head: { least: 0, most: Number.MAX_SAFE_INTEGER, usual: null },
  shift: { least: -10, most: 10, usual: 0 },
  tail: { least: 0, most: 100_000, usual: 0 },
  tail_score: { least: -20, most: 0, usual: -10 },
};
const VIEWS = ["lesson", "wheel", "attention", "race", "softmax"];
const DEFAULT_SCORES = "sat 3\nslept 2\nflew -1";
const THE_TEXT = "ids"; // A link has this in place of an answer that equals the text on screen.
const UNKNOWN = "x";
const BY_HAND = "h";
const MAX_PRESSES = 9999;
// A link that is copied from a sentence may bring the punctuation after it. That is stripped, unless
// the link ends in text that the user typed, to which the punctuation may belong.
const TRAILING_PUNCTUATION = /(?:[.,;:!?)\]']|%22|%3E)+$/;
const ENDS_IN_TEXT = /(?:prompt|scores)=[^&]*$/;

const usualOtherSettings = (view) => (view === "race" ? {} : USUAL_SAMPLING);
const originFields = ({ settings, seed }) => [...Object.entries(settings), ["seed", seed]];

// Returns the run-length encoding of a text's origins, such as "0*2.1h*1". Each run starts with an
// index into `origins`, and any origin that is not yet in that list is appended to it.
function originRuns(text, origins) {
  const runs = [];
  for (const { origin, byHand } of text) {
    const written = origin && String(new URLSearchParams(originFields(origin)));
    if (written && !origins.includes(written)) origins.push(written);
    const index = (written ? origins.indexOf(written) : UNKNOWN) + (byHand ? BY_HAND : "");
    if (runs.at(-1)?.index !== index) runs.push({ index, count: 0 });
    runs.at(-1).count += 1;
  }
  return runs.map(({ index, count }) => `${index}*${count}`).join(".");
}

export function workLink(model, prompt, { text, answers, regenerated, raced }) {
  const link = new URLSearchParams({ prompt });
  const origins = [];
  if (raced) link.set("raced", raced);
  if (answers.length) link.set("vocabulary", model.vocabulary);
  if (text.length) {
    link.set("ids", idsOf(text).join("."));
    link.set("by", originRuns(text, origins));
  }
  for (const answer of answers) {
    const written = answer === text ? THE_TEXT : `${idsOf(answer).join(".")}_${originRuns(answer, origins)}`;
    link.append("answer", written);
  }
  for (const answer of regenerated) link.append("regenerated", idsOf(answer).join("."));
  for (const origin of origins) link.append("origin", origin);
  return link;
}

// Returns the link for a state. The short fields come first, so that they survive if it is truncated.
export function linkOf(state, work) {
  const link = new URLSearchParams({ v: 2 });
  if (state.view !== "wheel") link.set("view", state.view);
  for (const [name, { usual }] of Object.entries(NUMBERS)) {
    if (state[name] !== usual) link.set(name, state[name]);
  }
  const { guess, button, presses, seed } = triedIn(state.step);
  if (state.view === "lesson" && guess !== null) link.set("guess", guess);
  if (state.view === "lesson" && button !== null) {
    link.set("button", button);
    link.set("presses", presses.join("."));
    link.set("step_seed", seed);
  }
  if (state.view === "race") link.set("temperature", 1); // A link with no setting would open with USUAL_SAMPLING.
  for (const [name, value] of originFields(state)) link.set(name, value);
  if (!sameSettings(state.otherSettings, usualOtherSettings(state.view))) link.set("other_settings", new URLSearchParams(state.otherSettings));
  if (state.ownSeed) link.set("own_seed", 1);
  if (state.scores !== DEFAULT_SCORES) link.set("scores", state.scores);
  return `${link}&${workLink(state.model, state.prompt, work)}&end`;
}

// Returns the settings and the seed in a link. An invalid value is dropped, and a message is added to `faults`.
function readOrigin(link, model, faults) {
  let settings = {};
  for (const control of model.controls.filter(({ name }) => link.get(name))) {
    const value = Number(link.get(control.name));
    if (allows(control, value)) settings = withSetting(settings, control, value);
    else faults.push(`The link's ${settingName(control.name)} is out of range, so that is off.`);
  }
  const seed = link.get("seed");
  if (isSeed(seed)) return { settings, seed: Number(seed) };
  if (seed) faults.push("The link's seed is not valid, so a new one was drawn.");
  return { settings, seed: newSeed() };
}

function readText(ids, runs, origins) {
  const text = (ids?.match(/\d+/g) ?? []).slice(0, MAX_PIECES).map((id) => ({ id: Number(id), origin: null }));
  let start = 0;
  for (const [, index, count] of (runs ?? "").matchAll(/(\w+)\*(\d+)/g)) {
    const end = start + Number(count);
    const made = { origin: origins[parseInt(index)] ?? null, byHand: index.endsWith(BY_HAND) };
    for (const piece of text.slice(start, end)) Object.assign(piece, made);
    start = end;
  }
  return text;
}

function wholeNumber(link, name, { least, most, usual }) {
  if (!link.get(name)) return usual;
  const number = Math.trunc(Number(link.get(name))) || 0;
  return Math.min(most, Math.max(least, number));
}

export function readWork(link, model, faults = []) {
  const raced = wholeNumber(link, "raced", { least: 0, most: MAX_RACED, usual: 0 });
  const origins = link.getAll("origin").map((origin) => readOrigin(new URLSearchParams(origin), model, []));
  const text = readText(link.get("ids"), link.get("by"), origins);
  const readAnswer = (answer) => {
    const [ids, runs] = answer.split("_");
    return answer === THE_TEXT ? text : readText(ids, runs, origins);
  };
  const answers = distinct([...link.getAll("answer").map(readAnswer), text]);
  const regenerated = link.getAll("regenerated").map(readAnswer).filter((answer) => answer.length);
  // A link that was cut short may hold only the start of the digest, or none of it.
  const sameVocabulary = model.vocabulary.startsWith(link.get("vocabulary") ?? "");
  if (sameVocabulary && [...answers, ...regenerated].flat().every(({ id }) => id < model.pieces)) return { text, answers, regenerated, raced };
  faults.push("The link's text was written by a model with other pieces, so only the prompt is shown.");
  return { ...NO_WORK, raced };
}

function readTried(link, { guesses, buttons }) {
  const upTo = (name, most, usual = null) => wholeNumber(link, name, { least: 0, most, usual });
  const guess = upTo("guess", guesses.length - 1);
  const button = upTo("button", buttons.length - 1);
  if (button === null) return { ...UNTRIED, guess };
  const counts = link.get("presses")?.match(/\d+/g) ?? [];
  const pressesOf = (_, index) => Math.min(MAX_PRESSES, Number(counts[index]) || Number(index === button));
  return { guess, button, presses: buttons.map(pressesOf), seed: upTo("step_seed", MAX_SEED, 0) };
}

// Returns whether a link has lost its end. Older links have no "v" and no "end", but they have their
// seed after the text, so one that has a text and no seed was probably cut short.
function isCutShort(link) {
  if (link.has("v")) return !link.has("end");
  return (link.has("ids") || link.has("answer")) && !link.get("seed");
}

// Removes the last number from a link that was cut short, because it may have lost digits.
const withoutLastNumber = (written) => written.replace(/(?<!ids|answer)=[\d.]*$|\d*$/, "");

function viewOf(link) {
  if (VIEWS.includes(link.get("view"))) return link.get("view");
  return String(link) === "" || (link.has("step") && !link.has("v")) ? "lesson" : "wheel";
}

// Parses a link. Returns its generated texts as `work` (see work.js), and the rest of the state as `chosen`.
export function readLink(copied, model) {
  const written = ENDS_IN_TEXT.test(copied) ? copied : copied.replace(TRAILING_PUNCTUATION, "");
  const given = new URLSearchParams(written);
  const cut = isCutShort(given);
  const link = cut && given.has("v") ? new URLSearchParams(withoutLastNumber(written)) : given;
  const faults = cut ? ["This link may be incomplete, so copy the whole of it again."] : [];
  const work = readWork(link, model, faults);
  const { settings, seed } = readOrigin(link, model, faults);
  const view = viewOf(link);
  const newRace = view === "race" && !work.raced && !model.controls.some(({ name }) => link.has(name));
  const other = link.get("other_settings");
  const chosen = {
    view,
    settings: newRace ? USUAL_SAMPLING : settings,
    otherSettings: other === null ? usualOtherSettings(view) : readOrigin(new URLSearchParams(other), model, faults).settings,
    seed,
    ownSeed: link.has("own_seed"),
    prompt: (link.get("prompt") ?? model.example).replace(/\r\n?/g, "\n"),
    scores: link.get("scores") ?? DEFAULT_SCORES,
    notice: faults.join(" "),
  };
  for (const [name, range] of Object.entries(NUMBERS)) chosen[name] = wholeNumber(link, name, range);
  chosen.tried = view === "lesson" ? { [chosen.step]: readTried(link, STEPS[chosen.step - 1]) } : {};
  return { work, chosen };
}
