// The inputs that all views share: prompt, sliders and seed.
import { byId, onPress } from "./dom.js";
import { OFF, state, writeAddress } from "./state.js";

function described(name, value) {
  if (name === "temperature") return value === 0 ? "0 (greedy)" : String(value);
  return value === OFF[name] ? "off" : String(value);
}

export function showSettings() {
  for (const [name, value] of Object.entries(state.settings)) {
    byId(name).value = value;
    byId(name).setAttribute("aria-valuetext", described(name, value));
    document.querySelector(`output[for=${name}]`).textContent = described(name, value);
  }
  byId("seed").value = state.seed;
  writeAddress();
}

export function connectControls({ promptChanged, settingsChanged }) {
  const change = (values) => {
    Object.assign(state, values);
    showSettings();
    settingsChanged();
  };
  for (const name of Object.keys(OFF)) {
    byId(name).addEventListener("input", () => change({ settings: { ...state.settings, [name]: +byId(name).value } }));
  }
  onPress("reset", () => change({ settings: { ...OFF } }));
  byId("seed").addEventListener("input", () => byId("seed").value && change({ seed: +byId("seed").value }));
  byId("prompt").value = state.prompt;
  byId("prompt").addEventListener("input", () => {
    state.prompt = byId("prompt").value.toWellFormed();
    writeAddress();
    promptChanged();
  });
  showSettings();
}
