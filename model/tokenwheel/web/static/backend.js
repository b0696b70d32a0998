// Asks the server. An exported page has offline/backend.js in this file's place.
import { Problem } from "./state/problem.js";

const RESTARTED = 409;
const TOO_LARGE = 413;
const TOO_MANY = 429;
export const SLOW = "The server is taking long to answer. The page keeps trying.";

let start = null; // names the server's run
let restarted = () => {};

// `listener` gets the new description of the model whenever the server has been restarted.
export function onRestart(listener) {
  restarted = listener;
}

async function request(route, options) {
  try {
    const response = await fetch(`api/${route}`, options);
    const answer = await response.json().catch(() => null);
    return { status: response.status, answer };
  } catch {
    throw new Problem("The server does not answer. Is “tokenwheel serve” still running?", { passing: true });
  }
}

function checked({ status, answer }) {
  if (status === 200 && answer) return answer;
  if (status === TOO_LARGE) throw new Problem("This is more text than the server takes. Shorten it.");
  if (status === TOO_MANY) throw new Problem("The server is busy. The page keeps trying.", { passing: true });
  if (status < 500 && answer?.error) throw new Problem(answer.error.message);
  throw new Problem(`The server failed to answer (status ${status}). The page keeps trying.`, { passing: true });
}

export async function describeModel(signal) {
  const model = checked(await request("model", { signal }));
  start = model.start;
  return model;
}

export async function ask(route, body, signal) {
  const headers = { "content-type": "application/json", "x-tokenwheel-start": start };
  const reply = await request(route, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (reply.status !== RESTARTED) return checked(reply);
  restarted(await describeModel(signal));
  throw new Problem("The server has been restarted.", { passing: true });
}
