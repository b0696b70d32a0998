// Keeps the address and the state in step, so that a link, a reload and Back all keep the work.
import { linkOf, readLink, readWork, workLink } from "./link.js";
import { UNTRIED, state } from "./store.js";
import { act } from "./tasks.js";
import { AT_THE_END, currentWork, withAnswer, worksWith } from "./work.js";

// Safari allows 100 changes of the address in 30 seconds. A few are made at once, the rest later.
const PERIOD = 30_000;
const PROMPT_WRITES = 30;
const WRITE_DELAY = 500;
const OPENING = "open";
const STORAGE_KEY = "tokenwheel";
const NOTHING_KEPT = { link: "", others: [] };

let unwritten = null; // { link, push }
let timer = null;
let recentWrites = 0;
let last = { link: null, gesture: OPENING };

function write() {
  clearTimeout(timer);
  timer = null;
  if (!unwritten) return;
  const { link, push } = unwritten;
  unwritten = null;
  recentWrites += 1;
  setTimeout(() => (recentWrites -= 1), PERIOD);
  if (push) history.pushState(null, "", `#${link}`);
  else history.replaceState(null, "", `#${link}`);
}

// The tab keeps the other prompts' work, which is not handed out with the link. It keeps the latest
// link too: a reload opens the address as it was, and that may be a moment behind.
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

// Each new kind of action begins a new entry in the browser's history.
export function followState() {
  const link = linkOf(state, currentWork());
  if (link === last.link) return;
  const others = [...state.works].filter(([prompt]) => prompt !== state.prompt);
  keep({ link, others: others.map(([prompt, work]) => String(workLink(state.model, prompt, work))) });
  const push = state.gesture !== last.gesture;
  last = { link, gesture: state.gesture };
  if (push) write();
  unwritten = { link, push };
  if (push || recentWrites < PROMPT_WRITES) write();
  else timer ??= setTimeout(write, WRITE_DELAY);
}

// Makes the state what the address says. Answers that the page already has stay in their trees.
export function openAddress(model) {
  const kept = readKept();
  keep({ ...kept, link: "" });
  const reloaded = !state.model && performance.getEntriesByType("navigation")[0]?.type === "reload";
  const { work, chosen } = readLink((reloaded && kept.link) || location.hash.slice(1), model);
  let works = state.model?.vocabulary === model.vocabulary ? state.works : new Map();
  for (const other of kept.others) {
    const link = new URLSearchParams(other);
    if (!works.has(link.get("prompt"))) works = worksWith(readWork(link, model), link.get("prompt"), works);
  }
  const known = works.get(chosen.prompt)?.answers ?? [];
  const answers = work.answers.reduce(withAnswer, known);
  works = worksWith({ ...work, answers }, chosen.prompt, works);
  unwritten = null;
  act(OPENING, { ...chosen, ...UNTRIED, ...AT_THE_END, model, works, reshaped: false });
  // A link that could not be used whole stays as it is, for the model that it was made with.
  const link = chosen.notice ? linkOf(state, currentWork()) : null;
  last = { link, gesture: OPENING };
}

// For a server that has come back with another vocabulary.
export function reopen(model) {
  write();
  openAddress(model);
}

export function connectAddress() {
  addEventListener("popstate", () => openAddress(state.model));
  addEventListener("blur", write); // the address is about to be copied
  document.addEventListener("visibilitychange", write);
}
