// Draws the main view: the text, the wheel for its next or selected token, and the tree of answers.
import { attentionShading } from "./attention-view.js";
import { choosePrompt, showPromptNote } from "./controls.js";
import { allow, byId, html, markStale, onPress, redraw, setText, whenChanged } from "./dom.js";
import { counted, endOf, oneLine, percent, printable } from "./format.js";
import { settingsInWords } from "../state/settings.js";
import { drawShares, drawTable } from "./shares.js";
import { state } from "../state/store.js";
import { drawFigures, drawText, onSelect, plainShading } from "./text.js";
import { drawTree } from "./tree.js";
import * as actions from "../state/wheel-actions.js";
import { attention, ended, reading, textBefore, tree, wheel, words } from "../state/wheel-questions.js";
import { drawWheel, turnTo } from "./wheel.js";
import { MAX_PIECES, currentWork } from "../state/work.js";

const EARLIER_LETTERS = 40;
const WORD_RANKS = [1, 0, 2]; // As on a phone's keyboard, the likeliest word is in the middle.
const DOUBLE_CLICK = 2; // The second click of a double click must not pick another word.

onPress("spin", actions.spin);
onPress("favourite", actions.takeFavourite);
onPress("run", actions.runOrPause);
onPress("back", actions.stepBack);
onPress("hundred", () => {
  actions.spinHundred();
  byId("shares").scrollIntoView({ block: "nearest" }); // on a phone it is under the sliders
});
onPress("again", actions.regenerate);
onPress("clear", actions.clear);
onSelect(byId("text"), (index) => actions.select(reading.shown, index));

function titles({ about, answer }) {
  if (about.chosen === null) return ["The next piece", ""];
  const number = about.written.length + 1;
  if (!about.asItWas) return [`Piece ${number}, with your settings`, ""];
  const note = `This wheel had ${settingsInWords(about.origin.settings)}. Move a slider to change it.`;
  const wasCut = answer.segments.find(({ id }) => id === about.chosen).share === 0;
  return [about.byHand || wasCut ? `Piece ${number} was chosen by hand` : `The wheel that gave piece ${number}`, note];
}

// Draws the wheel's title and its table. `shown` is null after end-of-text, where there is no wheel.
const showTable = whenChanged((shown) => {
  const [title, note] = shown ? titles(shown) : ["The text has ended", "Step back, select a piece or regenerate."];
  setText(byId("wheel-title"), title);
  setText(byId("wheel-note"), note);
  if (shown) drawTable(byId("shares"), shown, (segment) => actions.choosePiece(shown, segment));
  else redraw(byId("shares"), html("caption", { class: "quiet" }, "No piece follows the end of a text."));
  byId("choose-tip").hidden = !shown;
});

const showDisc = whenChanged((shown, turning) => {
  if (!shown) return drawWheel(byId("wheel"), []);
  drawShares(byId("wheel"), shown.answer);
  if (turning && turning.pick.share !== 0) turnTo(byId("wheel"), turning.pick.pointer, turning.pace);
});

const showText = whenChanged((shown, text, selected, view, attended) => {
  drawFigures(byId("figures"), shown.answer);
  const shading = view === "attention" ? attentionShading(shown, attended) : plainShading;
  const pieces = shown.answer.pieces.map((piece, index) => ({ ...piece, byHand: text[index]?.byHand }));
  drawText(byId("text"), { ...shown.answer, pieces }, shading, { selected });
});

function pickWord(shown, word) {
  actions.chooseWord(shown, word);
  byId("prompt").focus();
}

function wordButton(shown, rank) {
  const word = shown?.answer.words[rank];
  if (!word) return html("span");
  const attributes = {
    class: rank ? "" : "best",
    "data-key": rank,
    title: percent(word.share),
    onmousedown: (event) => event.preventDefault(), // The keyboard focus stays in the prompt.
    onclick: (event) => event.detail === DOUBLE_CLICK || pickWord(shown, word),
  };
  return html("button", attributes, printable(word.word));
}

const showWords = whenChanged((shown) => redraw(byId("words"), WORD_RANKS.map((rank) => wordButton(shown, rank))));

const showTree = whenChanged((shown, text) => {
  drawTree(byId("tree"), shown, text, (answer) => actions.chooseAnswer(shown, answer));
});

const showEarlier = whenChanged((works, prompt) => {
  const others = [...works].filter(([other, work]) => other !== prompt && work.answers.length).reverse();
  const buttons = others.map(([other, work], index) =>
    html("button", { "data-key": index, onclick: () => choosePrompt(other, "earlier") },
      endOf(oneLine(other), EARLIER_LETTERS) || "(start)",
      html("small", {}, ` ${counted(work.answers.length, "text")}`)));
  redraw(byId("earlier"), others.length > 0 && html("span", { class: "quiet" }, "Earlier prompts:"), buttons);
});

function showButtons() {
  setText(byId("run"), state.running ? "Pause" : "Run");
  allow("run", state.running || actions.canWrite());
  for (const id of ["spin", "favourite", "hundred"]) allow(id, actions.canWrite());
  allow("again", !actions.hasOnlyAnswer());
  setText(byId("again-note"), actions.hasOnlyAnswer() ? "Greedy has only this answer." : "");
  allow("back", textBefore().length > 0);
  byId("outcome").setAttribute("aria-live", state.running ? "off" : "polite");
  setText(byId("outcome"), actions.isFull() ? `A text holds at most ${counted(MAX_PIECES, "piece")}.` : state.outcome);
}

export function showWheel() {
  const shown = state.turning?.shown ?? (ended() ? null : wheel.shown);
  if (shown || ended()) {
    showTable(shown);
    showDisc(shown, state.turning);
  }
  if (reading.shown) showText(reading.shown, currentWork().text, state.selected, state.view, attention.shown);
  showWords(words.about() && words.shown);
  showTree(tree.about() && tree.shown, currentWork().text);
  showEarlier(state.works, state.prompt);
  showPromptNote(reading.shown?.answer);
  showButtons();
  for (const id of ["wheel", "shares"]) markStale(byId(id), !state.turning && !ended() && !wheel.current);
  for (const id of ["text", "figures"]) markStale(byId(id), !reading.current);
  markStale(byId("words"), Boolean(words.about()) && !words.current);
  markStale(byId("tree"), Boolean(tree.about()) && !tree.current);
}
