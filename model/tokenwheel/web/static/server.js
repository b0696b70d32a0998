// Asking the server, which holds all the decoding logic.
import { byId } from "./dom.js";

export function showProblem(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

export async function ask(route, body) {
  const options = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, options).catch(() => {
    throw new Error("The server does not answer. Is `tokenwheel serve` still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

// Runs `task` one call at a time. Calls made meanwhile become one, so a dragged slider never piles up.
export function oneAtATime(task) {
  let running = null;
  let wanted = false;
  async function work() {
    try {
      while (wanted) {
        wanted = false;
        await task(() => wanted);
      }
    } finally {
      running = null;
    }
  }
  return () => {
    wanted = true;
    return (running ??= work());
  };
}
