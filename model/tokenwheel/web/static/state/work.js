// What has been written after one prompt. Nothing here is ever edited: each function makes a new one.
//
//   piece    { id, origin }. The origin is the { settings, seed } of its wheel, or null if unknown.
//            One that the user chose has `byHand`.
//   text     a list of pieces
//   work     { text, answers, regenerated, raced }: the text on screen, every different text so far,
//            the text that each press of the lesson's Regenerate gave, and the lanes' length
import { state } from "./store.js";

export const MAX_PIECES = 4096; // the server's limit
export const NO_WORK = { text: [], answers: [], regenerated: [], raced: 0 };
export const AT_THE_END = { selected: null, spins: 0, pickedWord: false }; // the state after a new text
const KEPT_PROMPTS = 20;

export const idsOf = (text) => text.map((piece) => piece.id);
export const beginsWith = (text, start) => start.length <= text.length && start.every((piece, index) => piece.id === text[index].id);
export const hasEnded = (text) => state.model.endings.includes(text.at(-1)?.id);
export const currentWork = () => state.works.get(state.prompt) ?? NO_WORK;

// A text takes the place of an answer that it continues, and adds nothing to one that holds it.
export function withAnswer(answers, text) {
  if (!text.length) return answers;
  const continued = answers.findIndex((answer) => beginsWith(text, answer));
  if (continued >= 0) return answers.with(continued, text);
  if (answers.some((answer) => beginsWith(answer, text))) return answers;
  return [...answers, text];
}

export const distinct = (texts) => texts.reduce(withAnswer, []);
export const withText = (work, text) => ({ ...work, text, answers: withAnswer(work.answers, text) });

// The state's works, with this one as the newest.
export function worksWith(work, prompt = state.prompt, works = state.works) {
  const entries = [...works].filter(([other]) => other !== prompt);
  if (work.answers.length || work.raced) entries.push([prompt, work]);
  return new Map(entries.slice(-KEPT_PROMPTS));
}

// The answers as a tree. A branch is { shared, answers, branches }: the pieces that those answers share.
export function treeOf(answers, start = 0) {
  const [first] = answers;
  let end = start;
  while (end < first.length && answers.every((answer) => answer[end]?.id === first[end].id)) end += 1;
  const longer = answers.filter((answer) => answer.length > end);
  const nextIds = new Set(longer.map((answer) => answer[end].id));
  const branches = [...nextIds].map((id) => treeOf(longer.filter((answer) => answer[end].id === id), end));
  return { shared: first.slice(start, end), answers, branches };
}
