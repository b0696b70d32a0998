// Answers the page's requests with the model that is stored in an exported page, where this file
// replaces ../backend.js. The files in this folder are ports of the Python code, and
// tests/web/page/test_export.py checks that their answers equal the server's.
import { describeAttention } from "./attention.js";
import { textOf } from "./model.js";
import { description, lesson } from "./stored.js";
import { describeText } from "./text.js";
import { describeWheel, typedWheel } from "./wheels.js";
import { offerWords } from "./words.js";
import { Problem } from "../state/question.js";

const MAX_PROMPT = 50_000; // characters
export const SLOW = "The model is still reading the text.";

const ROUTES = {
  wheel: describeWheel,
  text: describeText,
  words: offerWords,
  attention: describeAttention,
  softmax: typedWheel,
  spell: ({ runs }) => ({ texts: runs.map(textOf) }),
  lesson: ({ part }) => lesson[part],
};

export const describeModel = async () => description;

export async function ask(route, body, signal) {
  if (body.prompt?.length > MAX_PROMPT) throw new Problem("This is more text than the page takes. Shorten it.");
  return ROUTES[route](body, signal);
}
