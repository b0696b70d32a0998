// Sends the page's requests to the server. An exported page uses offline/backend.js instead.
import { Problem } from "./state/question.js";
import { state } from "./state/store.js";

const ANOTHER_MODEL = 409;
const TOO_LARGE = 413;
const TOO_MANY = 429;
export const SLOW = "The server is taking long to answer. The page keeps waiting.";

async function request(route, options) {
  const response = await fetch(`api/${route}`, options).catch(() => null);
  if (!response) throw new Problem("The server does not answer. Is “tokenwheel serve” still running?", { temporary: true });
  const { status } = response;
  const answer = await response.json().catch(() => null);
  if (status === 200 && answer) return answer;
  if (status === ANOTHER_MODEL) location.reload(); // The user's work survives a reload.
  if (status === TOO_LARGE) throw new Problem("This is more text than the server takes. Shorten it.");
  if (status === TOO_MANY) throw new Problem("The server is busy. The page keeps trying.", { temporary: true });
  if (status < 500 && answer?.error) throw new Problem(answer.error.message);
  throw new Problem(`The server failed to answer (status ${status}). The page keeps trying.`, { temporary: true });
}

export const describeModel = () => request("model");

export function ask(route, body, signal) {
  const headers = { "content-type": "application/json", "x-tokenwheel-identity": state.model.identity };
  return request(route, { method: "POST", headers, body: JSON.stringify(body), signal });
}
