// network/gpt.py for an exported page, one token at a time.
//
// A position is { queries, keys, values, x }: what the network made of one token, in each layer.
import { softmax } from "./arrays.js";

export class GPT {
  constructor({ shape, weights, rotary_base, norm_epsilon }) {
    this.shape = shape;
    this.weights = weights;
    this.rotaryBase = rotary_base;
    this.epsilon = norm_epsilon;
  }

  #rmsNorm(x, gain) {
    const scale = 1 / Math.sqrt(dot(x, x, 0) / x.length + this.epsilon);
    return x.map((value, index) => value * scale * gain[index]);
  }

  #rotate(head, index) {
    const half = head.length / 2;
    const turned = new Float32Array(head.length);
    for (let pair = 0; pair < half; pair++) {
      // Rounded where torch rounds, since a late position multiplies any difference.
      const speed = Math.fround(1 / Math.fround(this.rotaryBase ** (pair / half)));
      const angle = Math.fround(index * speed);
      turned[pair] = head[pair] * Math.cos(angle) - head[half + pair] * Math.sin(angle);
      turned[half + pair] = head[half + pair] * Math.cos(angle) + head[pair] * Math.sin(angle);
    }
    return turned;
  }

  // Part 0, 1 or 2 of `qkv`, as a list of heads.
  #heads(qkv, part) {
    const { width, head_size } = this.shape;
    const starts = Array.from({ length: width / head_size }, (_, head) => part * width + head * head_size);
    return starts.map((start) => qkv.subarray(start, start + head_size));
  }

  #attention(x, layer, positions) {
    const { attention_norm, qkv, query_norm, key_norm, out } = this.weights.blocks[layer];
    const index = positions.length - 1;
    const last = positions[index];
    const projected = linear(this.#rmsNorm(x, attention_norm), qkv);
    last.queries[layer] = this.#heads(projected, 0).map((head) => this.#rotate(this.#rmsNorm(head, query_norm), index));
    last.keys[layer] = this.#heads(projected, 1).map((head) => this.#rotate(this.#rmsNorm(head, key_norm), index));
    last.values[layer] = this.#heads(projected, 2);

    const mixed = new Float32Array(x.length);
    attentionWeights(positions, layer).forEach((weights, head) => {
      const start = head * this.shape.head_size;
      for (let place = 0; place <= index; place++) {
        const value = positions[place].values[layer][head];
        const weight = weights[place];
        for (let at = 0; at < value.length; at++) mixed[start + at] += weight * value[at];
      }
    });
    return linear(mixed, out);
  }

  #mlp(x, layer) {
    const { mlp_norm, gate_up, down } = this.weights.blocks[layer];
    const { hidden } = this.shape;
    const both = linear(this.#rmsNorm(x, mlp_norm), gate_up);
    const gated = both.slice(0, hidden).map((gate, index) => silu(gate) * both[hidden + index]);
    return linear(gated, down);
  }

  // The position of `id`, read after the positions `earlier`.
  read(earlier, id) {
    const { width, layers } = this.shape;
    const position = { queries: [], keys: [], values: [] };
    const positions = [...earlier, position];
    let x = this.weights.embedding.slice(id * width, (id + 1) * width);
    for (let layer = 0; layer < layers; layer++) {
      x = add(x, this.#attention(x, layer, positions));
      x = add(x, this.#mlp(x, layer));
    }
    position.x = x;
    return position;
  }

  // The logits of the token after this position.
  logits(position) {
    position.logits ??= linear(this.#rmsNorm(position.x, this.weights.last_norm), this.weights.embedding);
    return Float64Array.from(position.logits);
  }
}

// For each head of a layer, the last position's weights on all the positions.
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

// x · the row of `matrix` that begins at `start`. Two sums let the processor work on both at once.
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
