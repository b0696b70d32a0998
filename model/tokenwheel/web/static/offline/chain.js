// decoding/chain.py for an exported page: from logits to the wheel.
import { max, softmax } from "./arrays.js";
import { isEnding, nextLogits, takeTurns } from "./model.js";
import { RULES, greedy } from "./rules.js";
import { description, rules } from "./stored.js";
import { Problem } from "../state/question.js";
import { settingName } from "../state/settings.js";

function namesInOrder(settings) {
  const named = (names) => names.filter((name) => name in settings);
  if (settings.temperature !== 0) return named(rules.order);
  return [...named(rules.order.slice(0, rules.order.indexOf("temperature"))), "greedy"];
}

const PENALTIES = description.controls.filter((control) => control.needs_text).map(({ name }) => name);

// Returns each id's probability, the rule that cut it or null, and what each penalty added to it.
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

// What the penalties read. The prompt's end-of-text becomes an id below 0, equal to no other.
function recentText(prompt, written) {
  const given = prompt.map((id, place) => (isEnding(id) ? -1 - place : id));
  const lookBack = Math.max(rules.look_back, description.context);
  return { ids: [...given, ...written].slice(-lookBack), written };
}

// The wheel after `written`. Mirostat steers by the earlier wheels, so those are built again.
export async function wheelAfter(prompt, written, settings, seed, signal) {
  let surprise = 0;
  async function wheelAt(count) {
    const before = written.slice(0, count);
    const logits = await nextLogits(prompt, before, signal);
    const text = { ...recentText(prompt, before), seed, surprise };
    return { logits, ...applyChain(logits, settings, text) };
  }
  for (const [count, id] of settings.mirostat_tau ? written.entries() : []) {
    await takeTurns(signal);
    const { probs } = await wheelAt(count);
    surprise += probs[id] ? -Math.log2(probs[id]) : settings.mirostat_tau;
  }
  return wheelAt(written.length);
}

// The odds of each token where the logits come from no text.
export function wheelWithoutText(logits, settings) {
  const blank = { ids: [], written: [], seed: 0, surprise: 0 };
  const toss = settings.xtc_probability;
  if (!(toss > 0 && toss < 1)) return applyChain(logits, settings, blank);
  const heads = applyChain(logits, { ...settings, xtc_probability: 1 }, blank);
  const tails = applyChain(logits, { ...settings, xtc_probability: 0 }, blank);
  const probs = heads.probs.map((prob, id) => toss * prob + (1 - toss) * tails.probs[id]);
  return { probs, cutBy: tails.cutBy };
}
