// A lane is one of several texts shown side by side, such as greedy and sampled. It generates its
// text from a prompt, some settings and a seed, with one token for each request.
import { ask } from "../backend.js";
import { Question } from "./question.js";
import { state } from "./store.js";

const BLANK = { prompt: [], pieces: [], rep_4: null, loop: null };

export class Lane {
  // `wanted()` returns what the lane should show now: { prompt, settings, seed, length, visible }.
  constructor(wanted) {
    this.wanted = wanted;
    this.question = new Question(() => this.#about(), (about, signal) => this.#fetch(about, signal));
  }

  get #plan() {
    const { prompt, settings, seed } = this.wanted();
    return { prompt, settings, seed };
  }

  // The text generated so far for the current prompt, settings and seed. It is kept while the lane is hidden.
  get read() {
    const { shown } = this.question;
    const usable = shown && JSON.stringify(shown.about.plan) === JSON.stringify(this.#plan);
    return usable && shown.about.length <= this.wanted().length ? shown.answer : BLANK;
  }

  get ended() {
    return Boolean(this.read.pieces.at(-1)?.ends);
  }

  get caughtUp() {
    return this.ended || this.read.pieces.length >= this.wanted().length;
  }

  // Returns what to request next. That is one more token, until the lane has the wanted length.
  #about() {
    if (!this.wanted().visible) return null;
    const { length } = this.read.pieces;
    return { plan: this.#plan, length: this.caughtUp || state.paused ? length : length + 1 };
  }

  async #fetch({ plan, length }, signal) {
    const { prompt, settings, seed } = plan;
    const pieces = [...this.read.pieces];
    const text = () => ({ prompt, written: pieces.map(({ id }) => id) });
    if (pieces.length < length) {
      const { draw } = await ask("wheel", { ...text(), settings, seed }, signal);
      pieces.push(draw);
    }
    const read = await ask("text", text(), signal);
    read.pieces.forEach((piece, index) => (piece.plain_share = pieces[index].plain_share));
    return read;
  }
}
