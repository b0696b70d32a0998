/* Reads tokens into the key/value cache, and scores the piece after each row's last one. */
#include "layers.h"

enum { GROUP_TOKENS = 48 }; /* eight tiles: enough to reuse each weight, and little memory */

typedef struct {
    long rows, length;
    int64_t *ids;                     /* (rows, length), padded on the right */
    int64_t *counts, *starts, *slots; /* (rows) */
    float *cache;                     /* (slots, layers, heads, 2, capacity · head_size) */
    long capacity;                    /* whole panels */
    float *scores;                    /* (rows, pieces), written here */
} Reading;

typedef struct { long row, index; } Token;
typedef struct { Matrix x, normed, qkv, gate_up, hidden, scores, shares; } Scratch;

static Scratch lay_out(const Shape *s, const Reading *r, Arena *arena, long tokens) {
    return (Scratch){take(arena, tokens, s->width), take(arena, tokens, s->width),
                     take(arena, tokens, 3 * s->width), take(arena, tokens, 2 * s->hidden),
                     take(arena, tokens, s->hidden), take(arena, tokens, s->pieces), take(arena, 1, r->capacity)};
}

/* Keys are kept transposed, a panel of positions at a time, so that they are read in order. */
static void attend(const Shape *s, const Reading *r, float *cache, const float *qkv, long position,
                   float *shares, float *mixed) {
    long size = s->head_size, panel_start = position / PANEL * PANEL;
    float *keys = cache, *values = cache + r->capacity * size;
    if (position == panel_start) memset(keys + panel_start * size, 0, PANEL * size * sizeof(float));
    FOR(i, size) keys[panel_start * size + i * PANEL + position % PANEL] = qkv[s->width + i];
    memcpy(values + position * size, qkv + 2 * s->width, size * sizeof(float));
    for (long first = 0; first <= position; first += PANEL)
        tile(1, 1, dense(shares + first, 0), SET, dense((float *)qkv, 0), dense(keys + first * size, PANEL), size);
    softmax(shares, position + 1, 0);
    for (long j = 0; j < size; j += PANEL)
        tile(1, 1, dense(mixed + j, 0), SET, dense(shares, 0), dense(values + j, size), position + 1);
}

static void read_block(const Shape *s, const Reading *r, const Matrix *w, long layer, Scratch *v,
                       const Token *tokens, long n) {
    norm_rows(s, v->normed, v->x, w[NORM_1].at, n);
    product(v->qkv, SET, v->normed, w[QKV], n, s->width, 3 * s->width);
    FOR(t, n) {
        long position = r->starts[tokens[t].row] + tokens[t].index;
        long first_head = (r->slots[tokens[t].row] * s->layers + layer) * s->heads;
        place_heads(s, row(v->qkv, t), row(v->qkv, t), w[Q_NORM].at, w[K_NORM].at, position);
        FOR(head, s->heads)
            attend(s, r, r->cache + (first_head + head) * 2 * r->capacity * s->head_size,
                   row(v->qkv, t) + head * s->head_size, position, v->shares.at,
                   row(v->normed, t) + head * s->head_size);
    }
    product(v->x, ADD, v->normed, w[OUT], n, s->width, s->width);
    norm_rows(s, v->normed, v->x, w[NORM_2].at, n);
    product(v->gate_up, SET, v->normed, w[GATE_UP], n, s->width, 2 * s->hidden);
    gate_rows(s, v->hidden, v->gate_up, n);
    product(v->x, ADD, v->hidden, w[DOWN], n, s->hidden, s->width);
}

static void read_group(const Shape *s, const Reading *r, const Matrix *weights, Scratch *v,
                       const Token *tokens, long n) {
    FOR(t, n) {
        long id = r->ids[tokens[t].row * r->length + tokens[t].index];
        FOR(i, s->width) row(v->x, t)[i] = row(weights[EMBEDDING], i)[id];
    }
    FOR(layer, s->layers) read_block(s, r, weights + block_at(layer), layer, v, tokens, n);
    long ended = 0; /* a group's rows are consecutive, and only its last one may go on */
    FOR(t, n) if (tokens[t].index == r->counts[tokens[t].row] - 1)
        rms_norm(s, row(v->normed, ended++), row(v->x, t), weights[last_norm(s)].at, s->width);
    product(v->scores, SET, v->normed, weights[EMBEDDING], ended, s->width, s->pieces);
    copy(from(dense(r->scores, s->pieces), tokens->row, 0), v->scores, ended, s->pieces);
}

/* `weights` are transposed, (in, out), and padded to whole panels. */
void read_tokens(const Shape *s, const Reading *r, const Matrix *weights, long threads) {
    threads = MIN(threads, r->rows);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    FOR(thread, threads) {
        Arena arena = {0};
        long room = MIN(GROUP_TOKENS, r->rows * r->length), n = 0;
        lay_out(s, r, &arena, room);
        arena = (Arena){aligned_alloc(PANEL * sizeof(float), arena.used * sizeof(float))};
        Scratch scratch = lay_out(s, r, &arena, room);
        Token tokens[GROUP_TOKENS];
        for (long i = r->rows * thread / threads; i < r->rows * (thread + 1) / threads; i++)
            FOR(index, r->counts[i]) {
                tokens[n++] = (Token){i, index};
                if (n == room) read_group(s, r, weights, &scratch, tokens, n), n = 0;
            }
        if (n) read_group(s, r, weights, &scratch, tokens, n);
        free(arena.block);
    }
}
