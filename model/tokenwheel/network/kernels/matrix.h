/* Strided float32 matrices, and a product for sizes that stay in one core's cache. */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FOR(i, n) for (long i = 0; i < (n); i++)
#define SIMD _Pragma("omp simd")
#define SUM_INTO_TOTAL _Pragma("omp simd reduction(+ : total)")
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum { LANES = 8, PANEL = 2 * LANES }; /* a panel of columns is one cache line */
enum { SET, ADD };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4)));
typedef struct { float *at; long down, across; } Matrix;

static inline float *row(Matrix m, long i) { return m.at + i * m.down; }
static inline Matrix dense(float *at, long columns) { return (Matrix){at, columns, 1}; }
static inline Matrix flipped(Matrix m) { return (Matrix){m.at, m.across, m.down}; }
static inline Matrix from(Matrix m, long i, long j) {
    return (Matrix){m.at + i * m.down + j * m.across, m.down, m.across};
}
static inline long whole_panels(long n) { return (n + PANEL - 1) / PANEL * PANEL; }

/* Hands out parts of one block of memory. With no block it only adds up the sizes. */
typedef struct { float *block; long used; } Arena;

static Matrix take(Arena *arena, long rows, long columns) {
    /* An odd number of cache lines a row keeps a column from crowding into a few cache sets. */
    long down = whole_panels(columns) | PANEL;
    Matrix m = dense(arena->block ? arena->block + arena->used : NULL, down);
    arena->used += rows * down;
    return m;
}

static void copy(Matrix to, Matrix source, long rows, long columns) {
    FOR(i, rows) memcpy(row(to, i), row(source, i), columns * sizeof(float));
}

static void transpose(Matrix to, Matrix source, long rows, long columns) {
    for (long top = 0; top < rows; top += PANEL) FOR(j, columns)
        for (long i = top; i < MIN(top + PANEL, rows); i++) row(to, j)[i] = row(source, i)[j];
}

/* `height` rows of one panel; six rows fill twelve of the sixteen vector registers. */
static inline __attribute__((always_inline))
void tile(const int height, Matrix c, int mode, Matrix a, Matrix b, long depth) {
    Vector left[6] = {0}, right[6] = {0};
    _Pragma("GCC unroll 4") FOR(k, depth) {
        Vector b_left = *(Vector *)row(b, k), b_right = *(Vector *)(row(b, k) + LANES);
        _Pragma("GCC unroll 6") FOR(i, height) {
            float factor = *from(a, i, k).at;
            left[i] += factor * b_left;
            right[i] += factor * b_right;
        }
    }
    _Pragma("GCC unroll 6") FOR(i, height) {
        Vector *out = (Vector *)row(c, i);
        out[0] = mode == ADD ? out[0] + left[i] : left[i];
        out[1] = mode == ADD ? out[1] + right[i] : right[i];
    }
}

/* One row is bound by memory, not arithmetic, so it reads b in the order that b is stored.
   It adds in the same order as `tile`: a row's result is the same bits in any batch. */
static void row_product(float *c, int mode, Matrix a, Matrix b, long depth, long columns) {
    float sums[columns];
    memset(sums, 0, sizeof sums);
    long k = 0;
    for (; k + 4 <= depth; k += 4) {
        float f[4];
        FOR(i, 4) f[i] = *from(a, 0, k + i).at;
        SIMD FOR(j, columns) sums[j] = sums[j] + f[0] * row(b, k)[j] + f[1] * row(b, k + 1)[j]
                                     + f[2] * row(b, k + 2)[j] + f[3] * row(b, k + 3)[j];
    }
    for (; k < depth; k++) SIMD FOR(j, columns) sums[j] += *from(a, 0, k).at * row(b, k)[j];
    SIMD FOR(j, columns) c[j] = mode == ADD ? c[j] + sums[j] : sums[j];
}

/* c (rows, columns) = or += a (rows, depth) · b (depth, columns). Only a may be flipped.
   Columns are rounded up to whole panels, which `take` leaves room for. */
static __attribute__((noinline))
void product(Matrix c, int mode, Matrix a, Matrix b, long rows, long depth, long columns) {
    long paired = rows & ~1L;
    for (long j = 0; j < columns; j += PANEL) {
        Matrix panel = from(b, 0, j);
        long i = 0;
        for (; i + 6 <= paired && i + 8 != paired; i += 6)
            tile(6, from(c, i, j), mode, from(a, i, 0), panel, depth);
        for (; i + 4 <= paired; i += 4) tile(4, from(c, i, j), mode, from(a, i, 0), panel, depth);
        if (i < paired) tile(2, from(c, i, j), mode, from(a, i, 0), panel, depth);
    }
    if (paired < rows)
        row_product(row(c, paired), mode, from(a, paired, 0), b, depth, whole_panels(columns));
}
