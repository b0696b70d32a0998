// Something that the page needs to know from its backend, such as the wheel.
//
// What is asked follows from the state, and an answer is kept with what it answers. So no answer
// changes the state, and a late one cannot pass for the current one.
import { announce } from "./store.js";

const SLOW_AFTER = 3000; // milliseconds
const RETRY_AFTER = 1000;

// An error whose message is written for the user. A passing one is worth another try.
export class Problem extends Error {
  constructor(message, { passing = false } = {}) {
    super(message);
    this.passing = passing;
  }
}

export const questions = [];

export class Question {
  shown = null; // the last { key, about, answer }, which may be out of date
  slow = false; // whether the request under way is taking long
  #request = null; // { key, controller }
  #failure = null; // { key, problem }

  // `about()` says what is wanted now, as plain data, or null for nothing.
  // `fetchAnswer(about, signal)` finds it out.
  constructor(about, fetchAnswer) {
    this.about = about;
    this.fetchAnswer = fetchAnswer;
    questions.push(this);
  }

  get #key() {
    return JSON.stringify(this.about());
  }

  // The answer to what is wanted now, if it has come.
  get current() {
    return this.shown && this.shown.key === this.#key ? this.shown : null;
  }

  get problem() {
    return this.#failure && this.#failure.key === this.#key ? this.#failure.problem : null;
  }

  get refused() {
    return this.problem?.passing === false;
  }

  // Asks, if need be. One request is under way at a time, so a dragged slider never piles them up.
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

  // Shows the problem. After a passing one, it holds the next request back for a moment.
  async #fail(key, error) {
    const foreseen = error instanceof Problem;
    if (!foreseen) reportError(error);
    this.#failure = { key, problem: foreseen ? error : new Problem("The page could not work this out. Reload it.") };
    announce();
    if (error.passing) await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
  }
}
