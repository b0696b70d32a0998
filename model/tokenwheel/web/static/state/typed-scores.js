// Parses the tokens and logits that the user types, such as "sat 3, slept 2". Ambiguous input is an error.
import { startOf } from "../views/format.js";
import { Problem } from "./question.js";

const MAX_SCORES = 50;
const MAX_SCORE = 1e15;
const QUOTED_LETTERS = 40;
const MINUS = "[-−‐‑‒–—―－]";
const COMMA = "[,;，；、]";
const NUMBER = String.raw`(?:${MINUS}|\+)?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?`;
const QUOTED = new RegExp(String.raw`^["“](.[^"”]*)["”]\s*[=:]?\s*(${NUMBER})$`, "i");
const ASSIGNED = new RegExp(String.raw`^(.*?\S)\s*[=:]\s*(${NUMBER})$`, "i");
const SPACED = new RegExp(String.raw`^(.*?\S)\s+(${NUMBER})$`, "i");
const HOLDS_A_NUMBER = new RegExp(String.raw`[\s=:](?:${MINUS}|[+.])*\p{N}|\p{N}\s`, "u");
const HOLDS_A_COMMA = new RegExp(`.${COMMA}|${COMMA}.`);
const ENDS_IN_A_SIGN = new RegExp(String.raw`.(?:${MINUS}|\+)$`);
const COMMA_IN_NUMBER = /\d,\d/;
// This matches a comma or semicolon after a number, but not a comma between two digits.
const SEPARATOR = new RegExp(String.raw`(?<=\d)\s*(?!,\d)${COMMA}`);

function refusal(entry, advice) {
  return new Problem(`“${startOf(entry, QUOTED_LETTERS)}” ${advice}`);
}

function readEntry(entry) {
  const quoted = QUOTED.exec(entry);
  const found = quoted ?? ASSIGNED.exec(entry) ?? SPACED.exec(entry);
  if (!quoted && COMMA_IN_NUMBER.test(entry)) throw refusal(entry, "has a comma in its score. Write such as 2.5 or 1000.");
  if (!found) throw refusal(entry, "is not a piece and a score. Write such as: sat 2.5");
  const [, piece, number] = found;
  if (!quoted && ENDS_IN_A_SIGN.test(piece)) {
    throw refusal(entry, "has a sign apart from its number. Write such as: flew -1");
  }
  if (!quoted && HOLDS_A_COMMA.test(piece)) {
    throw refusal(entry, 'has a comma with no score before it. Give each piece a number, and put a piece that holds a comma in quotes: "well," 3');
  }
  if (!quoted && HOLDS_A_NUMBER.test(piece)) {
    const several = "Write one piece a line, or put commas between: sat 3, slept 2.";
    const single = 'Write a score with no spaces, such as 1000, and a piece that holds a number in quotes: "route 66" 3';
    throw refusal(entry, `has two numbers. ${several} ${single}`);
  }
  const score = Number(number.replace(new RegExp(`^${MINUS}`), "-"));
  if (Math.abs(score) > MAX_SCORE) throw refusal(entry, "has too large a score. Give one within ±1e15.");
  return [piece, score];
}

// Returns a list of [token, logit] pairs, or throws a Problem that says what to correct.
export function readScores(text) {
  const parts = text.split("\n").flatMap((line) => line.split(SEPARATOR));
  const entries = parts.map((part) => part.trim()).filter(Boolean);
  if (!entries.length) throw new Problem("Type a piece and its score, such as: sat 3");
  if (entries.length > MAX_SCORES) throw new Problem(`These are ${entries.length} scores. Give at most ${MAX_SCORES}.`);
  const scores = entries.map(readEntry);
  const pieces = scores.map(([piece]) => piece);
  const twice = pieces.find((piece, index) => pieces.indexOf(piece) !== index);
  if (twice) throw refusal(twice, "is given twice. Give each piece one score.");
  return scores;
}
