// A task is an action that takes time, such as an animated spin. Tasks run one after another, and
// most other actions cancel them all.
//
// A task must wait only through `until` and `sleep`. Those throw once it has been cancelled, so it
// can never act on a state that the user has left.
import { announce, change, nextChange } from "./store.js";

const CANCELLED = Symbol("cancelled");
let cancellations = 0; // how often the tasks have been cancelled
let queue = Promise.resolve();

export function cancelTasks() {
  cancellations += 1;
  change({ turning: null, running: false });
}

// Applies an action's changes to the state, and clears the messages about the previous action.
export function begin(gesture, values = {}) {
  change({ gesture, outcome: "", notice: "", badSeed: null, paused: false, ...values });
}

export function act(gesture, values = {}) {
  cancelTasks();
  begin(gesture, values);
}

export function startTask(task) {
  const before = cancellations;
  const started = queue.then(() => cancellations === before && task());
  queue = started.catch((error) => error === CANCELLED || reportError(error));
}

// Waits until `ready()` is true. If one of the `awaited` questions fails for good, the tasks are cancelled.
export async function until(ready, awaited = []) {
  const before = cancellations;
  while (!ready()) {
    if (awaited.some((question) => question.refused)) cancelTasks();
    await nextChange();
    if (cancellations !== before) throw CANCELLED;
  }
}

export function sleep(milliseconds, hurried) {
  let over = false;
  setTimeout(() => {
    over = true;
    announce();
  }, milliseconds);
  return until(() => over || hurried?.());
}
