#include "matrix.h"

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

// ----------------------------------------------------------------------------
// Memory

void *take_bytes(Arena *arena, int64_t bytes) {
    int64_t start = arena->used;
    int64_t lines = (bytes + CACHE_LINE - 1) / CACHE_LINE + 1; // one is a gap before the next part
    arena->used += lines * CACHE_LINE;
    if (overflowed(arena)) return NULL;
#ifdef __SANITIZE_ADDRESS__ // lets the sanitizer see a part that runs over into the gap
    ASAN_POISON_MEMORY_REGION(arena->memory + start, lines * CACHE_LINE);
    ASAN_UNPOISON_MEMORY_REGION(arena->memory + start, bytes);
#endif
    return arena->memory + start;
}

Matrix take_matrix(Arena *arena, int rows, int columns) {
    int64_t stride = round_up(columns, PADDING);
    // With a stride near a power of two, a column would crowd into a few sets of the cache.
    if (stride % 128 == 0) stride += CACHE_LINE / sizeof(float);
    return matrix(take_bytes(arena, rows * stride * sizeof(float)), stride);
}

// ----------------------------------------------------------------------------
// Products

// A tile of the result is summed in registers, and is as large as leaves a few of them free.
#if LANES == 16
enum { TILE_ROWS = 8, TILE_VECTORS = 2 };
#elif LANES == 8
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };
#elif defined(__aarch64__)
enum { TILE_ROWS = 4, TILE_VECTORS = 4 };
#else
enum { TILE_ROWS = 2, TILE_VECTORS = 4 };
#endif
enum { WIDE_VECTORS = PADDING / LANES };
enum { CACHED_FLOATS = 40 * 1024 }; // the part of b that is used at once stays in the L2 cache

typedef enum { FLOAT32, BFLOAT16_PAIRS } Cells;

INLINE Vector multiply_add(Cells cells, Vector sum, Vector a, Vector b) {
#ifdef __AVX512BF16__
    if (cells == BFLOAT16_PAIRS) return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
    (void)cells;
    return sum + a * b;
}

// Computes one tile of c = a · b, which is `height` rows by `vectors` vectors of columns. Once it
// is inlined, its short loops unroll and `sums` stays in registers.
INLINE void tile(Cells cells, int height, int vectors, Matrix c, Mode mode, Matrix a, Matrix b,
                 int depth) {
    Vector sums[TILE_ROWS][WIDE_VECTORS];
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) {
#pragma GCC unroll 8
        for (int j = 0; j < vectors; j++) sums[i][j] = (Vector){0};
    }
    for (int k = 0; k < depth; k++) {
#pragma GCC unroll 8
        for (int i = 0; i < height; i++) {
            Vector factor = broadcast(*slice(a, i, k).data);
#pragma GCC unroll 8
            for (int j = 0; j < vectors; j++) {
                Vector strip = load(slice(b, k, j * LANES).data);
                sums[i][j] = multiply_add(cells, sums[i][j], factor, strip);
            }
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) {
#pragma GCC unroll 8
        for (int j = 0; j < vectors; j++) {
            float *out = row(c, i) + j * LANES;
            if (mode == ADD) sums[i][j] += load(out);
            store(out, sums[i][j]);
        }
    }
}

// Computes c = a · b in tiles of `height` rows, from row `top` for as long as a whole tile fits.
// Returns the first row that is left.
INLINE int tiles(Cells cells, int height, int top, Matrix c, Mode mode, Matrix a, Matrix b,
                 int rows, int depth, int columns) {
    // A tile with few rows is made wider, so that independent sums hide the latency of an addition.
    int vectors = height * WIDE_VECTORS <= TILE_ROWS * TILE_VECTORS ? WIDE_VECTORS : TILE_VECTORS;
    for (; top + height <= rows; top += height) {
        for (int j = 0; j < columns; j += vectors * LANES) {
            Matrix c_part = slice(c, top, j);
            tile(cells, height, vectors, c_part, mode, slice(a, top, 0), slice(b, 0, j), depth);
        }
    }
    return top;
}

INLINE void blocks(Cells cells, Matrix c, Mode mode, Matrix a, Matrix b, int rows, int depth,
                   int columns) {
    int block = round_up(CACHED_FLOATS / depth + 1, PADDING);
    for (int j = 0; j < columns; j += block) {
        Matrix c_part = matrix(c.data + j, c.row_stride);
        Matrix b_part = slice(b, 0, j);
        int n = min(block, columns - j);
        int top = tiles(cells, TILE_ROWS, 0, c_part, mode, a, b_part, rows, depth, n);
        if (TILE_ROWS > 4) top = tiles(cells, 4, top, c_part, mode, a, b_part, rows, depth, n);
        if (TILE_ROWS > 2) top = tiles(cells, 2, top, c_part, mode, a, b_part, rows, depth, n);
        tiles(cells, 1, top, c_part, mode, a, b_part, rows, depth, n);
    }
}

// Returns the same matrix with a constant column stride of 1, which the compiler can optimise for.
INLINE Matrix by_rows(Matrix m) { return matrix(m.data, m.row_stride); }

void matmul(Matrix c, Mode mode, Matrix a, Matrix b, int rows, int depth, int columns) {
    // Spelling out which stride is 1 lets the compiler make a loop for each case.
    if (a.column_stride != 1) {
        Matrix across = {a.data, 1, a.column_stride};
        blocks(FLOAT32, c, mode, across, by_rows(b), rows, depth, columns);
    } else if (b.column_stride != 1) {
        blocks(FLOAT32, c, mode, by_rows(a), panels(b.data, depth), rows, depth, columns);
    } else {
        blocks(FLOAT32, c, mode, by_rows(a), by_rows(b), rows, depth, columns);
    }
}

// ----------------------------------------------------------------------------
// Transposing

// Shuffle indices that interleave the first halves, or the second halves, of two vectors.
#if LANES == 16
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#endif

// Transposes a square of LANES × LANES floats, by interleaving its rows log₂ LANES times.
INLINE void transpose_square(Matrix to, Matrix from) {
    Vector rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) rows[i] = load(row(from, i));
#pragma GCC unroll 4
    for (int done = 1; done < LANES; done *= 2) {
        Vector mixed[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = __builtin_shufflevector(rows[i], rows[LANES / 2 + i], FIRST_HALVES);
            mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[LANES / 2 + i], SECOND_HALVES);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) store(row(to, i), rows[i]);
}

// Copies the transpose of `from` into `to`. `columns` must be a multiple of LANES.
void transpose(Matrix to, Matrix from, int rows, int columns) {
    int i = 0;
    for (; i + LANES <= rows; i += LANES) {
        for (int j = 0; j < columns; j += LANES)
            transpose_square(slice(to, j, i), slice(from, i, j));
    }
    for (; i < rows; i++) {
        for (int j = 0; j < columns; j++) row(to, j)[i] = row(from, i)[j];
    }
}

// ----------------------------------------------------------------------------
// bfloat16

#ifdef __AVX512BF16__

// Converts floats to bfloat16, and packs each two neighbouring columns into one 32-bit cell. An odd
// last column is paired with the padding after it, which must be zero.
void pair_columns(Matrix to, Matrix from, int rows, int columns) {
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j += 2 * LANES) {
            const float *x = row(from, i) + j;
            store(row(to, i) + j / 2, (Vector)_mm512_cvtne2ps_pbh(load(x + LANES), load(x)));
        }
    }
}

// Converts floats to bfloat16, and packs each two neighbouring rows into one row of 32-bit cells.
// An odd last row is paired with zeros.
void pair_rows(Matrix to, Matrix from, int rows, int columns) {
    static const uint16_t alternately[2 * LANES] = {FIRST_HALVES, SECOND_HALVES};
    __m512i order = _mm512_loadu_si512(alternately);
    for (int i = 0; i < rows; i += 2) {
        for (int j = 0; j < columns; j += LANES) {
            Vector lower = {0};
            if (i + 1 < rows) lower = load(row(from, i + 1) + j);
            __m512i both = (__m512i)_mm512_cvtne2ps_pbh(lower, load(row(from, i) + j));
            store(row(to, i / 2) + j, (Vector)_mm512_permutexvar_epi16(order, both));
        }
    }
}

// Does what matmul does, for matrices of bfloat16 pairs. `depth` counts numbers, not pairs, and the
// sums are float32.
void matmul_bfloat16(Matrix c, Mode mode, Matrix a, Matrix b, int rows, int depth, int columns) {
    int pairs = divide_up(depth, 2);
    if (a.column_stride != 1) {
        Matrix across = {a.data, 1, a.column_stride};
        blocks(BFLOAT16_PAIRS, c, mode, across, by_rows(b), rows, pairs, columns);
    } else {
        blocks(BFLOAT16_PAIRS, c, mode, by_rows(a), by_rows(b), rows, pairs, columns);
    }
}

#endif
