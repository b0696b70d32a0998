// The forward pass for generation: tokens go into the key/value cache, and logits come out.
#include "layers.h"
#include "sampling.h"
#include "threads.h"

typedef struct {
    Shape shape;
    const float *embedding; // (pieces, width)
    const Matrix *weights;  // each matrix transposed: (inputs, outputs)
} Network;

// Past keys and values. A slot holds one text's.
typedef struct {
    float *data; // (slots, layers, heads, 2, capacity · head_size)
    int slots;
    int capacity; // a multiple of PADDING
} Cache;

typedef struct {
    int id;
    int position;
    int slot;
    float *logits; // where the next piece's logits go, or NULL if they are not wanted
} Token;

// Tokens wait in a group, so that each weight is fetched once for all of them.
typedef struct {
    const Network *network;
    const Cache *cache;
    Token *tokens;
    int count;
    Matrix x, normed, qkv, gate_up, hidden, logits; // a row for each token
    float *attention;                               // (capacity)
    float *head_scales;                             // (2 · heads)
} Group;

typedef struct {
    int rows;
    int length;
    const int64_t *ids;    // (rows, length), padded on the right
    const int64_t *counts; // (rows) how many of each row's ids are real
    const int64_t *starts; // (rows) the position of the first
    const int64_t *slots;  // (rows)
    int every_token;       // whether logits are wanted after each id, or only after a row's last
    float *logits;         // (rows, length, pieces) or (rows, pieces)
} InferenceBatch;

enum { GROUP_TOKENS = 48 }; // enough to reuse each weight, and little memory

static Group take_group(Arena *arena, const Network *network, const Cache *cache) {
    const Shape *s = &network->shape;
    Group group = {.network = network, .cache = cache};
    group.tokens = take_bytes(arena, GROUP_TOKENS * sizeof(Token));
    group.x = take_matrix(arena, GROUP_TOKENS, s->width);
    group.normed = take_matrix(arena, GROUP_TOKENS, s->width);
    group.qkv = take_matrix(arena, GROUP_TOKENS, 3 * s->width);
    group.gate_up = take_matrix(arena, GROUP_TOKENS, 2 * s->hidden);
    group.hidden = take_matrix(arena, GROUP_TOKENS, s->hidden);
    group.logits = take_matrix(arena, GROUP_TOKENS, s->pieces);
    group.attention = take_bytes(arena, cache->capacity * sizeof(float));
    group.head_scales = take_bytes(arena, 2 * s->heads * sizeof(float));
    return group;
}

// Keys are kept in panels of (head_size, LANES positions), so one vector scores LANES of them.
static void remember(float *keys, float *values, const float *key, const float *value, int size,
                     int position) {
    int lane = position % LANES;
    float *panel = keys + (position - lane) * size;
    if (lane == 0) fill(panel, 0, LANES * size);
    for (int i = 0; i < size; i++) panel[i * LANES + lane] = key[i];
    copy(values + position * size, value, size);
}

// mixed = softmax(query · keys) · values, over n positions. Sums are split, because each addition
// to one sum must wait for the one before.
static void attend(float *mixed, float *attention, const float *query, const float *keys,
                   const float *values, int size, int n) {
    for (int t = 0; t < n; t += LANES) {
        const float *panel = keys + t * size;
        Vector sums[4] = {{0}};
        for (int i = 0; i < size; i += 4) {
#pragma GCC unroll 4
            for (int j = 0; j < 4; j++) sums[j] += query[i + j] * load(panel + (i + j) * LANES);
        }
        store(attention + t, (sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    softmax(attention, n);
    for (int i = 0; i < size; i += 2 * LANES) {
        Vector sums[4] = {{0}};
        for (int t = 0; t < n; t += 2) {
            const float *even = values + t * size + i;
            sums[0] += attention[t] * load(even);
            sums[1] += attention[t] * load(even + LANES);
            if (t + 1 == n) break;
            sums[2] += attention[t + 1] * load(even + size);
            sums[3] += attention[t + 1] * load(even + size + LANES);
        }
        store(mixed + i, sums[0] + sums[2]);
        store(mixed + i + LANES, sums[1] + sums[3]);
    }
}

static void attention(const Group *g, int layer) {
    const Shape *s = &g->network->shape;
    const Matrix *w = g->network->weights + block_start(layer);
    int size = s->head_size;
    int64_t floats_per_head = (int64_t)g->cache->capacity * size;

    for (int t = 0; t < g->count; t++) {
        rms_norm(s, row(g->normed, t), row(g->x, t), w[ATTENTION_NORM].data, s->width);
    }
    matmul(g->qkv, SET, g->normed, w[QKV], g->count, s->width, 3 * s->width);

    Matrix mixed = g->normed;
    for (int t = 0; t < g->count; t++) {
        Token token = g->tokens[t];
        float *qkv = row(g->qkv, t);
        norm_and_rotate(s, qkv, g->head_scales, qkv, w[QUERY_NORM].data, w[KEY_NORM].data,
                        token.position);
        for (int head = 0; head < s->heads; head++) {
            int64_t place = ((int64_t)token.slot * s->layers + layer) * s->heads + head;
            float *keys = g->cache->data + place * 2 * floats_per_head;
            float *values = keys + floats_per_head;
            const float *query = qkv + head * size;
            remember(keys, values, query + s->width, query + 2 * s->width, size, token.position);
            attend(row(mixed, t) + head * size, g->attention, query, keys, values, size,
                   token.position + 1);
        }
    }
    matmul(g->x, ADD, mixed, w[OUT], g->count, s->width, s->width);
}

static void mlp(const Group *g, int layer) {
    const Shape *s = &g->network->shape;
    const Matrix *w = g->network->weights + block_start(layer);
    for (int t = 0; t < g->count; t++) {
        rms_norm(s, row(g->normed, t), row(g->x, t), w[MLP_NORM].data, s->width);
    }
    matmul(g->gate_up, SET, g->normed, w[GATE_UP], g->count, s->width, 2 * s->hidden);
    for (int t = 0; t < g->count; t++) swiglu(s, row(g->hidden, t), row(g->gate_up, t));
    matmul(g->x, ADD, g->hidden, w[DOWN], g->count, s->hidden, s->width);
}

static void write_logits(const Group *g) {
    const Shape *s = &g->network->shape;
    const Matrix *w = g->network->weights;
    int wanted = 0;
    for (int t = 0; t < g->count; t++) {
        if (!g->tokens[t].logits) continue;
        rms_norm(s, row(g->normed, wanted), row(g->x, t), w[last_norm(s)].data, s->width);
        wanted++;
    }
    matmul(g->logits, SET, g->normed, w[EMBEDDING], wanted, s->width, s->pieces);

    int whole = s->pieces / LANES * LANES; // the caller's rows have no padding
    int next = 0;
    for (int t = 0; t < g->count; t++) {
        float *to = g->tokens[t].logits;
        if (!to) continue;
        const float *from = row(g->logits, next++);
        copy(to, from, whole);
        for (int i = whole; i < s->pieces; i++) to[i] = from[i];
    }
}

static void flush(Group *g) {
    const Shape *s = &g->network->shape;
    for (int t = 0; t < g->count; t++) {
        copy(row(g->x, t), g->network->embedding + (int64_t)g->tokens[t].id * s->width, s->width);
    }
    for (int layer = 0; layer < s->layers; layer++) {
        attention(g, layer);
        mlp(g, layer);
    }
    write_logits(g);
    g->count = 0;
}

// A text's tokens must be added in order. Their logits are ready after `flush`.
static void add_token(Group *g, Token token) {
    if (g->count == GROUP_TOKENS) flush(g);
    g->tokens[g->count++] = token;
}

static void add_row(Group *g, const InferenceBatch *b, int64_t r, float *logits) {
    for (int64_t t = 0; t < b->counts[r]; t++) {
        Token token = {b->ids[r * b->length + t], b->starts[r] + t, b->slots[r], NULL};
        if (b->every_token) {
            token.logits = logits + t * g->network->shape.pieces;
        } else if (t == b->counts[r] - 1) {
            token.logits = logits;
        }
        add_token(g, token);
    }
}

// ----------------------------------------------------------------------------
// A batch of rows, shared between threads

typedef struct {
    const InferenceBatch *batch;
    Group *groups;
    int threads;
} Job;

static void infer_share(void *untyped, int thread) {
    const Job *job = untyped;
    const InferenceBatch *b = job->batch;
    Group group = job->groups[thread];
    int64_t logits_per_row =
        group.network->shape.pieces * (int64_t)(b->every_token ? b->length : 1);
    for (int64_t r = thread; r < b->rows; r += job->threads) {
        add_row(&group, b, r, b->logits + r * logits_per_row);
    }
    flush(&group);
}

// DONE if the batch can be read, and `more` tokens after each row; otherwise what is wrong.
static int check_batch(const Shape *s, const Cache *cache, const InferenceBatch *b, int more) {
    int room = min(cache->capacity, s->context) - more;
    for (int64_t r = 0; r < b->rows; r++) {
        if (b->slots[r] < 0 || b->slots[r] >= cache->slots) return BAD_SLOT;
        if (b->counts[r] < 1 || b->counts[r] > b->length) return BAD_POSITION;
        if (b->starts[r] < 0 || b->starts[r] > room - b->counts[r]) return BAD_POSITION;
        for (int t = 0; t < b->counts[r]; t++) {
            int64_t id = b->ids[r * b->length + t];
            if (id < 0 || id >= s->pieces) return BAD_ID;
        }
    }
    return DONE;
}

EXPORT int64_t infer(Arena *arena, int threads, const Network *network, const Cache *cache,
                     const InferenceBatch *batch) {
    int fault = check_batch(&network->shape, cache, batch, 0);
    if (fault) return fault;

    Job job = {batch, take_bytes(arena, threads * sizeof(Group)), threads};
    if (overflowed(arena)) return arena->used;
    for (int thread = 0; thread < threads; thread++) {
        job.groups[thread] = take_group(arena, network, cache);
    }
    if (overflowed(arena)) return arena->used;

    parallel_for(infer_share, &job, threads);
    return DONE;
}

// ----------------------------------------------------------------------------
// Several turns of decoding/generate.py's loop in one call: score, cut, draw, append

// A few rows go through all their steps before the next few start, so that their keys and values
// stay in the processor's cache.
enum { ROWS_TOGETHER = 8 };

typedef struct {
    int steps;
    const SamplingParams *params;
    const Draws *draws;  // (rows, steps) of them; a row's later ones are not written once it ends
    const bool *endings; // (pieces) whether each id ends a text
} Generation;

typedef struct {
    const InferenceBatch *batch; // its logits are (rows, steps, pieces)
    const Generation *generation;
    Group *groups;
    Sampler *samplers;
    int threads;
} GenerationJob;

static void generate_rows(const GenerationJob *job, Group *group, const Sampler *sampler, int first,
                          int end) {
    const InferenceBatch *b = job->batch;
    const Generation *g = job->generation;
    int64_t pieces = sampler->pieces;
    bool ended[ROWS_TOGETHER] = {false};

    for (int r = first; r < end; r++) add_row(group, b, r, b->logits + r * pieces * g->steps);
    for (int step = 0; step < g->steps; step++) {
        flush(group);
        for (int r = first; r < end; r++) {
            if (ended[r - first]) continue;
            int64_t index = (int64_t)r * g->steps + step;
            float *logits = b->logits + index * pieces;
            for (int id = 0; id < pieces; id++) sampler->logits[id] = logits[id];
            sample_row(sampler, g->params, g->draws, index);

            int64_t id = g->draws->ids[index];
            ended[r - first] = id == NO_TOKEN || g->endings[id] || step == g->steps - 1;
            if (ended[r - first]) continue;
            int position = b->starts[r] + b->counts[r] + step;
            add_token(group, (Token){id, position, b->slots[r], logits + pieces});
        }
    }
}

static void generate_share(void *untyped, int thread) {
    const GenerationJob *job = untyped;
    Group group = job->groups[thread];
    int64_t rows = job->batch->rows;
    int end = rows * (thread + 1) / job->threads;
    for (int first = rows * thread / job->threads; first < end; first += ROWS_TOGETHER) {
        generate_rows(job, &group, &job->samplers[thread], first, min(first + ROWS_TOGETHER, end));
    }
}

EXPORT int64_t generate(Arena *arena, int threads, const Network *network, const Cache *cache,
                        const InferenceBatch *batch, const Generation *generation) {
    if (generation->steps < 1) return BAD_POSITION;
    int fault = check_batch(&network->shape, cache, batch, generation->steps - 1);
    if (fault) return fault;

    GenerationJob job = {batch, generation, .threads = threads};
    job.groups = take_bytes(arena, threads * sizeof(Group));
    job.samplers = take_bytes(arena, threads * sizeof(Sampler));
    if (overflowed(arena)) return arena->used;
    for (int thread = 0; thread < threads; thread++) {
        job.groups[thread] = take_group(arena, network, cache);
        job.samplers[thread] = take_sampler(arena, network->shape.pieces);
    }
    if (overflowed(arena)) return arena->used;

    parallel_for(generate_share, &job, threads);
    return DONE;
}
