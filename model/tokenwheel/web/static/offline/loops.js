// A port of measures/loops.py for an exported page. It judges a whole text, and not a stream.
// That file explains the method. The export stores its constants and patterns, which are `rule` here.
import { rules } from "./stored.js";

const { loops: rule } = rules;
const { LIMIT, WINDOW, HISTORY, BREAK_REACH, NUMBERS_PER_LAP } = rule;
const TOKEN = new RegExp(rule.TOKEN, "g");
const DATA = new RegExp(rule.DATA);
const DIGIT = new RegExp(rule.DIGIT);
const NOT_PROSE = new RegExp(rule.NOT_PROSE);
const SPEAKER = new RegExp(rule.SPEAKER);
const CUE = new RegExp(rule.CUE);
export const WORD = /[^\p{White_Space}\x1c-\x1f]+/gu; // This is how Python splits a text.
const FIRST_SPARE = 0xe000; // The detector treats all characters from here on alike, so one can stand in for another.

const COUNTER_PERIODS = Array.from({ length: NUMBERS_PER_LAP }, (_, index) => index + 1);
const LONG_PASSAGE_LAPS = 2; // A long passage is a loop as soon as it has come this many times in a row.
const SHORTEST_ENDING = rule.ENDING / 2; // A shorter text has too few words to judge whether they are reshuffled.

const asSpaces = (text) => text.replace(/[\t\r\n]/g, " ");

// Python counts an emoji as one character and JavaScript as two, so each emoji is replaced by a
// character from the private use area. Positions in the result then equal Python's.
function oneUnitEach(characters) {
  const spare = [...new Set(characters)].filter((character) => character.codePointAt(0) >= FIRST_SPARE);
  const standIns = new Map(spare.map((character, index) => [character, String.fromCharCode(FIRST_SPARE + index)]));
  return characters.map((character) => standIns.get(character) ?? character).join("");
}

// Returns { start, phrase }, or null. `cutOff` says that the model has not ended the text.
export function findLoop(whole, cutOff) {
  const characters = [...whole];
  const text = oneUnitEach(characters);
  const found = firstLoop(text, cutOff);
  if (!found) return null;
  const first = Math.max(0, found.here - HISTORY);
  const { start, begin, end } = describe(text.slice(first, found.here), Math.max(0, found.start - first), found.lap);
  return { start: first + start, phrase: characters.slice(first, found.here).slice(begin, end).join("") };
}

// Returns where the first loop starts, the position `here` at which it was found, and its period `lap`.
function firstLoop(text, cutOff) {
  const reader = new Reader();
  const seen = new Map();
  let recent = "";
  let sum = 0;
  let start = 0;
  let last = { checked: 0, reshuffled: 0 };
  for (const match of [...text.matchAll(TOKEN)].slice(0, -1)) {
    const token = reader.read(match);
    if (!token) continue;
    const { here } = reader;
    const since = (key) => here - (seen.get(key) ?? -WINDOW);
    recent = (recent + token).slice(-rule.DATA_GRAM);
    const gram = reader.inData ? recent : recent.slice(-rule.PROSE_GRAM);
    const lap = since(gram);
    if (lap < WINDOW) {
      const exact = text.endsWith(text.slice(here - lap, here), here - lap);
      sum += token.length * Math.min(reader.weight(lap, exact), rule.MOST_PER_LAP / lap);
      if (sum >= LIMIT) return { start, here, lap };
      if (exact && lap >= rule.LONG_PASSAGE && reader.isOnePassage(LONG_PASSAGE_LAPS * lap + rule.LEAD_IN)) return { start: here - lap, here, lap };
    } else {
      if (since(token) >= WINDOW) sum *= rule.AFTER_NEW_WORD;
      else sum *= reader.inData ? rule.AFTER_NEW_DATA : rule.AFTER_NEW_ORDER;
      if (sum < rule.NEAR_ZERO) start = here;
    }
    seen.set(gram, here);
    seen.set(token, here);
    if (here - last.checked >= rule.ENDING) {
      const reshuffled = reshuffledPart(text.slice(here - rule.ENDING, here));
      if (reshuffled && last.reshuffled) return { start: last.checked - last.reshuffled, here, lap: rule.LINE_REACH };
      last = { checked: here, reshuffled };
    }
  }
  return loopAtEnd(text, sum, cutOff);
}

// Returns a loop that shows only now that the text has ended, or null.
function loopAtEnd(text, sum, cutOff) {
  const spaced = asSpaces(text.slice(-HISTORY));
  const repeated = (cutOff && exactEnding(spaced)) || (sum >= rule.NEAR_ZERO && allLoop(spaced)) || reshuffledPart(text.slice(-rule.ENDING));
  if (!repeated) return null;
  return { start: text.length - repeated, here: text.length, lap: Math.min(rule.LINE_REACH, Math.floor(repeated / 2)) };
}

// If the text ends in exact copies of a phrase, returns how many characters repeat, and otherwise 0.
function exactEnding(text) {
  const least = NOT_PROSE.test(text.slice(-rule.EXACT_PROSE)) ? rule.EXACT_DATA : rule.EXACT_PROSE;
  const gram = text.slice(-rule.PROSE_GRAM);
  for (let lap = 1; lap < text.length; lap++) {
    if (!text.endsWith(gram, text.length - lap)) continue;
    const length = Math.max(least, lap * (lap >= rule.LONG_PASSAGE ? LONG_PASSAGE_LAPS : rule.EXACT_LAPS));
    if (length <= text.length && text.endsWith(text.slice(-length, -lap))) return length - lap;
  }
  return 0;
}

// If a short text is nothing but a loop, returns how many characters repeat, and otherwise 0.
function allLoop(text) {
  if (text.length < rule.SHORTEST_LOOP || text.length > rule.SHORT_TEXT || DIGIT.test(text)) return 0;
  return afterFirstRepeat(text, rule.ALL_LOOP_GRAMS);
}

// If the text only reuses a few words, in any order, returns how many characters repeat, and otherwise 0.
function reshuffledPart(ending) {
  const words = ending.match(WORD) ?? [];
  const vocabulary = new Set(words).size;
  if (ending.length < SHORTEST_ENDING || vocabulary > rule.FEW_WORDS * words.length || NOT_PROSE.test(ending)) return 0;
  const shuffled = vocabulary <= rule.FEW_WORDS_IN_PROSE * words.length && orderChanges(words);
  const stuck = SPEAKER.test(ending) || shuffled || vocabulary <= rule.VERY_FEW_WORDS * words.length;
  return stuck ? afterFirstRepeat(ending, rule.RESHUFFLED_GRAMS) : 0;
}

function orderChanges(words) {
  const pairs = new Set(words.slice(1).map((word, index) => `${words[index]} ${word}`));
  const recurring = new Set(words.filter((word, index) => words.indexOf(word) < index));
  const recurringPairs = [...pairs].filter((pair) => pair.split(" ").every((word) => recurring.has(word)));
  const unlikeChorus = pairs.size >= rule.PAIRS_PER_WORD * new Set(words).size;
  return unlikeChorus && recurringPairs.length >= rule.PAIRS_PER_RECURRING_WORD * recurring.size;
}

function afterFirstRepeat(text, mostDistinct) {
  const length = text.length - rule.PROSE_GRAM + 1;
  const grams = Array.from({ length }, (_, at) => text.slice(at, at + rule.PROSE_GRAM));
  if (new Set(grams).size > mostDistinct * length) return 0;
  return text.length - grams.findIndex((gram, at) => grams.indexOf(gram) < at);
}

// Returns where the loop starts, and where one copy of its repeated phrase begins and ends.
function describe(text, start, lap) {
  const earlier = text.slice(0, -1).lastIndexOf(text.slice(start));
  if (earlier >= 0) {
    const exactLap = start - earlier;
    let first = start;
    while (first > exactLap && text[first - 1] === text[first - 1 - exactLap]) first -= 1;
    const end = nextBreak(text, first, Math.min(exactLap, BREAK_REACH));
    return { start: end, begin: end - exactLap, end };
  }
  const begin = nextBreak(text, Math.max(0, text.length - 2 * lap), lap);
  const end = nextBreak(text, begin + lap - 2, lap);
  return { start: breaksIn(text, start - rule.LEAD_IN, start + 1).at(-1) ?? start, begin, end };
}

// Returns the positions between `from` and `to` at which a line or a sentence begins.
function breaksIn(text, from, to) {
  const pattern = new RegExp(rule.BREAK, "g");
  pattern.lastIndex = Math.max(0, from);
  return [...text.slice(0, to).matchAll(pattern)].map((match) => match.index + match[0].length);
}

const nextBreak = (text, at, within) => breaksIn(text, at, at + within)[0] ?? at;

// Reads tokens in order. It replaces counting numbers by 0, and tracks what kind of text this is.
class Reader {
  here = 0;
  inData = false;
  #numbers = new Array(2 * NUMBERS_PER_LAP).fill(0); // This holds the numbers of the last two laps, oldest first.
  #ends = { word: 0 }; // This holds where the latest token of each kind ended.

  #mark(kind) {
    this.#ends[kind] = this.here;
  }

  #since(kind) {
    return this.here - (this.#ends[kind] ?? -WINDOW);
  }

  read(match) {
    const [token, gap, word, number, sign] = match;
    this.here += token.length;
    const latest = match.input.slice(Math.max(0, match.index - rule.LEAD_IN), this.here);
    if (token.includes(">") && CUE.test(latest)) this.#mark("cue");
    if (this.#since("cue") < rule.CUE_REACH) {
      this.inData = false;
      return word || sign ? token : "";
    }
    if (DATA.test(token) || (number && this.#since("word") > rule.WORD_REACH)) this.#mark("data");
    this.inData = this.#since("data") < rule.LINE_REACH;
    if (token.includes("\n\n")) this.#mark("blank line");
    else if (token.includes("\n")) this.#mark("line end");
    if (token.includes(":") && this.#since("line end") === 0 && SPEAKER.test(latest)) this.#mark("speaker");
    if (gap === undefined) return asSpaces(token);
    if (sign || (word && (word.length > 1 || this.#since("word") === 1))) this.#mark("word");
    if ((number && this.#isCounter(match)) || rule.CALENDAR.includes(word)) {
      this.#mark("counter");
      return `${gap}0`;
    }
    return sign ? token + sign : token;
  }

  #isCounter(match) {
    if (this.#since("number") > rule.NUMBER_REACH && !this.inData) this.#mark("lone number");
    this.#mark("number");
    const before = this.#numbers;
    const number = Number(match[3]);
    this.#numbers = [...before.slice(1), number];
    if (match[1].endsWith("\n") && ".)".includes(match.input[this.here])) {
      this.#mark("list number");
      return true;
    }
    if (this.#since("lone number") < rule.DATE_REACH) return true;
    return COUNTER_PERIODS.some((back) => {
      const step = number - before.at(-back);
      return step && step === before.at(-back) - before.at(-2 * back);
    });
  }

  weight(lap, exact) {
    if (this.inData) return this.#since("counter") < lap && !exact ? rule.IN_NUMBERED_DATA : rule.IN_DATA;
    if (this.#since("cue") < rule.CUE_REACH) return rule.IN_TRANSCRIPT;
    if (this.#since("list number") < rule.ITEM_REACH) return rule.IN_NUMBERED_LIST;
    if (this.#since("speaker") < this.#since("blank line")) return rule.IN_PROSE;
    if (this.#since("blank line") < rule.STANZA_REACH && this.#since("line end") < rule.LINE_REACH) return rule.IN_STANZAS;
    return rule.IN_PROSE;
  }

  isOnePassage(length) {
    return Math.min(this.#since("data"), this.#since("blank line")) > length;
  }
}
