// The strip of next words, as on a phone: the best in the middle.
import { html, redraw } from "./dom.js";
import { percent, printable } from "./format.js";

const RANKS = [1, 0, 2];

export function drawWords(strip, words, choose) {
  function button(rank) {
    const word = words[rank];
    if (!word) return html("span");
    const attributes = { class: rank ? "" : "best", "data-key": rank, title: percent(word.share), onclick: () => choose(word) };
    return html("button", attributes, printable(word.word));
  }
  redraw(strip, RANKS.map(button));
}
