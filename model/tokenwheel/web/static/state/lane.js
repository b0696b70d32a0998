// One lane of the race: the text that the prompt, the lane's settings and its seed give.
import { ask } from "../backend.js";
import { Question } from "./question.js";
import { state } from "./store.js";
import { currentWork } from "./work.js";

const BLANK = { prompt: [], pieces: [], rep_4: null, loop: null };

export class Lane {
  // `origin()` gives the lane's { settings, seed }.
  constructor(origin) {
    this.origin = origin;
    this.question = new Question(() => this.#about(), (about, signal) => this.#fetch(about, signal));
  }

  get #plan() {
    return { prompt: state.prompt, ...this.origin(), start: state.model.start };
  }

  // What has been written by today's plan. It stays while another view is shown.
  get read() {
    const { shown } = this.question;
    const usable = shown && JSON.stringify(shown.about.plan) === JSON.stringify(this.#plan);
    return usable && shown.about.length <= currentWork().raced ? shown.answer : BLANK;
  }

  get ended() {
    return Boolean(this.read.pieces.at(-1)?.ends);
  }

  get caughtUp() {
    return this.ended || this.read.pieces.length >= currentWork().raced;
  }

  // One piece more, until the lane is as long as it should be.
  #about() {
    if (state.view !== "race") return null;
    const { length } = this.read.pieces;
    return { plan: this.#plan, length: this.caughtUp ? length : length + 1 };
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
