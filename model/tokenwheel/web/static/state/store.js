// Holds the page's state, from which everything on screen is drawn. It is replaced, never mutated.
//
//   model        what the backend says about its model
//   view, prompt, settings, seed, scores, shift, tail, tail_score, head     what the user has chosen
//   otherSettings     the settings that are not in use now; the "race" view has its own, and the others share theirs
//   ownSeed      whether the user typed the seed, which is then never replaced
//   step         the lesson's step, from 1
//   tried        for each lesson step: the guess, the last button, each button's presses, and the seed of its spins
//   works        a map from each prompt to the texts generated after it (see work.js)
//   selected     the index of the token whose wheel is shown, or null for the next token
//   reshaped     whether that wheel uses the current settings, instead of those that the token was sampled with
//   spins        how often "Spin 100 times" was pressed on this wheel
//   turning      the spin that is being shown: { shown, pick, pace }
//   lastPress    identifies the latest press of Spin or "Take the favourite"; earlier presses skip their animation
//   running      whether a run is under way, which Pause would end
//   paused       whether Pause has stopped the lanes where they were
//   pickedWord   whether the prompt ends in a suggested word, which then counts as complete
//   outcome      the sentence that says what the last action did
//   notice       what was wrong with the link
//   badSeed      what the seed's field holds, if that is no seed
//   gesture      the kind of the last action; the browser's Back undoes consecutive actions of one kind together

export let state = {};

export const UNTRIED = { guess: null, button: null, presses: [], seed: null };
export const triedIn = (step) => state.tried[step] ?? UNTRIED;
const WHEEL_STEP = 7; // the number of `newWheels` in lesson/model-steps.js

// Returns the current view, or "lesson-wheel" for the lesson step that reuses parts of the wheel view.
export const scene = () => (state.view === "lesson" && state.step === WHEEL_STEP ? "lesson-wheel" : state.view);

const changes = new EventTarget();
let due = false;

export function change(values) {
  state = { ...state, ...values };
  announce();
}

// Schedules a call of the watchers. Several changes made by one event lead to a single call.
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
