/* The pieces of gpt.py, one row at a time, for both training and generation. */
#include "matrix.h"

typedef struct {
    long pieces, layers, width, heads, head_size, hidden;
    float norm_epsilon;
    float *cos, *sin; /* (context, head_size / 2) */
} Shape;

/* Weights arrive in this order: the embedding, each block's, the last norm. */
enum { NORM_1, QKV, Q_NORM, K_NORM, OUT, NORM_2, GATE_UP, DOWN, PER_BLOCK };
enum { EMBEDDING, FIRST_BLOCK };
static inline long block_at(long layer) { return FIRST_BLOCK + layer * PER_BLOCK; }
static inline long last_norm(const Shape *s) { return block_at(s->layers); }

/* e^x as 2^n · e^r, since libm's does not vectorise. The clamp keeps later products normal. */
static inline float exponential(float x) {
    x = x < -40 ? -40 : x > 40 ? 40 : x;
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    union { float value; uint32_t bits; } power = {x * (float)M_LOG2E + rounder};
    float r = x - (power.value - rounder) * (float)M_LN2;
    power.bits = (power.bits + 127) << 23;
    return power.value * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f
                       + r * (1 / 120.f + r * (1 / 720.f)))))));
}

static inline float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

static inline float dot(const float *a, const float *b, long n) {
    Vector sums = {0};
    for (long i = 0; i < n; i += LANES) sums += *(Vector *)(a + i) * *(Vector *)(b + i);
    return (sums[0] + sums[4] + (sums[2] + sums[6])) + (sums[1] + sums[5] + (sums[3] + sums[7]));
}

/* Turns n scores into shares, zeroes the rest up to `padded`, and returns log Σ e^score. */
static inline float softmax(float *x, long n, long padded) {
    long whole = whole_panels(n);
    for (long i = n; i < whole; i++) x[i] = -INFINITY;
    float tops[PANEL], top = -INFINITY, total = 0;
    FOR(j, PANEL) tops[j] = x[j];
    for (long i = PANEL; i < whole; i += PANEL)
        SIMD FOR(j, PANEL) tops[j] = x[i + j] > tops[j] ? x[i + j] : tops[j];
    FOR(j, PANEL) top = tops[j] > top ? tops[j] : top;
    SUM_INTO_TOTAL FOR(i, whole) total += x[i] = exponential(x[i] - top);
    float scale = 1 / total;
    SIMD FOR(i, whole) x[i] *= scale;
    for (long i = n; i < padded; i++) x[i] = 0;
    return top + logf(total);
}

static inline float inverse_rms(const Shape *s, const float *x, long n) {
    return 1 / sqrtf(dot(x, x, n) / n + s->norm_epsilon);
}

static inline void rms_norm(const Shape *s, float *y, const float *x, const float *gain, long n) {
    float scale = inverse_rms(s, x, n);
    SIMD FOR(i, n) y[i] = x[i] * scale * gain[i];
}

static void norm_rows(const Shape *s, Matrix y, Matrix x, const float *gain, long rows) {
    FOR(t, rows) rms_norm(s, row(y, t), row(x, t), gain, s->width);
}

/* Turns a head to its position (direction 1) or back (direction -1), and scales it. */
static inline void rotate(const Shape *s, float *x, long position, float direction, float scale) {
    long half = s->head_size / 2;
    const float *cos = s->cos + position * half, *sin = s->sin + position * half;
    SIMD FOR(i, half) {
        float first = x[i] * scale, second = x[half + i] * scale;
        x[i] = first * cos[i] - second * sin[i] * direction;
        x[half + i] = second * cos[i] + first * sin[i] * direction;
    }
}

/* Queries carry attention's 1 / √head_size. */
static inline float head_scale(const Shape *s, long head) {
    return head < s->heads ? 1 / sqrtf(s->head_size) : 1;
}

/* Normalises and turns one token's query heads, then its key heads. */
static void place_heads(const Shape *s, float *qk, const float *qkv, const float *q_gain,
                        const float *k_gain, long position) {
    FOR(head, 2 * s->heads) {
        long at = head * s->head_size;
        rms_norm(s, qk + at, qkv + at, head < s->heads ? q_gain : k_gain, s->head_size);
    }
    FOR(head, 2 * s->heads) rotate(s, qk + head * s->head_size, position, 1, head_scale(s, head));
}

static void gate_rows(const Shape *s, Matrix hidden, Matrix gate_up, long rows) {
    FOR(t, rows) {
        float *out = row(hidden, t), *gate = row(gate_up, t), *up = gate + s->hidden;
        SIMD FOR(i, s->hidden) out[i] = gate[i] * sigmoid(gate[i]) * up[i];
    }
}
