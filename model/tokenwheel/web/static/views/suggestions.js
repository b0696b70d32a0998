// The strip of next words, as on a phone: the best in the middle.
import { html, redraw } from "./dom.js";
import { percent, printable } from "./format.js";

const RANKS = [1, 0, 2];
const DOUBLE_CLICK = 2; // which is one choice

export function drawWords(strip, words, choose) {
  function button(rank) {
    const word = words[rank];
    if (!word) return html("span");
    const attributes = {
      class: rank ? "" : "best",
      "data-key": rank,
      title: percent(word.share),
      onmousedown: (event) => event.preventDefault(), // the keyboard stays in the prompt
      onclick: (event) => event.detail === DOUBLE_CLICK || choose(word),
    };
    return html("button", attributes, printable(word.word));
  }
  redraw(strip, RANKS.map(button));
}
