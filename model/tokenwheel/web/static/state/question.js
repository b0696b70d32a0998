// Something that the page needs to know from its backend, such as the wheel.
//
// What is asked follows from the state, and an answer is kept with what it answers. So no answer
// changes the state, and a late one cannot pass for the current one.
import { Problem } from "./problem.js";
import { announce, state } from "./store.js";

const SLOW_AFTER = 3000; // milliseconds
const FIRST_PATIENCE = 15000; // it doubles with each try: a large model may need that long
const RETRY_AFTER = 1000;

export const questions = [];

export class Question {
  shown = null; // the last { key, about, answer }, which may be out of date
  #failure = null; // { key, problem }
  #request = null; // the one under way: { key, controller, slow }
  #patience = FIRST_PATIENCE;

  // `about()` says what is wanted now, as plain data, or null for nothing.
  // `fetchAnswer(about, signal)` finds it out.
  constructor(about, fetchAnswer) {
    this.about = about;
    this.fetchAnswer = fetchAnswer;
    questions.push(this);
  }

  get #key() {
    const about = this.about();
    return about && JSON.stringify([state.model?.start, about]);
  }

  // The answer to what is wanted now, if it has come.
  get current() {
    return this.shown && this.shown.key === this.#key ? this.shown : null;
  }

  get problem() {
    return this.#failure && this.#failure.key === this.#key ? this.#failure.problem : null;
  }

  get slow() {
    return Boolean(this.#request?.slow);
  }

  // Asks, if need be. One request is under way at a time, so a dragged slider never piles them up.
  update() {
    const key = this.#key;
    if (this.#request) {
      if (this.#request.slow && this.#request.key !== key) this.#request.controller.abort();
      return;
    }
    if (!key || this.shown?.key === key) return;
    if (this.#failure?.key === key && !this.#failure.retry) return;
    this.#ask(key, this.about());
  }

  async #ask(key, about) {
    const request = { key, controller: new AbortController(), slow: false };
    this.#request = request;
    const slowTimer = setTimeout(() => {
      request.slow = true;
      announce();
    }, SLOW_AFTER);
    const lastTimer = setTimeout(() => {
      this.#patience *= 2;
      request.controller.abort();
    }, this.#patience);
    try {
      const answer = await this.fetchAnswer(about, request.controller.signal);
      this.shown = { key, about, answer };
      this.#failure = null;
    } catch (error) {
      this.#fail(key, error);
    }
    clearTimeout(slowTimer);
    clearTimeout(lastTimer);
    this.#request = null;
    announce();
  }

  #fail(key, error) {
    const foreseen = error instanceof Problem;
    if (!foreseen) reportError(error);
    const problem = foreseen ? error : new Problem("The page could not work this out. Reload it.");
    const failure = { key, problem, retry: false };
    this.#failure = failure;
    if (!problem.passing) return;
    setTimeout(() => {
      failure.retry = true;
      announce();
    }, RETRY_AFTER);
  }
}
