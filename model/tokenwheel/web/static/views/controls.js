// The inputs that the views share: tabs, prompt, sliders and seed.
import { byId, html, onInput, onPress, setText, setValue } from "./dom.js";
import { MAX_SEED, inView, isSeed, newSeed, settingName, withSetting } from "../state/settings.js";
import { change, scene, state } from "../state/store.js";
import { act, begin } from "../state/tasks.js";
import { AT_THE_END } from "../state/work.js";

const tabs = document.querySelectorAll("header nav button");

export function choosePrompt(prompt, gesture) {
  act(gesture, { prompt, ...AT_THE_END });
}

export function chooseView(view) {
  if (view !== state.view) act(`view ${view}`, { ...inView(view), spins: 0 });
}

// Changes the settings or the seed without cancelling a run, which continues with the new values.
function adjust(values) {
  begin("settings", { reshaped: true, ...values });
}

function slider(control) {
  const { name, help, letter, low, high, step } = control;
  const words = settingName(name);
  const move = (event) => adjust({ settings: withSetting(state.settings, control, Number(event.target.value)) });
  return html("div", { class: "slider", "data-in": control.needs_text ? "wheel attention race" : undefined },
    html("label", { for: name }, words[0].toUpperCase() + words.slice(1), html("small", {}, ` (${letter})`)),
    html("output", { for: name, id: `${name}-value` }),
    html("input", { id: name, type: "range", min: low, max: high, step, "aria-describedby": `${name}-help`, oninput: move }),
    html("small", { id: `${name}-help` }, help));
}

export function addSliders(controls) {
  for (const control of controls) byId(control.basic ? "sliders" : "more-sliders").append(slider(control));
}

for (const tab of tabs) tab.addEventListener("click", () => chooseView(tab.dataset.view));
onInput("prompt", (prompt) => choosePrompt(prompt, "prompt"));
onInput("seed", (text) => (isSeed(text.trim()) ? adjust({ seed: Number(text), ownSeed: true }) : change({ badSeed: text })));
onPress("new-seed", () => adjust({ seed: newSeed(), ownSeed: false }));
onPress("reset", () => adjust({ settings: {} }));

export function showSlider(id, value, words) {
  setValue(byId(id), value);
  byId(id).setAttribute("aria-valuetext", words);
  setText(byId(`${id}-value`), words);
}

function valueInWords({ name, off }, value) {
  if (name === "temperature") return value === 0 ? "greedy" : String(value);
  return value === off ? "off" : String(value);
}

function showSettings() {
  const { controls } = state.model;
  for (const control of controls) {
    const value = state.settings[control.name] ?? control.off;
    showSlider(control.name, value, valueInWords(control, value));
  }
  const offered = controls.filter(({ needs_text }) => !needs_text || state.view !== "softmax");
  const hiddenOn = offered.filter(({ name, basic }) => !basic && name in state.settings);
  setText(byId("more-count"), hiddenOn.length ? `(${hiddenOn.length} on)` : "");
}

function showSeed() {
  const field = byId("seed");
  const bad = state.badSeed !== null;
  const holdsSeed = isSeed(field.value.trim()) && Number(field.value) === state.seed;
  if (!bad && !holdsSeed) field.value = state.seed;
  field.setAttribute("aria-invalid", bad);
  const rule = `A seed is a whole number from 0 to ${MAX_SEED.toLocaleString("en")}. It is still ${state.seed}.`;
  const kept = state.ownSeed ? "Your seed stays, so the same settings give the same spins." : "The seed fixes the random numbers behind the spins.";
  setText(byId("seed-note"), bad ? rule : kept);
}

// Shows any warnings about the prompt. `read` is the backend's answer to the "text" request, if it has arrived.
export function showPromptNote(read) {
  const tokens = read?.prompt.length;
  const { context, example, example_loops } = state.model;
  const notes = [];
  if (state.prompt.endsWith(" ")) notes.push("The prompt ends in a space. A word usually brings its own space, so the model may go on oddly.");
  if (state.view === "race" && example_loops && state.prompt === example) notes.push("This prompt was picked because greedy loops on it. Try your own too.");
  if (tokens > context) notes.push(`The model reads at most the last ${context} of the prompt's ${tokens} pieces.`);
  setText(byId("prompt-note"), notes.join(" "));
}

export function showControls() {
  document.body.dataset.showing = state.view;
  for (const part of document.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.split(" ").includes(scene());
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.view === state.view);
  setValue(byId("prompt"), state.prompt);
  showSettings();
  showSeed();
}
