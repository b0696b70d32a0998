// A port of network/gpt.py for an exported page. It processes one token at a time.
//
// A position is { queries, keys, values, x }. It holds one token's queries, keys and values in every
// layer, and its final hidden state. A list of positions serves as the key/value cache.
import { softmax } from "./arrays.js";
import { shape, stored, weights } from "./stored.js";

const { width, head_size, hidden, layers } = shape;
const weightOf = (layer, part) => weights[`blocks.${layer}.${part}`];

function rmsNorm(x, gain) {
  const scale = 1 / Math.sqrt(dot(x, x, 0) / x.length + stored.norm_epsilon);
  return x.map((value, index) => value * scale * gain[index]);
}

// Applies the rotary position embedding for position `index` to one head's query or key.
function rotate(head, index) {
  const half = head.length / 2;
  const turned = new Float32Array(head.length);
  for (let pair = 0; pair < half; pair++) {
    // This rounds to float32 where torch does, because a large index would magnify any difference.
    const speed = Math.fround(1 / Math.fround(stored.rotary_base ** (pair / half)));
    const angle = Math.fround(index * speed);
    turned[pair] = head[pair] * Math.cos(angle) - head[half + pair] * Math.sin(angle);
    turned[half + pair] = head[half + pair] * Math.cos(angle) + head[pair] * Math.sin(angle);
  }
  return turned;
}

// Returns the queries (part 0), keys (1) or values (2) in `qkv`, as one vector for each head.
function heads(qkv, part) {
  const starts = Array.from({ length: width / head_size }, (_, head) => part * width + head * head_size);
  return starts.map((start) => qkv.subarray(start, start + head_size));
}

function attention(x, layer, positions) {
  const index = positions.length - 1;
  const last = positions[index];
  const projected = linear(rmsNorm(x, weightOf(layer, "attention_norm")), weightOf(layer, "qkv"));
  last.queries[layer] = heads(projected, 0).map((head) => rotate(rmsNorm(head, weightOf(layer, "query_norm")), index));
  last.keys[layer] = heads(projected, 1).map((head) => rotate(rmsNorm(head, weightOf(layer, "key_norm")), index));
  last.values[layer] = heads(projected, 2);

  const mixed = new Float32Array(x.length);
  attentionWeights(positions, layer).forEach((probs, head) => {
    const start = head * head_size;
    for (let place = 0; place <= index; place++) {
      const value = positions[place].values[layer][head];
      const prob = probs[place];
      for (let at = 0; at < value.length; at++) mixed[start + at] += prob * value[at];
    }
  });
  return linear(mixed, weightOf(layer, "out"));
}

function mlp(x, layer) {
  const both = linear(rmsNorm(x, weightOf(layer, "mlp_norm")), weightOf(layer, "gate_up"));
  const gated = both.slice(0, hidden).map((gate, index) => silu(gate) * both[hidden + index]);
  return linear(gated, weightOf(layer, "down"));
}

// Runs the token `id` through the network after the positions `earlier`, and returns its position.
export function readToken(earlier, id) {
  const position = { queries: [], keys: [], values: [] };
  const positions = [...earlier, position];
  let x = weights.embedding.slice(id * width, (id + 1) * width);
  for (let layer = 0; layer < layers; layer++) {
    x = add(x, attention(x, layer, positions));
    x = add(x, mlp(x, layer));
  }
  position.x = x;
  return position;
}

export function logitsAt(position) {
  position.logits ??= linear(rmsNorm(position.x, weights.last_norm), weights.embedding);
  return Float64Array.from(position.logits);
}

// Returns, for each head of a layer, the last position's attention weights on all the positions.
export function attentionWeights(positions, layer) {
  return positions.at(-1).queries[layer].map((query, head) => {
    const scale = 1 / Math.sqrt(query.length);
    const logits = new Float64Array(positions.length);
    for (let place = 0; place < positions.length; place++) {
      logits[place] = scale * dot(query, positions[place].keys[layer][head], 0);
    }
    return softmax(logits);
  });
}

const silu = (x) => x / (1 + Math.exp(-x));
const add = (x, y) => x.map((value, index) => value + y[index]);

// Returns the dot product of `x` and the row of `matrix` that begins at `start`.
// It keeps two separate sums, so that the processor can work on both at once.
function dot(x, matrix, start) {
  let even = 0;
  let odd = 0;
  let at = 0;
  for (; at + 1 < x.length; at += 2) {
    even += x[at] * matrix[start + at];
    odd += x[at + 1] * matrix[start + at + 1];
  }
  if (at < x.length) even += x[at] * matrix[start + at];
  return even + odd;
}

function linear(x, matrix) {
  const outputs = new Float32Array(matrix.length / x.length);
  for (let row = 0; row < outputs.length; row++) outputs[row] = dot(x, matrix, row * x.length);
  return outputs;
}
