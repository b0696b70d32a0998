/* Strided float32 matrices, and a product for sizes that stay in one core's cache. */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FOR(i, n) for (long i = 0; i < (n); i++)
#define SIMD _Pragma("omp simd")
#define SUM_INTO_TOTAL _Pragma("omp simd reduction(+ : total)")
#define UNROLLED _Pragma("GCC unroll 6")
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum { LANES = 8, PANEL = 2 * LANES }; /* a panel of columns is one cache line */
enum { SET, ADD };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4)));
/* A product goes through its columns in strips of STRIP panels: two registers across. */
#ifdef __AVX512F__
typedef float Register __attribute__((vector_size(PANEL * sizeof(float)), aligned(4)));
enum { STRIP = 2 };
#else
typedef Vector Register;
enum { STRIP = 1 };
#endif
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

/* `height` rows of a few panels, summed in registers: six rows of a whole strip take twelve. */
static inline __attribute__((always_inline))
void tile(const int height, const int panels, Matrix c, int mode, Matrix a, Matrix b, long depth) {
    const int across = panels * PANEL * sizeof(float) / sizeof(Register);
    Register sums[6][2];
    UNROLLED FOR(i, height) UNROLLED FOR(j, across) sums[i][j] = (Register){0};
    _Pragma("GCC unroll 4") FOR(k, depth) UNROLLED FOR(i, height) UNROLLED FOR(j, across)
        sums[i][j] += *from(a, i, k).at * ((Register *)row(b, k))[j];
    UNROLLED FOR(i, height) UNROLLED FOR(j, across) {
        Register *out = (Register *)row(c, i) + j;
        *out = mode == ADD ? *out + sums[i][j] : sums[i][j];
    }
}

static inline __attribute__((always_inline))
void strip(const int panels, Matrix c, int mode, Matrix a, Matrix b, long even_rows, long depth) {
    long i = 0;
    for (; i + 6 <= even_rows && i + 8 != even_rows; i += 6)
        tile(6, panels, from(c, i, 0), mode, from(a, i, 0), b, depth);
    for (; i + 4 <= even_rows; i += 4) tile(4, panels, from(c, i, 0), mode, from(a, i, 0), b, depth);
    if (i < even_rows) tile(2, panels, from(c, i, 0), mode, from(a, i, 0), b, depth);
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
    long j = 0;
    for (; j + (STRIP - 1) * PANEL < columns; j += STRIP * PANEL)
        strip(STRIP, from(c, 0, j), mode, a, from(b, 0, j), paired, depth);
    if (STRIP > 1 && j < columns) strip(1, from(c, 0, j), mode, a, from(b, 0, j), paired, depth);
    if (paired < rows)
        row_product(row(c, paired), mode, from(a, paired, 0), b, depth, whole_panels(columns));
}
