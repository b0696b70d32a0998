// Actions that take time, such as a spin. They take turns, and any other action ends them all.
//
// A task waits only through `until` and `rest`. Those throw once it has been ended, so it can
// never act on a state that the user has left.
import { announce, change, nextChange } from "./store.js";

const ENDED = Symbol("ended");
let endings = 0; // how often the tasks have been ended
let queue = Promise.resolve();

export function endTasks() {
  endings += 1;
  change({ turning: null, running: false });
}

// Begins an action. What was said about an earlier one goes.
export function begin(gesture, values = {}) {
  change({ gesture, outcome: "", notice: "", badSeed: null, paused: false, ...values });
}

// The same, and what was under way ends.
export function act(gesture, values = {}) {
  endTasks();
  begin(gesture, values);
}

// The task runs after those already started.
export function startTask(task) {
  const before = endings;
  const started = queue.then(() => endings === before && task());
  queue = started.catch((error) => error === ENDED || reportError(error));
}

// Waits until `ready()`. If one of the `awaited` questions is refused, that ends the task.
export async function until(ready, awaited = []) {
  const before = endings;
  while (!ready()) {
    if (awaited.some((question) => question.refused)) endTasks();
    await nextChange();
    if (endings !== before) throw ENDED;
  }
}

// Once `hurried()`, the rest is cut short, and the task goes on.
export function rest(milliseconds, hurried) {
  let over = false;
  setTimeout(() => {
    over = true;
    announce();
  }, milliseconds);
  return until(() => over || hurried?.());
}
