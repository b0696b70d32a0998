// The page's one state. It is replaced, never edited, and everything on screen follows from it.
//
//   model        what the backend says about its model
//   view, prompt, settings, seed, scores, shift, tail, tail_score, head     what the user has chosen
//   otherSettings     the race has settings of its own, so these are the ones that are not in view
//   ownSeed      whether the user typed the seed, which is then never replaced
//   step         the lesson's step, from 1
//   tried        step → the guess, the last button, each button's presses, and the seed of its spins
//   works        prompt → what has been written after it (work.js)
//   selected     the index of the piece whose wheel is shown, or null for the next piece
//   reshaped     whether that wheel has today's settings, instead of those that gave the piece
//   spins        how often "Spin 100 times" was pressed on this wheel
//   turning      the spin that is being shown: { shown, pick, pace }
//   lastPress    names the latest press of Spin or "Take the favourite", which hurries the earlier ones
//   running      whether a run is under way, which Pause would end
//   paused       whether Pause has stopped the lanes where they were
//   pickedWord   whether the prompt ends in a word from the strip, which is then whole
//   outcome      what the last action did
//   notice       what was wrong with the link
//   badSeed      what the seed's field holds, if that is no seed
//   gesture      the kind of the last action: Back undoes a stretch of one kind

export let state = {};

export const UNTRIED = { guess: null, button: null, presses: [], seed: null };
export const triedIn = (step) => state.tried[step] ?? UNTRIED;
const WHEEL_STEP = 7;

// The view, or "lesson-wheel" for the lesson's step that borrows the parts of the wheel's view.
export const scene = () => (state.view === "lesson" && state.step === WHEEL_STEP ? "lesson-wheel" : state.view);

const changes = new EventTarget();
let due = false;

export function change(values) {
  state = { ...state, ...values };
  announce();
}

// Calls the watchers, once for all the changes that one event makes.
export function announce() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    changes.dispatchEvent(new Event("change"));
  });
}

export const watch = (watcher, options) => changes.addEventListener("change", watcher, options);
export const nextChange = () => new Promise((resolve) => watch(resolve, { once: true }));
