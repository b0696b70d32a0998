// The inputs that the views share: tabs, prompt, sliders and seed.
import { byId, html, onInput, onPress, setText, setValue } from "./dom.js";
import { MAX_SEED, isSeed, newSeed, settingName, withSetting } from "../state/settings.js";
import { change, state } from "../state/store.js";
import { act } from "../state/tasks.js";

const tabs = () => document.querySelectorAll("nav button");

export function choosePrompt(prompt, gesture) {
  act(gesture, { prompt, selected: null, spins: 0 });
}

// A run goes on, with the new values.
function adjust(values) {
  change({ gesture: "settings", outcome: "", notice: "", badSeed: null, reshaped: true, ...values });
}

function slider(control) {
  const { name, help, low, high, step } = control;
  const words = settingName(name);
  const move = (event) => adjust({ settings: withSetting(state.settings, control, Number(event.target.value)) });
  return html("div", { class: "slider" },
    html("label", { for: name }, words[0].toUpperCase() + words.slice(1)),
    html("output", { for: name, id: `${name}-value` }),
    html("input", { id: name, type: "range", min: low, max: high, step, "aria-describedby": `${name}-help`, oninput: move }),
    html("small", { id: `${name}-help` }, help));
}

export function connectControls() {
  for (const control of state.model.controls) {
    byId(control.basic ? "sliders" : "more-sliders").append(slider(control));
  }
  for (const tab of tabs()) {
    const { view } = tab.dataset;
    tab.addEventListener("click", () => view === state.view || act(`view ${view}`, { view, spins: 0 }));
  }
  onInput("prompt", (prompt) => choosePrompt(prompt, "prompt"));
  onInput("seed", (text) => (isSeed(text.trim()) ? adjust({ seed: Number(text) }) : change({ badSeed: text })));
  onPress("new-seed", () => adjust({ seed: newSeed() }));
  onPress("reset", () => adjust({ settings: {} }));
}

function valueInWords({ name, off }, value) {
  if (name === "temperature") return value === 0 ? "greedy" : String(value);
  return value === off ? "off" : String(value);
}

function showSettings() {
  const { controls } = state.model;
  for (const control of controls) {
    const value = state.settings[control.name] ?? control.off;
    setValue(byId(control.name), value);
    byId(control.name).setAttribute("aria-valuetext", valueInWords(control, value));
    setText(byId(`${control.name}-value`), valueInWords(control, value));
  }
  const hiddenOn = controls.filter(({ name, basic }) => !basic && name in state.settings);
  setText(byId("more-count"), hiddenOn.length ? `(${hiddenOn.length} on)` : "");
}

function showSeed() {
  const field = byId("seed");
  const bad = state.badSeed !== null;
  const holdsSeed = isSeed(field.value.trim()) && Number(field.value) === state.seed;
  if (!bad && !holdsSeed) field.value = state.seed;
  field.setAttribute("aria-invalid", bad);
  const rule = `A seed is a whole number from 0 to ${MAX_SEED.toLocaleString("en")}. It is still ${state.seed}.`;
  setText(byId("seed-note"), bad ? rule : "");
}

export function showControls() {
  document.body.dataset.showing = state.view;
  for (const part of document.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.includes(state.view);
  for (const tab of tabs()) tab.setAttribute("aria-current", tab.dataset.view === state.view);
  setValue(byId("prompt"), state.prompt);
  showSettings();
  showSeed();
}
