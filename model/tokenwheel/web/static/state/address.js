// Keeps the address and the state in step, so that a link, a reload and Back all keep the work.
import { linkOf, readLink, readWork, workLink } from "./link.js";
import { inView } from "./settings.js";
import { state } from "./store.js";
import { act } from "./tasks.js";
import { AT_THE_END, currentWork, withAnswer, worksWith } from "./work.js";

const WRITE_DELAY = 500; // milliseconds: Safari allows 100 changes of the address in 30 seconds
const OPENING = "open";
const OWN_ENTRY = "own"; // marks the entries that the page wrote, as against a link that was pasted
const STORAGE_KEY = "tokenwheel";
const NOTHING_KEPT = { link: "", others: [] };

let last = { link: null, gesture: OPENING };
let behind = false; // whether the address has yet to show the last link

function catchUp() {
  if (behind) history.replaceState(OWN_ENTRY, "", `#${last.link}`);
  behind = false;
}

// The tab keeps the other prompts' and steps' work, which is not handed out with the link. It keeps
// the latest link too: a reload opens the address as it was, and that may be a moment behind.
function keep(kept) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(kept));
  } catch {
    // Storage is blocked, so only the address outlives a reload.
  }
}

function readKept() {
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
  keep({ link, tried: state.tried, others: others.map(([prompt, work]) => String(workLink(state.model, prompt, work))) });
  if (currentGesture() !== last.gesture) {
    catchUp();
    history.pushState(OWN_ENTRY, "", `#${link}`);
  } else if (!behind) {
    behind = true;
    setTimeout(catchUp, WRITE_DELAY);
  }
  last = { link, gesture: currentGesture() };
}

// Makes the state what the address says. Answers that the page already has stay in their trees.
function openAddress(model) {
  const kept = readKept();
  keep({ ...kept, link: "" });
  const reloaded = !state.model && performance.getEntriesByType("navigation")[0]?.type === "reload";
  const { work, chosen } = readLink((reloaded && kept.link) || location.hash.slice(1), model);
  behind = false;
  // Back to a step of the lesson only turns the page, so what was typed and found out stays.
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
  // A link that could not be used whole stays as it is, for the model that it was made with.
  const link = chosen.notice ? linkOf(state, currentWork()) : null;
  last = { link, gesture: currentGesture() };
}

export function connectAddress(model) {
  openAddress(model);
  addEventListener("popstate", () => openAddress(model));
  addEventListener("blur", catchUp); // the address is about to be copied
  document.addEventListener("visibilitychange", catchUp);
}
