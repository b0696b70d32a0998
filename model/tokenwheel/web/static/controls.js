// The inputs that all views share: prompt, sliders and seed.
import { byId, html, onPress } from "./dom.js";
import { OFF, state, writeAddress } from "./state.js";

function described(name, value) {
  if (name === "temperature") return value === 0 ? "0 (greedy)" : String(value);
  return value === OFF[name] ? "off" : String(value);
}

export function buildSliders(controls) {
  for (const { name, off, help, basic, low, high, step } of controls) {
    OFF[name] = off;
    const title = name[0].toUpperCase() + name.slice(1).replaceAll("_", "-");
    byId(basic ? "sliders" : "more-sliders").append(
      html("div", { class: "slider" },
        html("label", { for: name }, title),
        html("output", { for: name }),
        html("input", { id: name, type: "range", min: low, max: high, step }),
        html("small", {}, help)));
  }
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
