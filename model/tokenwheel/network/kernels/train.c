/* The loss and its gradients. Each thread takes whole windows through the network and back,
   a few at a time, so that their activations stay in its cache. */
#include "layers.h"

enum { GROUP_TOKENS = 192, QUERY_BLOCK = 16, MAX_LAYERS = 64 };
enum { MAX_WEIGHTS = 2 + MAX_LAYERS * PER_BLOCK };

typedef struct {
    long windows, length;
    int64_t *ids, *targets; /* (windows, length) */
    float *losses;          /* (windows, length), written here */
    float *mask_pool;       /* NULL without dropout */
    int64_t *mask_starts;   /* (windows, 1 + 2 · layers) */
} Batch;

typedef struct { long rows, columns; Matrix plain, transposed; } Weight;

/* What the backward pass needs of one block. */
typedef struct { Matrix x, normed_1, qkv, qk, shares, mixed, middle, normed_2, gate_up, hidden; } Saved;

typedef struct {
    const Shape *s;
    const Batch *batch;
    const Weight *weights;
    long first_window, tokens;
    Saved saved[MAX_LAYERS + 1];
    Matrix scores, across, d_x, d_branch, d_wide, d_qkv, d_shares, gradients[MAX_WEIGHTS];
} Worker;

static long group_windows(long length) { return (GROUP_TOKENS + length - 1) / length; }

static void lay_out_weights(const Shape *s, Arena *arena, Weight *weights) {
    long w = s->width;
    long sizes[PER_BLOCK][2] = {{1, w}, {3 * w, w}, {1, s->head_size}, {1, s->head_size},
                                {w, w}, {1, w}, {2 * s->hidden, w}, {w, s->hidden}};
    FOR(i, last_norm(s) + 1) {
        long *size = i == EMBEDDING ? (long[]){s->pieces, w} : sizes[(i - FIRST_BLOCK) % PER_BLOCK];
        weights[i] = (Weight){size[0], size[1], take(arena, size[0], size[1]), take(arena, size[1], size[0])};
    }
}

static void lay_out_worker(Worker *me, Arena *arena, long length) {
    const Shape *s = me->s;
    long tokens = group_windows(length) * length, w = s->width;
    FOR(layer, s->layers + 1) {
        Saved *saved = &me->saved[layer];
        saved->x = take(arena, tokens, w);
        saved->normed_1 = take(arena, tokens, w);
        if (layer == s->layers) break;
        saved->qkv = take(arena, tokens, 3 * w);
        saved->qk = take(arena, tokens, 2 * w);
        saved->shares = take(arena, tokens * s->heads, length);
        saved->mixed = take(arena, tokens, w);
        saved->middle = take(arena, tokens, w);
        saved->normed_2 = take(arena, tokens, w);
        saved->gate_up = take(arena, tokens, 2 * s->hidden);
        saved->hidden = take(arena, tokens, s->hidden);
    }
    me->scores = take(arena, tokens, s->pieces);
    me->across = take(arena, s->head_size, length);
    me->d_x = take(arena, tokens, w);
    me->d_branch = take(arena, tokens, w);
    me->d_wide = take(arena, tokens, s->hidden > w ? s->hidden : w);
    me->d_qkv = take(arena, tokens, 3 * w);
    me->d_shares = take(arena, length, length);
    FOR(i, last_norm(s) + 1) me->gradients[i] = take(arena, me->weights[i].rows, me->weights[i].columns);
}

static float *gain(const Worker *me, long weight) { return me->weights[weight].plain.at; }

static void linear(const Worker *me, Matrix y, Matrix x, long weight) {
    const Weight *w = &me->weights[weight];
    product(y, SET, x, w->transposed, me->tokens, w->columns, w->rows);
}

static void linear_back(const Worker *me, Matrix d_x, Matrix d_y, Matrix x, long weight) {
    const Weight *w = &me->weights[weight];
    product(me->gradients[weight], ADD, flipped(d_y), x, w->rows, me->tokens, w->columns);
    product(d_x, SET, d_y, w->plain, me->tokens, w->rows, w->columns);
}

/* Replaces d, the gradient of a norm's output, with that of its input. */
static inline void norm_back(const Worker *me, float *d, const float *x, long weight, long n) {
    float scale = inverse_rms(me->s, x, n), *g = gain(me, weight), *d_gain = me->gradients[weight].at;
    SIMD FOR(i, n) {
        d_gain[i] += d[i] * x[i] * scale;
        d[i] *= g[i] * scale;
    }
    float along = dot(d, x, n) * scale * scale / n;
    SIMD FOR(i, n) d[i] -= x[i] * along;
}

static void add_rows(const Worker *me, Matrix to, Matrix x) {
    FOR(t, me->tokens) SIMD FOR(i, me->s->width) row(to, t)[i] += row(x, t)[i];
}

static void add_norm_back(const Worker *me, Matrix d, Matrix x, long weight) {
    FOR(t, me->tokens) norm_back(me, row(d, t), row(x, t), weight, me->s->width);
    add_rows(me, me->d_x, d);
}

/* The same going forward and back. Site 0 is the embedding; each block has two more. */
static void dropout(const Worker *me, Matrix x, long site) {
    const Batch *b = me->batch;
    if (!b->mask_pool) return;
    long width = me->s->width, sites = 1 + 2 * me->s->layers;
    FOR(window, me->tokens / b->length) {
        float *mask = b->mask_pool + b->mask_starts[(me->first_window + window) * sites + site];
        FOR(t, b->length) SIMD FOR(i, width) row(x, window * b->length + t)[i] *= mask[t * width + i];
    }
}

typedef struct { Matrix q, k, v, shares, mixed; } Head;

static Head head_of(const Worker *me, const Saved *saved, long top, long head) {
    long at = head * me->s->head_size, w = me->s->width;
    return (Head){from(saved->qk, top, at), from(saved->qk, top, w + at), from(saved->qkv, top, 2 * w + at),
                  from(saved->shares, head * me->tokens + top, 0), from(saved->mixed, top, at)};
}

/* Queries go in blocks, each against the keys up to its end: half the square is never computed. */
static void attend(const Worker *me, Head h) {
    long length = me->batch->length, size = me->s->head_size;
    transpose(me->across, h.k, length, size);
    for (long i = 0; i < length; i += QUERY_BLOCK) {
        long end = MIN(i + QUERY_BLOCK, length);
        product(from(h.shares, i, 0), SET, from(h.q, i, 0), me->across, end - i, size, end);
        for (long t = i; t < end; t++) softmax(row(h.shares, t), t + 1, whole_panels(end));
        product(from(h.mixed, i, 0), SET, from(h.shares, i, 0), h.v, end - i, end, size);
    }
}

static void attend_back(const Worker *me, Head h, Matrix d_mixed, Matrix d_q) {
    long length = me->batch->length, size = me->s->head_size, w = me->s->width;
    Matrix d = me->d_shares;
    transpose(me->across, h.v, length, size);
    for (long i = 0; i < length; i += QUERY_BLOCK) {
        long end = MIN(i + QUERY_BLOCK, length);
        product(from(d, i, 0), SET, from(d_mixed, i, 0), me->across, end - i, size, end);
        for (long t = i; t < end; t++) {
            float mean = dot(row(d_mixed, t), row(h.mixed, t), size);
            SIMD FOR(j, end) row(d, t)[j] = row(h.shares, t)[j] * (row(d, t)[j] - mean);
        }
        product(from(d_q, i, 0), SET, from(d, i, 0), h.k, end - i, end, size);
    }
    for (long i = 0; i < length; i += QUERY_BLOCK) {
        long keys = MIN(QUERY_BLOCK, length - i), later = length - i;
        product(from(d_q, i, w), SET, flipped(from(d, i, i)), from(h.q, i, 0), keys, later, size);
        product(from(d_q, i, 2 * w), SET, flipped(from(h.shares, i, i)), from(d_mixed, i, 0), keys, later, size);
    }
}

static void block_forward(const Worker *me, long layer) {
    const Shape *s = me->s;
    const Saved *v = &me->saved[layer];
    long at = block_at(layer), length = me->batch->length;
    norm_rows(s, v->normed_1, v->x, gain(me, at + NORM_1), me->tokens);
    linear(me, v->qkv, v->normed_1, at + QKV);
    FOR(t, me->tokens)
        place_heads(s, row(v->qk, t), row(v->qkv, t), gain(me, at + Q_NORM), gain(me, at + K_NORM), t % length);
    for (long top = 0; top < me->tokens; top += length) FOR(head, s->heads) attend(me, head_of(me, v, top, head));
    linear(me, v->middle, v->mixed, at + OUT);
    dropout(me, v->middle, 1 + 2 * layer);
    add_rows(me, v->middle, v->x);

    norm_rows(s, v->normed_2, v->middle, gain(me, at + NORM_2), me->tokens);
    linear(me, v->gate_up, v->normed_2, at + GATE_UP);
    gate_rows(s, v->hidden, v->gate_up, me->tokens);
    linear(me, v[1].x, v->hidden, at + DOWN);
    dropout(me, v[1].x, 2 + 2 * layer);
    add_rows(me, v[1].x, v->middle);
}

static void mlp_back(const Worker *me, long layer) {
    const Saved *v = &me->saved[layer];
    long at = block_at(layer), hidden = me->s->hidden;
    copy(me->d_branch, me->d_x, me->tokens, me->s->width);
    dropout(me, me->d_branch, 2 + 2 * layer);
    linear_back(me, me->d_wide, me->d_branch, v->hidden, at + DOWN);
    FOR(t, me->tokens) { /* gate_up becomes its own gradient */
        float *gate = row(v->gate_up, t), *up = gate + hidden, *d = row(me->d_wide, t);
        SIMD FOR(i, hidden) {
            float open = sigmoid(gate[i]), silu = gate[i] * open;
            gate[i] = d[i] * up[i] * (open + silu * (1 - open));
            up[i] = d[i] * silu;
        }
    }
    linear_back(me, me->d_branch, v->gate_up, v->normed_2, at + GATE_UP);
    add_norm_back(me, me->d_branch, v->middle, at + NORM_2);
}

static void attention_back(const Worker *me, long layer) {
    const Shape *s = me->s;
    const Saved *v = &me->saved[layer];
    long at = block_at(layer), length = me->batch->length, size = s->head_size;
    copy(me->d_branch, me->d_x, me->tokens, s->width);
    dropout(me, me->d_branch, 1 + 2 * layer);
    linear_back(me, me->d_wide, me->d_branch, v->mixed, at + OUT);
    for (long top = 0; top < me->tokens; top += length) FOR(head, s->heads)
        attend_back(me, head_of(me, v, top, head), from(me->d_wide, top, head * size), from(me->d_qkv, top, head * size));
    FOR(t, me->tokens) {
        float *d = row(me->d_qkv, t), *qkv = row(v->qkv, t);
        FOR(head, 2 * s->heads) rotate(s, d + head * size, t % length, -1, head_scale(s, head));
        FOR(head, 2 * s->heads)
            norm_back(me, d + head * size, qkv + head * size, at + (head < s->heads ? Q_NORM : K_NORM), size);
    }
    linear_back(me, me->d_branch, me->d_qkv, v->normed_1, at + QKV);
    add_norm_back(me, me->d_branch, v->x, at + NORM_1);
}

/* Leaves the gradient of the summed loss in `scores`. */
static void forward(const Worker *me) {
    const Shape *s = me->s;
    const Batch *b = me->batch;
    const Saved *last = &me->saved[s->layers];
    long first = me->first_window * b->length;
    FOR(t, me->tokens)
        copy(from(me->saved->x, t, 0), from(me->weights[EMBEDDING].plain, b->ids[first + t], 0), 1, s->width);
    dropout(me, me->saved->x, 0);
    FOR(layer, s->layers) block_forward(me, layer);
    norm_rows(s, last->normed_1, last->x, gain(me, last_norm(s)), me->tokens);
    linear(me, me->scores, last->normed_1, EMBEDDING);
    FOR(t, me->tokens) {
        float *scores = row(me->scores, t), *target = scores + b->targets[first + t], score = *target;
        b->losses[first + t] = softmax(scores, s->pieces, s->pieces) - score;
        *target -= 1;
    }
}

static void backward(const Worker *me) {
    const Shape *s = me->s;
    const Saved *last = &me->saved[s->layers];
    linear_back(me, me->d_x, me->scores, last->normed_1, EMBEDDING);
    FOR(t, me->tokens) norm_back(me, row(me->d_x, t), row(last->x, t), last_norm(s), s->width);
    for (long layer = s->layers - 1; layer >= 0; layer--) {
        mlp_back(me, layer);
        attention_back(me, layer);
    }
    dropout(me, me->d_x, 0);
    FOR(t, me->tokens) {
        float *to = row(me->gradients[EMBEDDING], me->batch->ids[me->first_window * me->batch->length + t]);
        SIMD FOR(i, s->width) to[i] += row(me->d_x, t)[i];
    }
}

long training_floats(const Shape *s, long length, long threads) {
    Arena arena = {0};
    Weight weights[MAX_WEIGHTS];
    Worker worker = {s, NULL, weights};
    lay_out_weights(s, &arena, weights);
    FOR(thread, threads) lay_out_worker(&worker, &arena, length);
    return arena.used;
}

/* Writes the batch's losses and, unless `gradients` is NULL, the gradients of their mean. */
void train_step(const Shape *s, const Batch *batch, float **values, float **gradients, float *memory, long threads) {
    Arena arena = {memory};
    Weight weights[MAX_WEIGHTS];
    Worker *workers = calloc(threads, sizeof(Worker));
    long count = last_norm(s) + 1, group = group_windows(batch->length);
    lay_out_weights(s, &arena, weights);
    FOR(thread, threads) {
        workers[thread].s = s, workers[thread].batch = batch, workers[thread].weights = weights;
        lay_out_worker(&workers[thread], &arena, batch->length);
    }
#pragma omp parallel num_threads(threads)
    {
#pragma omp for schedule(dynamic)
        FOR(i, count) {
            Weight *w = &weights[i];
            copy(w->plain, dense(values[i], w->columns), w->rows, w->columns);
            transpose(w->transposed, w->plain, w->rows, w->columns);
        }
        /* Each worker has fixed windows, so sums run in a fixed order and a seed repeats exactly. */
#pragma omp for schedule(static)
        FOR(thread, threads) {
            Worker *me = &workers[thread];
            if (gradients) FOR(i, count)
                memset(me->gradients[i].at, 0, weights[i].rows * me->gradients[i].down * sizeof(float));
            long end = batch->windows * (thread + 1) / threads;
            for (me->first_window = batch->windows * thread / threads; me->first_window < end; me->first_window += group) {
                me->tokens = MIN(group, end - me->first_window) * batch->length;
                forward(me);
                if (gradients) backward(me);
            }
        }
#pragma omp for schedule(dynamic)
        FOR(i, gradients ? count : 0) FOR(r, weights[i].rows) {
            float *to = gradients[i] + r * weights[i].columns, share = 1.f / (batch->windows * batch->length);
            memset(to, 0, weights[i].columns * sizeof(float));
            FOR(thread, threads)
                SIMD FOR(j, weights[i].columns) to[j] += row(workers[thread].gradients[i], r)[j] * share;
        }
    }
    free(workers);
}
