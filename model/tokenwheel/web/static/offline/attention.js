// A port of web/page/attention.py for an exported page.
import { argmax, max, sum } from "./arrays.js";
import { attentionWeights } from "./gpt.js";
import { pieceLabel, positionsOf, promptIds, windowStart } from "./model.js";
import { shape } from "./stored.js";

export async function describeAttention({ prompt, written, head: chosen }, signal) {
  const given = promptIds(prompt);
  const skipped = windowStart(given.length, given.length + written.length);
  const ids = [...given, ...written].slice(skipped);
  const positions = await positionsOf(ids, signal);
  const rows = [];
  const heads = [];
  for (let layer = 0; layer < shape.layers; layer++) {
    attentionWeights(positions, layer).forEach((weights, head) => {
      const place = argmax(weights);
      const copying = sum(weights.filter((_, at) => ids[at - 1] === ids.at(-1)));
      rows.push(weights);
      heads.push({ layer, head, place: skipped + place, piece: pieceLabel(ids[place]), weight: weights[place], copying });
    });
  }
  const weights = rows[chosen] ?? ids.map((_, place) => max(rows.map((row) => row[place])));
  return { weights: [...new Array(skipped).fill(null), ...weights], heads };
}
