// A port of decoding/chain.py for an exported page. It applies the sampling rules to the logits.
import { max, softmax } from "./arrays.js";
import { isEnding, nextLogits, yieldToBrowser } from "./model.js";
import { RULES, greedy } from "./rules.js";
import { description, rules } from "./stored.js";
import { Problem } from "../state/question.js";
import { settingName } from "../state/settings.js";

// Returns the names of the rules that are on, in the order in which they apply.
// At temperature 0, "greedy" replaces the temperature and every rule after it.
function namesInOrder(settings) {
  const named = (names) => names.filter((name) => name in settings);
  if (settings.temperature !== 0) return named(rules.order);
  return [...named(rules.order.slice(0, rules.order.indexOf("temperature"))), "greedy"];
}

const PENALTIES = description.controls.filter((control) => control.needs_text).map(({ name }) => name);

// Returns each token's probability, the rule that removed it or null, and what each penalty added to its logit.
function applyChain(modelLogits, settings, text) {
  const cutBy = new Array(modelLogits.length).fill(null);
  const moves = {};
  let logits = modelLogits;
  for (const name of namesInOrder(settings)) {
    const before = logits;
    logits = name === "greedy" ? greedy(logits) : RULES[name](logits, settings[name], text, rules.options);
    if (max(logits) === -Infinity) {
      throw new Problem(`${settingName(name)} has ruled out every piece, so there is no wheel. Loosen it.`);
    }
    if (PENALTIES.includes(name)) moves[name] = logits.map((logit, id) => (logit === -Infinity ? 0 : logit - before[id]));
    logits.forEach((logit, id) => {
      if (logit === -Infinity) cutBy[id] ??= name;
    });
  }
  return { probs: softmax(logits), cutBy, moves };
}

// Returns the token ids that the penalties look at. Each end-of-text token in the prompt is replaced
// by a unique negative id, so that it never counts as a repeat.
function recentText(prompt, written) {
  const given = prompt.map((id, place) => (isEnding(id) ? -1 - place : id));
  const lookBack = Math.max(rules.look_back, description.context);
  return { ids: [...given, ...written].slice(-lookBack), written };
}

// Returns the distribution of the token after `written`. Mirostat depends on how surprising the
// earlier tokens were, so with Mirostat their distributions are computed again first.
export async function wheelAfter(prompt, written, settings, seed, signal) {
  let surprise = 0;
  async function wheelAt(count) {
    const before = written.slice(0, count);
    const logits = await nextLogits(prompt, before, signal);
    const text = { ...recentText(prompt, before), seed, surprise };
    return { logits, ...applyChain(logits, settings, text) };
  }
  for (const [count, id] of settings.mirostat_tau ? written.entries() : []) {
    await yieldToBrowser(signal);
    const { probs } = await wheelAt(count);
    surprise += probs[id] ? -Math.log2(probs[id]) : settings.mirostat_tau;
  }
  return wheelAt(written.length);
}

// Returns the distribution for logits that the user typed, which have no text before them.
// XTC acts at random, so its two outcomes are averaged by their probabilities.
export function wheelWithoutText(logits, settings) {
  const blank = { ids: [], written: [], seed: 0, surprise: 0 };
  const chance = settings.xtc_probability;
  if (!(chance > 0 && chance < 1)) return applyChain(logits, settings, blank);
  const withXtc = applyChain(logits, { ...settings, xtc_probability: 1 }, blank);
  const without = applyChain(logits, { ...settings, xtc_probability: 0 }, blank);
  const probs = withXtc.probs.map((prob, id) => chance * prob + (1 - chance) * without.probs[id]);
  return { probs, cutBy: without.cutBy };
}
