// The decoding settings and the seed. `settings` holds only those that are switched on.
import { state } from "./store.js";

export const MAX_SEED = 2 ** 32 - 1;

// The settings of the text that is shown beside greedy's. Without top-p, a small model's samples would look worse.
export const USUAL_SAMPLING = { temperature: 0.8, top_p: 0.9 };

// Returns the changes to the state that switch to `view`. The "race" view has settings of its own,
// so they are swapped with the shared ones on entering or leaving it.
export function inView(view) {
  if ((view === "race") === (state.view === "race")) return { view };
  return { view, settings: state.otherSettings, otherSettings: state.settings };
}

export const isSeed = (text) => /^\d+$/.test(text) && Number(text) <= MAX_SEED;

export function newSeed() {
  const seed = Math.floor(Math.random() * 1e6);
  return seed === state.seed ? seed + 1 : seed;
}

export const nextSeed = () => (state.ownSeed ? state.seed : newSeed());

export const isGreedy = (settings) => settings.temperature === 0 || settings.top_k === 1;

export function sameSettings(some, others) {
  return Object.keys({ ...some, ...others }).every((name) => some[name] === others[name]);
}

export function allows({ least, most, whole }, value) {
  if (whole && !Number.isSafeInteger(value)) return false;
  return Number.isFinite(value) && value >= least && value <= (most ?? Infinity);
}

export function withSetting(settings, control, value) {
  const changed = { ...settings, [control.name]: value };
  if (value === control.off) delete changed[control.name];
  return changed;
}

export const settingName = (name) => name.replaceAll("_", "-");

export function settingsInWords(settings) {
  const named = Object.entries(settings).map(([name, value]) => `${settingName(name)} ${value}`);
  return named.join(", ") || "every setting off";
}
