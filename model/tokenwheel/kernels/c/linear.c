// Linear layers for generation. With few tokens, memory bandwidth limits the speed, so each thread
// reads its part of the weights once, from start to end.
#include "layers.h"
#include "threads.h"

// ----------------------------------------------------------------------------
// Weights that we have packed

// A tile of the result is summed in registers, whose number limits the width of a tall tile.
#if LANES == 16 || defined(__aarch64__)
enum { TALL_TILE_VECTORS = 4 };
#else
enum { TALL_TILE_VECTORS = 2 };
#endif
enum { TILE_ROWS = 6, TILE_VECTORS = 8 }; // at most
enum { AHEAD = 512 }; // the prefetch distance, in floats

typedef struct {
    Matrix y, x;
    Mode mode;
    Layer layer;
    int rows;
    int parts;
} Product;

// Converts the first or second bfloat16 in each cell to float32. A bfloat16 has the same bits as
// the upper half of a float32.
INLINE Vector widen(Vector cells, int half) {
    return (Vector)(half ? (Bits)cells & 0xffff0000 : (Bits)cells << 16);
}

// Computes one tile of the result: `height` rows from row `top`, and `vectors` vectors of columns
// from column `left`. Once it is inlined, its short loops unroll and `sums` stays in registers.
INLINE void tile(const Product *p, bool bfloat16, int top, int height, int left, int vectors) {
    int per_cell = bfloat16 ? 2 : 1;
    int64_t cells = p->layer.inputs / per_cell;
    const float *panels = p->layer.weight + left / PANEL * cells * PANEL + left % PANEL;
    bool prefetch = bfloat16 || height > 2; // otherwise prefetching delays the loads
    Matrix x = slice(p->x, top, 0);
    Vector sums[TILE_ROWS][TILE_VECTORS] = {{{0}}};
    for (int64_t k = 0; k < cells; k++) {
#pragma GCC unroll 2
        for (int half = 0; half < per_cell; half++) {
            Vector weights[TILE_VECTORS];
#pragma GCC unroll 8
            for (int j = 0; j < vectors; j++) {
                const float *at =
                    panels + (j * LANES / PANEL * cells + k) * PANEL + j * LANES % PANEL;
                if (prefetch && half == 0 && j * LANES % PANEL == 0) __builtin_prefetch(at + AHEAD);
                weights[j] = bfloat16 ? widen(load(at), half) : load(at);
            }
#pragma GCC unroll 6
            for (int i = 0; i < height; i++) {
                float factor = row(x, i)[k * per_cell + half];
#pragma GCC unroll 8
                for (int j = 0; j < vectors; j++) sums[i][j] += factor * weights[j];
            }
            // If the compiler mixed the two halves, it would run out of registers.
            __asm__ volatile("" ::: "memory");
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < height; i++) {
#pragma GCC unroll 8
        for (int j = 0; j < vectors; j++) {
            int column = left + j * LANES;
            float *y = row(p->y, top + i) + column;
            if (p->layer.bias) sums[i][j] += load(p->layer.bias + column);
            if (p->mode == ADD) sums[i][j] += load(y);
            store(y, sums[i][j]);
        }
    }
}

// Computes one block of columns in tiles of `height` rows, from row `top` for as long as a whole
// tile fits. Returns the first row that is left.
INLINE int tiles(const Product *p, bool bfloat16, int block, int top, int height) {
    int vectors = min(BLOCK / LANES, height > 2 ? TALL_TILE_VECTORS : TILE_VECTORS / height);
    for (; top + height <= p->rows; top += height) {
        for (int left = block * BLOCK; left < (block + 1) * BLOCK; left += vectors * LANES) {
            tile(p, bfloat16, top, height, left, vectors);
        }
    }
    return top;
}

INLINE void all_rows(const Product *p, bool bfloat16, int block) {
    int top = tiles(p, bfloat16, block, 0, TILE_ROWS);
    top = tiles(p, bfloat16, block, top, 4);
    top = tiles(p, bfloat16, block, top, 2);
    tiles(p, bfloat16, block, top, 1);
}

static void some_blocks(void *job, int part) {
    const Product p = *(const Product *)job;
    int blocks = divide_up(p.layer.outputs, BLOCK);
    for (int block = blocks * part / p.parts; block < blocks * (part + 1) / p.parts; block++) {
        if (p.layer.bfloat16) {
            all_rows(&p, true, block);
        } else {
            all_rows(&p, false, block);
        }
    }
}

void apply_layer(Matrix y, Mode mode, Matrix x, int rows, const Layer *layer, int threads) {
    Product product = {y, x, mode, *layer, rows, min(threads, divide_up(layer->outputs, BLOCK))};
    parallel_for(some_blocks, &product, product.parts);
}

void read_row(float *to, const Layer *layer, int output) {
    int64_t cells = layer->bfloat16 ? layer->inputs / 2 : layer->inputs;
    int lane = output % PANEL;
    const float *column = layer->weight + (output - lane) * cells + lane;
    for (int i = 0; i < layer->inputs; i++) {
        to[i] =
            layer->bfloat16 ? widen((Vector){column[i / 2 * PANEL]}, i % 2)[0] : column[i * PANEL];
    }
}

// ----------------------------------------------------------------------------
// torch's own weights, for a network that runs in transformers

// The arguments of y = x · weightᵀ. The weights may be unaligned, as in a memory-mapped file, so
// they are read only through `load`.
typedef struct {
    int tokens;
    int inputs; // a multiple of PADDING
    int outputs;
    const float *x;      // (tokens, inputs)
    const float *weight; // (outputs, inputs)
    float *y;            // (tokens, outputs)
} Linear;

enum { PARTS = 16, MOST_OUTPUTS = 4, MOST_TOKENS = 2 };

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
#pragma GCC unroll 2
        for (int t = 0; t < tokens; t++) {
            l->y[(first_token + t) * l->outputs + first_output + i] = sum_of_lanes(sums[i][t]);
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
    const Linear l = *(const Linear *)job;
    int size = round_up(divide_up(l.outputs, PARTS), MOST_OUTPUTS);
    int end = min((part + 1) * size, l.outputs);
    int i = part * size;
    for (; i + MOST_OUTPUTS <= end; i += MOST_OUTPUTS) outputs_for_all_tokens(&l, i, MOST_OUTPUTS);
    for (; i < end; i++) outputs_for_all_tokens(&l, i, 1);
}

EXPORT int64_t linear(Arena *arena, int threads, Linear *l) {
    (void)arena;
    (void)threads; // the helpers take parts as they become free
    parallel_for(some_outputs, l, PARTS);
    return DONE;
}
