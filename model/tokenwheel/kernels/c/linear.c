// A pretrained model's linear layer, for a few tokens. Its weights are far larger than any cache,
// so all that matters is that each thread reads its part of them once, from start to end.
// They may lie at any address, as a mapped file's do, so they are read by `load` alone.
#include "matrix.h"
#include "threads.h"

enum { PARTS = 16 }; // however many threads there are, so that their number changes no sum

typedef struct {
    int tokens;
    int inputs;  // a multiple of PADDING
    int outputs; // so is this, where inputs come first
    int inputs_first;
    float *x;          // (tokens, inputs)
    float *weight;     // (outputs, inputs) as in nn.Linear, or (inputs, outputs) as in GPT-2
    const float *bias; // or NULL
    float *y;          // (tokens, outputs)
} Linear;

typedef struct {
    const Linear *linear;
    Matrix partial_sums; // (PARTS · tokens, outputs), where inputs come first
} Job;

// ----------------------------------------------------------------------------
// (outputs, inputs): each output is a dot product with one row of the weights

enum { MOST_OUTPUTS = 4, MOST_TOKENS = 2 };

INLINE void dot_products(const Linear *l, int64_t first_output, int outputs, int64_t first_token,
                         int tokens) {
    const float *weight = l->weight + first_output * l->inputs;
    const float *x = l->x + first_token * l->inputs;
    Vector sums[MOST_OUTPUTS][MOST_TOKENS] = {{{0}}};
    for (int k = 0; k < l->inputs; k += LANES) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < outputs; i++) {
            __builtin_prefetch(weight + (i + MOST_OUTPUTS) * l->inputs + k);
#pragma GCC unroll 2
            for (int64_t t = 0; t < tokens; t++) {
                sums[i][t] += load(weight + i * l->inputs + k) * load(x + t * l->inputs + k);
            }
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < outputs; i++) {
        float bias = l->bias ? l->bias[first_output + i] : 0;
#pragma GCC unroll 2
        for (int t = 0; t < tokens; t++) {
            l->y[(first_token + t) * l->outputs + first_output + i] =
                sum_of_lanes(sums[i][t]) + bias;
        }
    }
}

INLINE void outputs_for_all_tokens(const Linear *l, int first_output, int outputs) {
    int t = 0;
    for (; t + MOST_TOKENS <= l->tokens; t += MOST_TOKENS) {
        dot_products(l, first_output, outputs, t, MOST_TOKENS);
    }
    if (t < l->tokens) dot_products(l, first_output, outputs, t, 1);
}

static void some_outputs(void *job, int part) {
    const Linear l = *((const Job *)job)->linear;
    int size = round_up(divide_up(l.outputs, PARTS), MOST_OUTPUTS);
    int end = min((part + 1) * size, l.outputs);
    int i = part * size;
    for (; i + MOST_OUTPUTS <= end; i += MOST_OUTPUTS) outputs_for_all_tokens(&l, i, MOST_OUTPUTS);
    for (; i < end; i++) outputs_for_all_tokens(&l, i, 1);
}

// ----------------------------------------------------------------------------
// (inputs, outputs): each part of the inputs adds a little to every output

enum { INPUTS_AT_ONCE = 16 };

static void some_inputs(void *untyped, int part) {
    const Job *job = untyped;
    const Linear *l = job->linear;
    Matrix sums = slice(job->partial_sums, part * l->tokens, 0);
    for (int t = 0; t < l->tokens; t++) fill(row(sums, t), 0, l->outputs);

    int size = round_up(divide_up(l->inputs, PARTS), INPUTS_AT_ONCE);
    for (int k = part * size; k < min((part + 1) * size, l->inputs); k += INPUTS_AT_ONCE) {
        Matrix x = matrix(l->x + k, l->inputs);
        Matrix weight = slice(matrix(l->weight, l->outputs), k, 0);
        matmul(sums, ADD, x, weight, l->tokens, INPUTS_AT_ONCE, l->outputs);
    }
}

static void add_parts(void *untyped, int token) {
    const Job *job = untyped;
    const Linear *l = job->linear;
    for (int j = 0; j < l->outputs; j += LANES) {
        Vector sum = {0};
        if (l->bias) sum = load(l->bias + j);
        for (int part = 0; part < PARTS; part++) {
            sum += load(row(job->partial_sums, part * l->tokens + token) + j);
        }
        store(l->y + (int64_t)token * l->outputs + j, sum);
    }
}

EXPORT int64_t linear(Arena *arena, int threads, const Linear *l) {
    (void)threads; // the helpers take parts as they become free
    Job job = {.linear = l};
    if (!l->inputs_first) {
        parallel_for(some_outputs, &job, PARTS);
        return DONE;
    }
    job.partial_sums = take_matrix(arena, PARTS * l->tokens, l->outputs);
    if (overflowed(arena)) return arena->used;

    parallel_for(some_inputs, &job, PARTS);
    parallel_for(add_parts, &job, l->tokens);
    return DONE;
}
