// The strip of next words, as on a phone: the best in the middle.
import { byId, html, percent, redraw } from "./dom.js";
import { ask, oneAtATime } from "./server.js";

let wanted = null;

const fetchWords = oneAtATime(async (outdated) => {
  if (!wanted) return;
  const { text, take } = wanted;
  const { words } = await ask("words", text);
  if (outdated()) return;
  const button = (rank) => {
    const word = words[rank];
    if (!word) return html("span");
    const attributes = { class: rank ? "" : "best", "data-key": rank, title: percent(word.share) };
    return html("button", { ...attributes, onclick: () => wanted?.take === take && take(word.ids) }, word.word);
  };
  redraw(byId("words"), [1, 0, 2].map(button));
});

export function suggest(text, take) {
  wanted = text && { text, take };
  if (!text) redraw(byId("words"));
  return fetchWords();
}
