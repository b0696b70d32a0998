// The parts of gpt.py that training and inference share, one token at a time.
#pragma once

#include "matrix.h"

// Width and head_size are multiples of 32, and hidden of 16: library.py checks this.
typedef struct {
    int pieces;
    int context;
    int layers;
    int width;
    int heads;
    int kv_heads; // in a pretrained model, several heads may share their keys and values
    int head_size;
    int hidden;
    float norm_epsilon;
    const float *cos; // (context, head_size / 2), or NULL where positions are learnt
    const float *sin;
} Shape;

// Weights come in one list: the embedding, these for each block, and the last norm.
enum { ATTENTION_NORM, QKV, QUERY_NORM, KEY_NORM, OUT, MLP_NORM, GATE_UP, DOWN, PER_BLOCK };
enum { EMBEDDING, FIRST_BLOCK };
INLINE int block_start(int layer) { return FIRST_BLOCK + layer * PER_BLOCK; }
INLINE int last_norm(const Shape *s) { return block_start(s->layers); }

// A layer for generation. A norm's weight is its gains. A matrix is packed in the order in which it
// is read: (outputs / PANEL, cells, PANEL). A cell holds one float32 weight or two bfloat16 ones.
enum { PANEL = 16, BLOCK = 64 }; // outputs are padded to whole blocks

typedef struct {
    const float *weight; // NULL if the network lacks this layer
    const float *bias;   // or NULL
    int inputs;
    int outputs;
    int bfloat16;
} Layer;

// Computes x · weightᵀ + bias, and stores it in y or adds it to y, according to `mode`. A row's
// result is the same bit for bit, whatever the other rows and the number of threads.
void apply_layer(Matrix y, Mode mode, Matrix x, int rows, const Layer *layer, int threads);

// Copies one row of a packed matrix into `to`. For the embedding, that is one token's vector.
void read_row(float *to, const Layer *layer, int output);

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

// Writes the RMSNorm of x into y. Returns 1 ÷ the RMS of x, which the backward pass needs.
INLINE float rms_norm(const Shape *s, float *y, const float *x, const float *gain, int n) {
    float scale = inverse_rms(s, x, n);
    for (int i = 0; i < n; i += LANES) store(y + i, load(x + i) * scale * load(gain + i));
    return scale;
}

// Applies the rotary position embedding to one head, in place.
INLINE void rotate(const Shape *s, float *x, int position) {
    int half = s->head_size / 2;
    const float *cos = s->cos + position * half;
    const float *sin = s->sin + position * half;
    for (int i = 0; i < half; i += LANES) {
        Vector first = load(x + i);
        Vector second = load(x + half + i);
        store(x + i, first * load(cos + i) - second * load(sin + i));
        store(x + half + i, second * load(cos + i) + first * load(sin + i));
    }
}

// Computes hidden = silu(gate) · up, where `gate_up` holds the gate followed by up.
INLINE void swiglu(const Shape *s, float *hidden, const float *gate_up) {
    for (int i = 0; i < s->hidden; i += LANES) {
        Vector gate = load(gate_up + i);
        store(hidden + i, gate * sigmoid(gate) * load(gate_up + s->hidden + i));
    }
}
