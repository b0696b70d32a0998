// A port of web/page/texts.py and measures/repetition.py for an exported page.
import { softmax } from "./arrays.js";
import { WORD, findLoop } from "./loops.js";
import { isEnding, nextLogits, promptIds, yieldToBrowser } from "./model.js";
import { asArray, bytesOf, newDecoder } from "./tokenizer.js";

const GRAM = 4;
const MAX_TOKENS_PER_WORD = 8;

// Returns, for each 4-gram of `units` (words or token ids), whether it came earlier too.
function repeats(units) {
  const seen = new Set();
  const flags = [];
  for (let at = 0; at + GRAM <= units.length; at++) {
    const gram = units.slice(at, at + GRAM).join(" ");
    flags.push(seen.has(gram));
    seen.add(gram);
  }
  return flags;
}

function rep4(units) {
  const flags = repeats(units);
  return flags.length ? flags.filter(Boolean).length / flags.length : null;
}

function repeatedUnits(units) {
  const flags = repeats(units);
  return units.map((_, at) => flags.slice(Math.max(0, at - GRAM + 1), at + 1).includes(true));
}

// Returns, for each token's text, whether it overlaps a 4-gram of words that came earlier too.
function repeatedByWord(texts) {
  const whole = texts.join("");
  const words = [...whole.matchAll(WORD)];
  const repeated = repeatedUnits(words.map(([word]) => word));
  const marked = new Array(whole.length).fill(false);
  words.forEach((word, at) => {
    const end = repeated[at + 1] ? words[at + 1].index : word.index + word[0].length;
    if (repeated[at]) marked.fill(true, word.index, end);
  });
  let end = 0;
  return texts.map((text) => {
    end += text.length;
    return marked.slice(end - text.length, end).includes(true);
  });
}

function piecesOf(ids) {
  const decoder = newDecoder();
  const textOfNext = (id) => decoder.decode(asArray(bytesOf([id])), { stream: true });
  return ids.map((id) => ({ id, text: textOfNext(id), ends: isEnding(id) }));
}

export async function describeText({ prompt, written, shares = false }, signal) {
  const given = promptIds(prompt);
  const pieces = piecesOf(written);
  const texts = pieces.map(({ text }) => text);
  const words = texts.join("").match(WORD) ?? [];
  const kept = written.filter((id) => !isEnding(id));
  const byWord = kept.length <= MAX_TOKENS_PER_WORD * Math.max(2, words.length);
  const repeated = byWord ? repeatedByWord(texts) : repeatedUnits(written);
  for (const [index, piece] of pieces.entries()) {
    piece.repeated = repeated[index];
    if (!shares) continue;
    await yieldToBrowser(signal);
    const logits = await nextLogits(given, written.slice(0, index), signal);
    piece.plain_share = softmax(logits)[piece.id];
  }
  const loop = findLoop(texts.join(""), !isEnding(written.at(-1)));
  return { prompt: piecesOf(given), pieces, rep_4: rep4(byWord ? words : kept), loop };
}
