// Answers from the model inside the file. In an exported page it takes backend.js's place.
// The files beside this one repeat the Python, and the tests hold each answer equal to the server's.
import { describeAttention } from "./attention.js";
import { description, isEnding, lesson, textOf } from "./model.js";
import { describeText } from "./text.js";
import { describeWheel, typedWheel } from "./wheels.js";
import { offerWords } from "./words.js";
import { Problem } from "../state/problem.js";

const MAX_PROMPT = 50_000; // characters
export const SLOW = "The model is still reading the text.";

const spell = ({ runs }) => ({ runs: runs.map((ids) => ({ text: textOf(ids), ends: ids.some(isEnding) })) });

const ROUTES = {
  wheel: describeWheel,
  text: describeText,
  words: offerWords,
  attention: describeAttention,
  softmax: typedWheel,
  spell,
  lesson: ({ part }) => lesson[part],
};

// There is no server to restart.
export function onRestart() {}

export const describeModel = async () => description;

export async function ask(route, body, signal) {
  if (body.prompt?.length > MAX_PROMPT) throw new Problem("This is more text than the page takes. Shorten it.");
  try {
    return await ROUTES[route](body, signal);
  } catch (error) {
    if (signal?.aborted) throw new Problem(SLOW, { passing: true });
    throw error;
  }
}
