// Starts the page and switches between its views.
import { buildSliders, connectControls } from "./controls.js";
import { byId, counted } from "./dom.js";
import { raceView } from "./race-view.js";
import { ask, showProblem } from "./server.js";
import { softmaxView } from "./softmax-view.js";
import { readAddress, state, writeAddress } from "./state.js";
import { wheelView } from "./wheel-view.js";

const views = { wheel: wheelView, race: raceView, softmax: softmaxView };

function switchTo(name) {
  views[state.view].leave();
  state.view = document.body.dataset.showing = name;
  for (const part of document.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.includes(name);
  for (const tab of document.querySelectorAll("nav button")) tab.setAttribute("aria-current", tab.dataset.view === name);
  showProblem("");
  writeAddress();
  views[name].show();
}

function noteOnPrompt(tokens, context) {
  const notes = [
    state.prompt.endsWith(" ") && "The prompt ends in a space, which spoils the next piece: words bring their own.",
    tokens > context && `The model reads only the last ${context} of the prompt's ${tokens} tokens.`,
  ].filter(Boolean);
  byId("prompt-note").textContent = notes.join(" ");
  byId("prompt-note").hidden = !notes.length;
}

async function start() {
  const model = await ask("model");
  byId("model").textContent = [model.name, counted(model.parameters, "parameter"), counted(model.pieces, "piece")].join(" · ");
  buildSliders(model.controls);
  readAddress(model.example);
  connectControls({
    promptChanged: () => Object.values(views).forEach((view) => view.promptChanged()),
    settingsChanged: () => views[state.view].settingsChanged(),
  });
  Object.values(views).forEach((view) => view.connect());
  for (const tab of document.querySelectorAll("nav button")) tab.addEventListener("click", () => switchTo(tab.dataset.view));
  document.addEventListener("prompt-read", (event) => noteOnPrompt(event.detail, model.context));
  switchTo(state.view);
}

addEventListener("hashchange", () => location.reload()); // another link was pasted in
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showProblem(event.reason.message);
});
start();
