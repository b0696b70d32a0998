// A port of probes/next_words.py for an exported page. It finds the likeliest next words by best-first search.
import { ranked, softmax, sum } from "./arrays.js";
import { logitsAfter, promptIds, yieldToBrowser } from "./model.js";
import { description } from "./stored.js";
import { bytesOf, decode, pieces } from "./tokenizer.js";

const WORDS = 3;
const MAX_PIECES = 8;
const BRANCHES = 12;
const MAX_READINGS = 80;
const MAX_SPELLINGS = 24;
const NEGLIGIBLE = 0.01;
const LETTER = String.raw`[\p{L}\p{N}\ufffd]`;
const WORD = `${LETTER}(?:${LETTER}|['’])*`;
const IN_WORD = new RegExp(`^['’]?${LETTER}`, "u");
const WORD_SO_FAR = new RegExp(`${WORD}$`, "u");
const FRAGMENT = new RegExp(` ?${WORD}$| $`, "u");
const MAY_FOLLOW = new RegExp(String.raw`^(?:[\p{White_Space}\x1c-\x1f]*(?:${WORD})?|(?:${LETTER}|['’])*)$`, "u");
const LONGEST = Math.min(MAX_PIECES, Math.floor(description.context / 4));

const texts = pieces.map(decode);
const goesOn = texts.map((text) => IN_WORD.test(text));
const mayFollow = texts.map((text) => text !== "" && MAY_FOLLOW.test(text));
const spell = (ids) => decode(bytesOf(ids));
const likeliestFirst = (a, b) => b.share - a.share;

function sharedLength(a, b) {
  const parting = a.findIndex((id, index) => id !== b[index]);
  return parting < 0 ? a.length : parting;
}

// Returns how many of the last ids make up the last word, with the space before it.
function fragmentLength(seen) {
  const fragment = FRAGMENT.exec(spell(seen.slice(-MAX_PIECES)));
  if (!fragment) return 0;
  const most = Math.min(LONGEST, seen.length);
  let count = 1;
  while (count < most && !spell(seen.slice(-count)).endsWith(fragment[0])) count += 1;
  return count;
}

// The text may end in a fragment of a word, which the whole word would tokenize differently. So the
// search starts before that fragment. A `spelling` is a list of token ids from there on, and `waiting`
// is the queue of { share, spelling } to expand, in which `share` is a probability and the highest is first.
class Search {
  constructor(ids, finished, signal) {
    const seen = ids.slice(-(description.context - 2 * LONGEST)); // This leaves room for the longest spelling.
    const split = finished ? seen.length : seen.length - fragmentLength(seen);
    this.finished = finished;
    this.before = seen.slice(0, split);
    this.typed = seen.slice(split);
    this.typedBytes = bytesOf(this.typed);
    this.signal = signal;
  }

  async #probsAfter({ share, spelling }) {
    await yieldToBrowser(this.signal);
    const ids = [...this.before, ...spelling];
    const logits = await logitsAfter(ids.length ? ids : promptIds(""), this.signal);
    return softmax(logits).map((prob) => share * prob);
  }

  // Returns the text that a spelling adds after the fragment.
  #beyond(spelling) {
    return decode(bytesOf(spelling).slice(this.typedBytes.length));
  }

  // Returns the token sequences that start with the fragment's bytes, each with its probability given
  // the fragment. The last token of a sequence may extend past the fragment.
  async spellings() {
    const waiting = [{ share: 1, spelling: [] }];
    if (!this.typedBytes) return waiting;
    const whole = [];
    let total = 0;
    for (let read = 0; read < MAX_SPELLINGS && waiting[0]?.share >= NEGLIGIBLE * total; read++) {
      const next = waiting.shift();
      const probs = await this.#probsAfter(next);
      const missing = this.typedBytes.slice(bytesOf(next.spelling).length);
      pieces.forEach((piece, id) => {
        const entry = { share: probs[id], spelling: [...next.spelling, id] };
        if (piece.startsWith(missing)) {
          whole.push(entry);
          total += entry.share;
        } else if (piece && missing.startsWith(piece) && next.spelling.length < LONGEST) waiting.push(entry);
      });
      waiting.sort(likeliestFirst);
    }
    if (!total) return [{ share: 1, spelling: this.typed }];
    const fitting = whole.filter(({ spelling }) => MAY_FOLLOW.test(this.#beyond(spelling)));
    return fitting.map(({ share, spelling }) => ({ share: share / total, spelling })).sort(likeliestFirst);
  }

  async wordsFrom(waiting) {
    const found = new Map();
    const completions = new Set();
    const best = () => [...found.values()].sort(likeliestFirst).slice(0, WORDS);
    for (let read = 0; read < MAX_READINGS && waiting.length; read++) {
      if (best()[WORDS - 1]?.share >= waiting[0].share) break;
      const next = waiting.shift();
      const probs = await this.#probsAfter(next);
      const word = this.#wordOf(next.spelling);
      if (word) {
        if (!found.has(word.word)) found.set(word.word, word);
        found.get(word.word).share += sum(probs.filter((_, id) => !goesOn[id]));
        if (IN_WORD.test(this.#beyond(next.spelling))) completions.add(word.word);
      }
      if (next.spelling.length >= this.typed.length + LONGEST) continue;
      const ids = ranked(probs).filter(this.#allowed(next.spelling)).slice(0, BRANCHES);
      waiting.push(...ids.map((id) => ({ share: probs[id], spelling: [...next.spelling, id] })));
      waiting.sort(likeliestFirst);
    }
    const words = best();
    return words.filter(({ word, share }) => share >= NEGLIGIBLE * words[0].share || !completions.has(word));
  }

  // Returns a test of whether a token may follow `spelling`. A new word may start only if the
  // fragment has kept its original tokens.
  #allowed(spelling) {
    if (this.finished && !spelling.length) return (id) => mayFollow[id] && !goesOn[id];
    const asTyped = sharedLength(this.typed, spelling) === this.typed.length;
    const betweenWords = asTyped && !this.#beyond(spelling).trim();
    return (id) => mayFollow[id] && (betweenWords || goesOn[id]);
  }

  #wordOf(spelling) {
    const word = WORD_SO_FAR.exec(spell([...this.before.slice(-MAX_PIECES), ...spelling]));
    if (!word || word[0].includes("\ufffd") || !this.#beyond(spelling)) return null;
    const kept = sharedLength(this.typed, spelling);
    return { word: word[0], back: this.typed.length - kept, ids: spelling.slice(kept), share: 0 };
  }
}

export async function offerWords({ prompt, written, finished = false }, signal) {
  const given = promptIds(prompt);
  const ids = [...given, ...written];
  const search = new Search(ids, finished, signal);
  const words = await search.wordsFrom(await search.spellings());
  for (const word of words) {
    const whole = bytesOf([...ids.slice(0, ids.length - word.back), ...word.ids]);
    word.typed = decode(whole.slice(bytesOf(given).length));
  }
  return { words };
}
