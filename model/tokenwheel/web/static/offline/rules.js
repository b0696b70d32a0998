// A port of decoding/rules/ for an exported page. RULES has one function for each slider.
//
// A rule takes (logits, value, text, options), and returns new logits in which a removed token has
// -Infinity. `value` is the slider's value, and `text` is { ids, written, seed, surprise }.
import { argmax, entropy, idsWhere, max, ranked, softmax, sum } from "./arrays.js";
import { Random } from "./random.js";

const ROUNDING = 1e-12;
const COLDEST = 1e-100;
const LONGEST_MATCH = 256;

const keep = (logits, stays) => logits.map((logit, id) => (stays(id) ? logit : -Infinity));

function keepIds(logits, ids) {
  const kept = new Set(ids);
  return keep(logits, (id) => kept.has(id));
}

function countToReach(p, ids, probs) {
  let count = 1;
  let mass = probs[ids[0]];
  while (count < ids.length && mass < p - ROUNDING) {
    mass += probs[ids[count]];
    count += 1;
  }
  return count;
}

function epsilonCutoff(logits, epsilon) {
  const probs = softmax(logits);
  const floor = Math.min(epsilon, max(probs));
  return keep(logits, (id) => probs[id] >= floor);
}

function timesWritten(logits, text) {
  const times = new Array(logits.length).fill(0);
  for (const id of text.written) times[id] += 1;
  return times;
}

// Returns a map from each id in the text to the length of the longest suffix of the text that this
// id has followed before. Lengths are capped at `longest`.
function repeatLengths(ids, longest) {
  const lengths = new Map();
  ids.forEach((id, place) => {
    let length = 0;
    while (length < Math.min(longest, place) && ids[place - 1 - length] === ids.at(-1 - length)) length += 1;
    lengths.set(id, Math.max(length, lengths.get(id) ?? 0));
  });
  return lengths;
}

export const greedy = (logits) => keepIds(logits, [argmax(logits)]);

export const RULES = {
  temperature(logits, t) {
    return logits.map((logit) => logit / Math.max(t, COLDEST));
  },

  top_k(logits, k) {
    return keepIds(logits, ranked(logits).slice(0, k));
  },

  top_p(logits, p) {
    const ids = ranked(logits);
    return keepIds(logits, ids.slice(0, countToReach(p, ids, softmax(logits))));
  },

  min_p(logits, fraction) {
    const probs = softmax(logits);
    const floor = fraction * max(probs);
    return keep(logits, (id) => probs[id] >= floor * (1 - ROUNDING));
  },

  repetition_penalty(logits, penalty, text) {
    const seen = new Set(text.ids);
    const lowered = (logit) => (logit < 0 ? logit * penalty : logit / penalty);
    return logits.map((logit, id) => (seen.has(id) ? lowered(logit) : logit));
  },

  no_repeat_ngram_size(logits, size, text) {
    const lengths = repeatLengths(text.ids, size - 1);
    return keep(logits, (id) => lengths.get(id) !== size - 1);
  },

  presence_penalty(logits, penalty, text) {
    const times = timesWritten(logits, text);
    return logits.map((logit, id) => (times[id] ? logit - penalty : logit));
  },

  frequency_penalty(logits, penalty, text) {
    const times = timesWritten(logits, text);
    return logits.map((logit, id) => logit - penalty * times[id]);
  },

  dry_multiplier(logits, multiplier, text, { dry_base, dry_allowed_length }) {
    const lengths = repeatLengths(text.ids, LONGEST_MATCH);
    return logits.map((logit, id) => {
      const excess = (lengths.get(id) ?? 0) - dry_allowed_length;
      return excess >= 0 ? logit - multiplier * dry_base ** excess : logit;
    });
  },

  typical_p(logits, p) {
    const probs = softmax(logits);
    const expected = entropy(probs);
    const nearness = probs.map((prob) => -Math.abs(-Math.log(prob) - expected));
    const ids = ranked(nearness);
    const lastKept = ids[countToReach(p, ids, probs) - 1];
    return keep(logits, (id) => nearness[id] >= nearness[lastKept]);
  },

  epsilon_cutoff: epsilonCutoff,

  eta_cutoff(logits, eta) {
    const floor = Math.min(eta, Math.sqrt(eta) * Math.exp(-entropy(softmax(logits))));
    return epsilonCutoff(logits, floor);
  },

  top_n_sigma(logits, n) {
    const finite = logits.filter(Number.isFinite);
    const mean = sum(finite) / finite.length;
    const sigma = Math.sqrt(sum(finite.map((logit) => (logit - mean) ** 2)) / finite.length);
    const floor = max(logits) - n * sigma;
    return keep(logits, (id) => logits[id] >= floor);
  },

  xtc_probability(logits, probability, text, { xtc_threshold }) {
    const toss = new Random(text.seed + 2 ** 32 * (text.written.length + 1)).random();
    if (toss >= probability) return logits;
    const topChoices = idsWhere(softmax(logits), (prob) => prob >= xtc_threshold);
    const cut = topChoices.sort((a, b) => logits[b] - logits[a]).slice(0, -1);
    return keep(logits, (id) => !cut.includes(id));
  },

  mirostat_tau(logits, tau, text, { mirostat_eta }) {
    const mu = 2 * tau - mirostat_eta * (text.surprise - tau * text.written.length);
    return epsilonCutoff(logits, 2 ** -Math.max(mu, 0));
  },
};
