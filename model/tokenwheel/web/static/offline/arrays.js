// The few NumPy functions that an exported page needs. Logits and probabilities are Float64Arrays.

export function sum(values) {
  let total = 0;
  for (let at = 0; at < values.length; at++) total += values[at];
  return total;
}

// Returns the index of the largest value. If several are equal, it returns the first.
export function argmax(values) {
  let best = 0;
  for (let at = 1; at < values.length; at++) {
    if (values[at] > values[best]) best = at;
  }
  return best;
}

export const max = (values) => values[argmax(values)];

export function softmax(logits) {
  const best = max(logits);
  const weights = new Float64Array(logits.length);
  for (let at = 0; at < logits.length; at++) weights[at] = Math.exp(logits[at] - best);
  const total = sum(weights);
  for (let at = 0; at < logits.length; at++) weights[at] /= total;
  return weights;
}

export const entropy = (probs) => -sum(probs.map((prob) => (prob ? prob * Math.log(prob) : 0)));

export const idsWhere = (values, test) => [...values.keys()].filter((id) => test(values[id], id));

// Returns the ids of the finite values, the highest value first. Ties go to the lowest id.
export const ranked = (values) => idsWhere(values, Number.isFinite).sort((a, b) => values[b] - values[a]);
