// A "work" holds the texts generated after one prompt. These objects are never mutated.
//
//   piece    a token, as { id, origin }. The origin is the { settings, seed } that it was sampled with,
//            or null if that is unknown. A token that the user chose has `byHand`.
//   text     a list of pieces
//   work     { text, answers, regenerated, raced }: the text on screen, every different text so far,
//            the text that each press of the lesson's Regenerate gave, and the length of the two texts in
//            the "race" view
import { state } from "./store.js";

export const MAX_PIECES = 4096; // the server's limit
export const NO_WORK = { text: [], answers: [], regenerated: [], raced: 0 };
export const AT_THE_END = { selected: null, spins: 0, pickedWord: false }; // These are reset for each new text.
const KEPT_PROMPTS = 20;

export const idsOf = (text) => text.map((piece) => piece.id);
export const beginsWith = (text, start) => start.length <= text.length && start.every((piece, index) => piece.id === text[index].id);
export const hasEnded = (text) => state.model.endings.includes(text.at(-1)?.id);
export const currentWork = () => state.works.get(state.prompt) ?? NO_WORK;

// Returns the answers with `text` added. It replaces an answer that is a prefix of it, and it is
// left out if it is a prefix of an answer.
export function withAnswer(answers, text) {
  if (!text.length) return answers;
  const continued = answers.findIndex((answer) => beginsWith(text, answer));
  if (continued >= 0) return answers.with(continued, text);
  if (answers.some((answer) => beginsWith(answer, text))) return answers;
  return [...answers, text];
}

export const distinct = (texts) => texts.reduce(withAnswer, []);
export const withText = (work, text) => ({ ...work, text, answers: withAnswer(work.answers, text) });

// Returns a copy of `works` with `work` as the newest entry. Only the latest prompts are kept.
export function worksWith(work, prompt = state.prompt, works = state.works) {
  const entries = [...works].filter(([other]) => other !== prompt);
  if (work.answers.length || work.raced) entries.push([prompt, work]);
  return new Map(entries.slice(-KEPT_PROMPTS));
}

// Returns the answers as a prefix tree. A node is { shared, answers, branches }, where `shared` are
// the tokens from index `start` on that all of its answers have in common.
export function treeOf(answers, start = 0) {
  const [first] = answers;
  let end = start;
  while (end < first.length && answers.every((answer) => answer[end]?.id === first[end].id)) end += 1;
  const longer = answers.filter((answer) => answer.length > end);
  const nextIds = new Set(longer.map((answer) => answer[end].id));
  const branches = [...nextIds].map((id) => treeOf(longer.filter((answer) => answer[end].id === id), end));
  return { shared: first.slice(start, end), answers, branches };
}
