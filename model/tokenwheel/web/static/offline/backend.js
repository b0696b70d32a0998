// Answers from the model inside the file. In an exported page it takes backend.js's place.
// The files beside this one repeat the Python, and the tests hold each answer equal to the server's.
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
