// The parts of gpt.py that training and inference share, one token at a time.
#pragma once

#include "matrix.h"

// Width and head_size are multiples of 32, and hidden of 16: library.py sees to that.
typedef struct {
    int pieces;
    int context;
    int layers;
    int width;
    int heads;
    int head_size;
    int hidden;
    float norm_epsilon;
    const float *cos; // (context, head_size / 2)
    const float *sin;
} Shape;

// Weights come in one list: the embedding, these for each block, and the last norm.
enum { ATTENTION_NORM, QKV, QUERY_NORM, KEY_NORM, OUT, MLP_NORM, GATE_UP, DOWN, PER_BLOCK };
enum { EMBEDDING, FIRST_BLOCK };
INLINE int block_start(int layer) { return FIRST_BLOCK + layer * PER_BLOCK; }
INLINE int last_norm(const Shape *s) { return block_start(s->layers); }

INLINE Vector sigmoid(Vector x) { return 1 / (1 + exponential(-x)); }

// Turns n logits into probabilities, in place, and returns log Σ e^logit.
// The rest of the last vector becomes zero.
INLINE float softmax(float *x, int n) {
    int last = (n - 1) / LANES * LANES;
    Mask real = lane_numbers() < (float)(n - last);
    store(x + last, where(real, load(x + last), broadcast(-INFINITY)));

    Vector largest = load(x);
    for (int i = LANES; i < n; i += LANES) largest = larger(largest, load(x + i));
    float top = largest_lane(largest);

    Vector sums = {0};
    for (int i = 0; i < n; i += LANES) {
        Vector weights = exponential(load(x + i) - top);
        store(x + i, weights);
        sums += weights;
    }
    float total = sum_of_lanes(sums);
    float scale = 1 / total;
    for (int i = 0; i < n; i += LANES) store(x + i, load(x + i) * scale);
    store(x + last, where(real, load(x + last), broadcast(0)));
    return top + logarithm(total);
}

INLINE float inverse_rms(const Shape *s, const float *x, int n) {
    return 1 / square_root(dot(x, x, n) * (1.f / n) + s->norm_epsilon);
}

// Returns the scale, which the backward pass needs again.
INLINE float rms_norm(const Shape *s, float *y, const float *x, const float *gain, int n) {
    float scale = inverse_rms(s, x, n);
    for (int i = 0; i < n; i += LANES) store(y + i, load(x + i) * scale * load(gain + i));
    return scale;
}

// Queries carry attention's 1 / √head_size. Heads are counted through the queries, then the keys.
INLINE float attention_scale(const Shape *s, int head) {
    return head < s->heads ? 1 / square_root(s->head_size) : 1;
}

// Normalises one token's query and key heads, and turns each pair by its position's angle.
// `scales` receives each head's inverse RMS. qk may be qkv.
INLINE void norm_and_rotate(const Shape *s, float *qk, float *scales, const float *qkv,
                            const float *query_gain, const float *key_gain, int position) {
    int size = s->head_size;
    int half = size / 2;
    const float *cos = s->cos + position * half;
    const float *sin = s->sin + position * half;
    for (int head = 0; head < 2 * s->heads; head++) {
        scales[head] = inverse_rms(s, qkv + head * size, size);
    }
    for (int head = 0; head < 2 * s->heads; head++) {
        const float *x = qkv + head * size;
        const float *gain = head < s->heads ? query_gain : key_gain;
        float scale = scales[head] * attention_scale(s, head);
        for (int i = 0; i < half; i += LANES) {
            Vector first = load(x + i) * load(gain + i) * scale;
            Vector second = load(x + half + i) * load(gain + half + i) * scale;
            store(qk + head * size + i, first * load(cos + i) - second * load(sin + i));
            store(qk + head * size + half + i, second * load(cos + i) + first * load(sin + i));
        }
    }
}

// silu(gate) · up
INLINE void swiglu(const Shape *s, float *hidden, const float *gate_up) {
    for (int i = 0; i < s->hidden; i += LANES) {
        Vector gate = load(gate_up + i);
        store(hidden + i, gate * sigmoid(gate) * load(gate_up + s->hidden + i));
    }
}
