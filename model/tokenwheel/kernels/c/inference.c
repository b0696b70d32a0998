// The forward pass for generation, which adds tokens to the key/value cache and computes logits.
// It runs our GPT, the similar Llama and Qwen networks, and GPT-2.
#include "layers.h"
#include "sampling.h"
#include "threads.h"

typedef struct {
    Shape shape;
    const Layer *layers;    // in the order given in layers.h, and then the output layer
    const float *positions; // GPT-2's (context, width), or NULL
    int large;              // whether its weights exceed the processor's cache
} Network;

// The key/value cache. Each slot holds the keys and values of one text.
typedef struct {
    float *data; // (slots, layers, kv_heads, 2, capacity, head_size)
    int slots;
    int capacity; // a multiple of PADDING
} Cache;

typedef struct {
    int id;
    int position;
    int slot;
    float *logits; // where the next token's logits go, or NULL if they are not wanted
} Token;

// Tokens that go through the network together, so that each weight is fetched once for them all.
typedef struct {
    const Network *network;
    const Cache *cache;
    int threads; // that share the work of each layer
    Token *tokens;
    int count;
    int layer;
    Matrix x, normed, qkv, mixed, hidden, logits; // a row for each token
    Matrix scores;                                // attention logits: RUN_TOKENS rows a thread
    Sampler sampler;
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

enum { GROUP_TOKENS = 96 }; // enough to reuse each weight, and little memory
enum { RUN_TOKENS = 24 };   // the most tokens of one text whose attention is computed together

static Matrix take_rows(Arena *arena, int columns) {
    return take_matrix(arena, GROUP_TOKENS, round_up(columns, BLOCK));
}

static Group take_group(Arena *arena, const Network *network, const Cache *cache, int threads) {
    const Shape *s = &network->shape;
    Group group = {.network = network, .cache = cache, .threads = threads};
    group.tokens = take_bytes(arena, GROUP_TOKENS * sizeof(Token));
    group.x = take_rows(arena, s->width);
    group.normed = take_rows(arena, s->width);
    group.qkv = take_rows(arena, (s->heads + 2 * s->kv_heads) * s->head_size);
    group.mixed = take_rows(arena, s->heads * s->head_size);
    group.hidden = take_rows(arena, 2 * s->hidden);
    group.logits = take_rows(arena, s->pieces);
    group.scores = take_matrix(arena, threads * RUN_TOKENS, cache->capacity);
    group.sampler = take_sampler(arena, s->pieces);
    return group;
}

// ----------------------------------------------------------------------------
// The network

static const Layer *layer_of(const Group *g, int which) {
    return g->network->layers + block_start(g->layer) + which;
}

static void project(const Group *g, Matrix y, Mode mode, Matrix x, int which) {
    apply_layer(y, mode, x, g->count, layer_of(g, which), g->threads);
}

// Applies RMSNorm or, if the layer has a bias, GPT-2's LayerNorm, which first subtracts the mean.
static void norm(const Shape *s, float *y, const float *x, const Layer *layer) {
    int n = layer->outputs;
    if (!layer->bias) {
        rms_norm(s, y, x, layer->weight, n);
        return;
    }
    Vector sums = {0};
    for (int i = 0; i < n; i += LANES) sums += load(x + i);
    float mean = sum_of_lanes(sums) / n;
    for (int i = 0; i < n; i += LANES) store(y + i, load(x + i) - mean);
    rms_norm(s, y, y, layer->weight, n);
    for (int i = 0; i < n; i += LANES) store(y + i, load(y + i) + load(layer->bias + i));
}

static void norm_all(const Group *g, int which) {
    for (int t = 0; t < g->count; t++) {
        norm(&g->network->shape, row(g->normed, t), row(g->x, t), layer_of(g, which));
    }
}

// Applies the tanh form of GELU in place, as x · sigmoid(2 · √(2/π) · (x + 0.044715 x³)).
static void gelu(float *hidden, int n) {
    for (int i = 0; i < n; i += LANES) {
        Vector x = load(hidden + i);
        store(hidden + i, x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)));
    }
}

// Returns one query or key head of token t, after applying the network's QK norm and rotary
// embedding to it in place. A network may lack either.
static float *norm_and_rotate_head(const Group *g, int t, int head) {
    const Shape *s = &g->network->shape;
    float *x = row(g->qkv, t) + head * s->head_size;
    const Layer *gains = layer_of(g, head < s->heads ? QUERY_NORM : KEY_NORM);
    if (gains->weight) norm(s, x, x, gains);
    if (s->cos) rotate(s, x, g->tokens[t].position);
    return x;
}

// One head's part of the cache.
typedef struct {
    Matrix keys;   // (head_size, positions), in panels
    Matrix values; // (positions, head_size)
} HeadCache;

static HeadCache head_cache(const Group *g, int slot, int kv_head) {
    const Shape *s = &g->network->shape;
    int64_t floats = (int64_t)g->cache->capacity * s->head_size;
    int64_t place = ((int64_t)slot * s->layers + g->layer) * s->kv_heads + kv_head;
    float *keys = g->cache->data + place * 2 * floats;
    return (HeadCache){panels(keys, s->head_size), matrix(keys + floats, s->head_size)};
}

// Writes one token's keys and values into the cache.
static void write_to_cache(const Group *g, int t) {
    const Shape *s = &g->network->shape;
    Token token = g->tokens[t];
    int lane = token.position % LANES;
    for (int kv_head = 0; kv_head < s->kv_heads; kv_head++) {
        HeadCache past = head_cache(g, token.slot, kv_head);
        Matrix panel = slice(past.keys, 0, token.position - lane);
        const float *key = norm_and_rotate_head(g, t, s->heads + kv_head);
        for (int i = 0; i < s->head_size; i++) row(panel, i)[lane] = key[i];
        copy(row(past.values, token.position), key + s->kv_heads * s->head_size, s->head_size);
    }
}

// Computes mixed = softmax(queries · keys ÷ √size) · values in one head, for `count` successive
// tokens of one text. Each key and value is read once for all of them.
static void attend(const Group *g, int first, int count, int head, Matrix scores) {
    const Shape *s = &g->network->shape;
    int size = s->head_size;
    float scale = 1 / square_root(size);
    for (int t = first; t < first + count; t++) {
        float *query = norm_and_rotate_head(g, t, head);
        for (int i = 0; i < size; i += LANES) store(query + i, load(query + i) * scale);
    }
    Token token = g->tokens[first];
    HeadCache past = head_cache(g, token.slot, head / (s->heads / s->kv_heads));
    int positions = token.position + count;
    matmul(scores, SET, slice(g->qkv, first, head * size), past.keys, count, size, positions);
    for (int t = 0; t < count; t++) {
        int seen = token.position + t + 1;
        softmax(row(scores, t), seen);
        for (int later = seen; later < positions; later++) row(scores, t)[later] = 0;
    }
    matmul(slice(g->mixed, first, head * size), SET, scores, past.values, count, positions, size);
}

// Returns how many tokens from `first` on belong to the same text, up to RUN_TOKENS.
static int run_length(const Group *g, int first) {
    int most = min(RUN_TOKENS, g->count - first);
    int count = 1;
    while (count < most && g->tokens[first + count].slot == g->tokens[first].slot) count++;
    return count;
}

// Computes one thread's part of attention. Each head of each run of tokens is one unit of work,
// and the units are dealt out to the threads in turn.
static void attention_task(void *group, int thread) {
    const Group *g = group;
    Matrix scores = slice(g->scores, thread * RUN_TOKENS, 0);
    int turn = 0;
    for (int first = 0, count; first < g->count; first += count) {
        count = run_length(g, first);
        for (int head = 0; head < g->network->shape.heads; head++) {
            if (turn++ % g->threads == thread) attend(g, first, count, head, scores);
        }
    }
}

static void attention(Group *g) {
    norm_all(g, ATTENTION_NORM);
    project(g, g->qkv, SET, g->normed, QKV);
    for (int t = 0; t < g->count; t++) write_to_cache(g, t);
    parallel_for(attention_task, g, g->threads);
    project(g, g->x, ADD, g->mixed, OUT);
}

static void mlp(const Group *g) {
    const Shape *s = &g->network->shape;
    norm_all(g, MLP_NORM);
    project(g, g->hidden, SET, g->normed, GATE_UP);
    for (int t = 0; t < g->count; t++) {
        if (layer_of(g, GATE_UP)->outputs == s->hidden) { // it has no gate
            gelu(row(g->hidden, t), s->hidden);
        } else {
            swiglu(s, row(g->hidden, t), row(g->hidden, t));
        }
    }
    project(g, g->x, ADD, g->hidden, DOWN);
}

static void write_logits(const Group *g) {
    const Shape *s = &g->network->shape;
    const Layer *last = g->network->layers + last_norm(s);
    int wanted = 0;
    for (int t = 0; t < g->count; t++) {
        if (g->tokens[t].logits) norm(s, row(g->normed, wanted++), row(g->x, t), last);
    }
    apply_layer(g->logits, SET, g->normed, wanted, last + 1, g->threads);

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

static void embed(const Network *network, float *x, Token token) {
    read_row(x, network->layers + EMBEDDING, token.id);
    if (!network->positions) return;
    int width = network->shape.width;
    const float *position = network->positions + token.position * width;
    for (int i = 0; i < width; i += LANES) store(x + i, load(x + i) + load(position + i));
}

// Runs the group's tokens through the network, writes their logits, and empties the group.
static void flush(Group *g) {
    for (int t = 0; t < g->count; t++) embed(g->network, row(g->x, t), g->tokens[t]);
    for (g->layer = 0; g->layer < g->network->shape.layers; g->layer++) {
        attention(g);
        mlp(g);
    }
    write_logits(g);
    g->count = 0;
}

// Adds a token to the group. A text's tokens must come in order. Logits are ready after `flush`.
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
// Reading a batch, and running several steps of the loop in decoding/generate.py

typedef struct {
    int steps;
    const SamplingParams *params;
    const Draws *draws;         // (rows, steps) of them, all NO_TOKEN at first
    const bool *endings;        // (pieces) whether each id ends a text
    const Penalties *penalties; // or NULL
} Generation;

typedef struct {
    const InferenceBatch *batch; // with a generation, its logits are (rows, steps, pieces)
    const Generation *generation;
    Group *groups;
    int count;
} Job;

static bool has_ended(const Generation *g, int64_t index) {
    int64_t id = g->draws->ids[index];
    return id == NO_TOKEN || g->endings[id];
}

static void generate_rows(const Job *job, Group *group, int first, int end) {
    const InferenceBatch *b = job->batch;
    const Generation *g = job->generation;
    const Sampler *sampler = &group->sampler;
    int64_t pieces = sampler->pieces;

    for (int r = first; r < end; r++) add_row(group, b, r, b->logits + r * pieces * g->steps);
    for (int step = 0; step < g->steps && group->count; step++) {
        flush(group);
        for (int r = first; r < end; r++) {
            int64_t index = (int64_t)r * g->steps + step;
            if (step > 0 && has_ended(g, index - 1)) continue;
            float *logits = b->logits + index * pieces;
            set_logits(sampler, logits);
            if (g->penalties) penalise(sampler, g->penalties, r);
            sample_row(sampler, g->params, g->draws, index);
            if (has_ended(g, index) || step == g->steps - 1) continue;

            int64_t id = g->draws->ids[index];
            if (g->penalties) extend_history(g->penalties, r, id);
            int position = b->starts[r] + b->counts[r] + step;
            add_token(group, (Token){id, position, b->slots[r], logits + pieces});
        }
    }
}

static void run_task(void *untyped, int thread) {
    const Job *job = untyped;
    const InferenceBatch *b = job->batch;
    Group group = job->groups[thread];
    int first = (int64_t)b->rows * thread / job->count;
    int end = (int64_t)b->rows * (thread + 1) / job->count;
    if (job->generation) {
        generate_rows(job, &group, first, end);
        return;
    }
    int64_t per_row = group.network->shape.pieces * (int64_t)(b->every_token ? b->length : 1);
    for (int r = first; r < end; r++) add_row(&group, b, r, b->logits + r * per_row);
    flush(&group);
}

// Returns DONE if the batch is valid and each row has room for `more` tokens, else an error code.
static int check_batch(const Shape *s, const Cache *cache, const InferenceBatch *b, int more) {
    int room = min(cache->capacity, s->context) - more;
    for (int64_t r = 0; r < b->rows; r++) {
        if (b->slots[r] < 0 || b->slots[r] >= cache->slots) return BAD_SLOT;
        if (more < 0 || b->counts[r] < 1 || b->counts[r] > b->length) return BAD_POSITION;
        if (b->starts[r] < 0 || b->starts[r] > room - b->counts[r]) return BAD_POSITION;
        for (int t = 0; t < b->counts[r]; t++) {
            int64_t id = b->ids[r * b->length + t];
            if (id < 0 || id >= s->pieces) return BAD_ID;
        }
    }
    return DONE;
}

// Reads the batch into the cache. Unless `generation` is NULL, it then samples tokens for each row.
EXPORT int64_t infer(Arena *arena, int threads, const Network *network, const Cache *cache,
                     const InferenceBatch *batch, const Generation *generation) {
    int fault = check_batch(&network->shape, cache, batch, generation ? generation->steps - 1 : 0);
    if (fault) return fault;

    // Threads with rows of their own never wait for each other, but each reads all the weights. So
    // for a large network or a single row, the threads split each layer between them instead.
    bool own_rows = !network->large && batch->rows > 1;
    Job job = {batch, generation, .count = own_rows ? min(threads, batch->rows) : 1};
    job.groups = take_bytes(arena, job.count * sizeof(Group));
    if (overflowed(arena)) return arena->used;
    for (int i = 0; i < job.count; i++) {
        job.groups[i] = take_group(arena, network, cache, own_rows ? 1 : threads);
    }
    if (overflowed(arena)) return arena->used;

    hold_helpers();
    parallel_for(run_task, &job, job.count);
    release_helpers();
    return DONE;
}
