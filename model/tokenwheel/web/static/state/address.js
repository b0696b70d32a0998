// Keeps the URL and the state in step, so that a link, a reload and Back all restore the user's work.
import { linkOf, readLink, readWork, workLink } from "./link.js";
import { inView } from "./settings.js";
import { state } from "./store.js";
import { act } from "./tasks.js";
import { AT_THE_END, currentWork, withAnswer, worksWith } from "./work.js";

const WRITE_DELAY = 500; // milliseconds: Safari allows 100 changes of the address in 30 seconds
const OPENING = "open";
const OWN_ENTRY = "own"; // This marks history entries that the page wrote, unlike those of a pasted link.
const STORAGE_KEY = "tokenwheel";
const NOTHING_KEPT = { link: "", others: [] };

let last = { link: null, gesture: OPENING };
let writePending = false; // This is true while the URL does not yet show `last.link`.

function writeAddress() {
  if (writePending) history.replaceState(OWN_ENTRY, "", `#${last.link}`);
  writePending = false;
}

// Saves to session storage the work on other prompts and lesson steps, which the link does not hold.
// It saves the latest link too, because the URL may lag behind it at the moment of a reload.
function saveSession(kept) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(kept));
  } catch {
    // Storage is blocked, so only the URL survives a reload.
  }
}

function readSession() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? NOTHING_KEPT;
  } catch {
    return NOTHING_KEPT;
  }
}

// Each new kind of action begins a new entry in the browser's history. In the lesson, each step does.
const currentGesture = () => (state.view === "lesson" ? `step ${state.step}` : state.gesture);

export function followState() {
  const link = linkOf(state, currentWork());
  if (link === last.link) return;
  const others = [...state.works].filter(([prompt]) => prompt !== state.prompt);
  saveSession({ link, tried: state.tried, others: others.map(([prompt, work]) => String(workLink(state.model, prompt, work))) });
  if (currentGesture() !== last.gesture) {
    writeAddress();
    history.pushState(OWN_ENTRY, "", `#${link}`);
  } else if (!writePending) {
    writePending = true;
    setTimeout(writeAddress, WRITE_DELAY);
  }
  last = { link, gesture: currentGesture() };
}

// Sets the state from the URL. Answers that the page already has are kept.
function openAddress(model) {
  const kept = readSession();
  saveSession({ ...kept, link: "" });
  const reloaded = !state.model && performance.getEntriesByType("navigation")[0]?.type === "reload";
  const { work, chosen } = readLink((reloaded && kept.link) || location.hash.slice(1), model);
  writePending = false;
  // In the lesson, Back changes only the step, so that the user's typing and results are kept.
  if (state.model && history.state === OWN_ENTRY && chosen.view === "lesson") {
    act(OPENING, { ...inView("lesson"), step: chosen.step });
    last = { link: null, gesture: currentGesture() };
    return;
  }
  let works = state.works ?? new Map();
  for (const other of kept.others) {
    const link = new URLSearchParams(other);
    if (!works.has(link.get("prompt"))) works = worksWith(readWork(link, model), link.get("prompt"), works);
  }
  const known = works.get(chosen.prompt)?.answers ?? [];
  const answers = work.answers.reduce(withAnswer, known);
  works = worksWith({ ...work, answers }, chosen.prompt, works);
  const tried = { ...(state.tried ?? kept.tried), ...chosen.tried };
  act(OPENING, { ...chosen, ...AT_THE_END, model, works, tried, reshaped: false });
  // If part of the link could not be used, the URL is left alone, since it may work with another model.
  const link = chosen.notice ? linkOf(state, currentWork()) : null;
  last = { link, gesture: currentGesture() };
}

export function connectAddress(model) {
  openAddress(model);
  addEventListener("popstate", () => openAddress(model));
  addEventListener("blur", writeAddress); // The user may be about to copy the URL.
  document.addEventListener("visibilitychange", writeAddress);
}
