// A Question fetches one kind of data from the backend, such as the next token's distribution.
//
// Its request is computed from the state, and each answer is stored with the request that it answers.
// So an answer never changes the state, and a late answer is never mistaken for the current one.
import { announce } from "./store.js";

const SLOW_AFTER = 3000; // milliseconds
const RETRY_AFTER = 1000;

// An error whose message is written for the user. If it is `temporary`, the request is retried.
export class Problem extends Error {
  constructor(message, { temporary = false } = {}) {
    super(message);
    this.temporary = temporary;
  }
}

export const questions = [];

export class Question {
  shown = null; // the last { key, about, answer }, which may be out of date
  slow = false; // whether the request under way is taking long
  #request = null; // { key, controller }
  #failure = null; // { key, problem }

  // `about()` returns the request that the current state needs, as plain data, or null if it needs none.
  // `fetchAnswer(about, signal)` sends that request and returns its answer.
  constructor(about, fetchAnswer) {
    this.about = about;
    this.fetchAnswer = fetchAnswer;
    questions.push(this);
  }

  get #key() {
    return JSON.stringify(this.about());
  }

  // The answer to the current request, or null if it has not arrived.
  get current() {
    return this.shown && this.shown.key === this.#key ? this.shown : null;
  }

  get problem() {
    return this.#failure && this.#failure.key === this.#key ? this.#failure.problem : null;
  }

  get refused() {
    return this.problem?.temporary === false;
  }

  // Sends the current request if it has no answer yet. Only one request is in flight at a time, so
  // dragging a slider does not pile them up.
  update() {
    if (this.slow && this.#request.key !== this.#key) this.#request.controller.abort();
    if (!this.#request && this.about() && !this.current && !this.refused) this.#ask(this.#key, this.about());
  }

  async #ask(key, about) {
    const controller = new AbortController();
    this.#request = { key, controller };
    const slowTimer = setTimeout(() => {
      this.slow = true;
      announce();
    }, SLOW_AFTER);
    try {
      this.shown = { key, about, answer: await this.fetchAnswer(about, controller.signal) };
      this.#failure = null;
    } catch (error) {
      if (!controller.signal.aborted) await this.#fail(key, error);
    }
    clearTimeout(slowTimer);
    this.slow = false;
    this.#request = null;
    announce();
  }

  async #fail(key, error) {
    const foreseen = error instanceof Problem;
    if (!foreseen) reportError(error);
    this.#failure = { key, problem: foreseen ? error : new Problem("The page could not work this out. Reload it.") };
    announce();
    if (error.temporary) await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
  }
}
