// What a link holds: the view, the prompt, the settings, the seed and the pieces written.

export const OFF = {}; // each setting's value while it is off, as the server declares it
export const VIEWS = ["wheel", "race", "softmax"];
const DEFAULT_SCORES = "sat 3\nslept 2\nflew -1";
const WRITE_DELAY = 250; // browsers limit how often the address may change

export const state = {};
export const newSeed = () => Math.floor(Math.random() * 1e6);

export function readAddress(examplePrompt) {
  const link = new URLSearchParams(location.hash.slice(1));
  const number = (name, otherwise) => (link.get(name) && Number.isFinite(+link.get(name)) ? +link.get(name) : otherwise);
  Object.assign(state, {
    view: VIEWS.includes(link.get("view")) ? link.get("view") : "wheel",
    prompt: link.get("prompt") ?? examplePrompt,
    settings: Object.fromEntries(Object.entries(OFF).map(([name, off]) => [name, number(name, off)])),
    seed: number("seed", newSeed()),
    written: (link.get("ids")?.match(/\d+/g) ?? []).map(Number),
    raced: number("raced", 0),
    scores: link.get("scores") ?? DEFAULT_SCORES,
    shift: number("shift", 0),
  });
}

export const settingsInForce = () => Object.entries(state.settings).filter(([name, value]) => value !== OFF[name]);

let timer = null;

export function writeAddress() {
  timer ??= setTimeout(() => {
    timer = null;
    const link = new URLSearchParams([["prompt", state.prompt], ...settingsInForce(), ["seed", state.seed]]);
    if (state.view !== "wheel") link.set("view", state.view);
    if (state.written.length) link.set("ids", state.written.join("."));
    if (state.raced) link.set("raced", state.raced);
    if (state.scores !== DEFAULT_SCORES) link.set("scores", state.scores);
    if (state.shift) link.set("shift", state.shift);
    history.replaceState(null, "", `#${link}`);
  }, WRITE_DELAY);
}
