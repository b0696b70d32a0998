// Actions that take time, such as a spin. They take turns, and any other action ends them all.
//
// A task waits only through `until` and `rest`. Those throw once it has been ended, so it can
// never act on a state that the user has left.
import { change, watch } from "./store.js";

const ENDED = Symbol("ended");
let ending = new AbortController();
let queue = Promise.resolve();

export function endTasks() {
  ending.abort(ENDED);
  ending = new AbortController();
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

// `task(signal)` runs after those already started.
export function startTask(task) {
  const { signal } = ending;
  queue = queue.then(async () => {
    try {
      signal.throwIfAborted();
      await task(signal);
    } catch (error) {
      if (error !== ENDED) reportError(error);
    }
  });
}

// Waits until `start(done)` calls `done`. `start` returns the function that tidies up.
async function wait(signal, start) {
  signal.throwIfAborted();
  let done;
  const waiting = new Promise((resolve) => (done = resolve));
  const tidy = start(done);
  signal.addEventListener("abort", done);
  await waiting;
  signal.removeEventListener("abort", done);
  tidy();
  signal.throwIfAborted();
}

// The signal `hurry` cuts the rest short, and the task goes on.
export function rest(signal, milliseconds, hurry = null) {
  return wait(signal, (done) => {
    const timer = setTimeout(done, hurry?.aborted ? 0 : milliseconds);
    hurry?.addEventListener("abort", done);
    return () => {
      clearTimeout(timer);
      hurry?.removeEventListener("abort", done);
    };
  });
}

// Waits until these questions have their answers, and `ready()`. A refusal ends the task.
export async function until(signal, awaited, ready = () => awaited.every((question) => question.current)) {
  while (!ready()) {
    if (awaited.some((question) => question.problem && !question.problem.passing)) endTasks();
    await wait(signal, watch);
  }
}
