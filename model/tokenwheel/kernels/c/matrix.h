// Matrices of floats, their products, and the allocator for their memory.
#pragma once

#include "vector.h"

// Products and transposes write whole strips of columns, so every row has room for a multiple of
// PADDING floats. What lies past a matrix's last column is never used.
enum { PADDING = 32, CACHE_LINE = 64 };

typedef struct {
    float *data;
    int64_t row_stride;
    int64_t column_stride; // 1, unless this is a transposed view or in panels
} Matrix;

INLINE Matrix matrix(float *data, int64_t row_stride) { return (Matrix){data, row_stride, 1}; }
INLINE float *row(Matrix m, int i) { return m.data + i * m.row_stride; }
INLINE Matrix transposed(Matrix m) { return (Matrix){m.data, m.column_stride, m.row_stride}; }

// Returns a view of a matrix that is stored as a series of panels, each LANES columns wide. Such a
// matrix can grow by columns and still be read in order. It can be sliced only at a panel's start.
INLINE Matrix panels(float *data, int rows) { return (Matrix){data, LANES, rows}; }

// Returns a view from row i and column j on, like NumPy's m[i:, j:].
INLINE Matrix slice(Matrix m, int i, int j) {
    return (Matrix){row(m, i) + j * m.column_stride, m.row_stride, m.column_stride};
}

// The kernels allocate nothing. The caller lends a workspace, and an Arena hands out its parts.
// A kernel whose workspace is too small does no work, and returns the bytes that it needs.
typedef struct {
    char *memory;
    int64_t size;
    int64_t used;
} Arena;

enum { DONE = 0, BAD_ID = -1, BAD_POSITION = -2, BAD_SLOT = -3 }; // other return values

INLINE bool overflowed(const Arena *arena) { return arena->used > arena->size; }
void *take_bytes(Arena *arena, int64_t bytes);
Matrix take_matrix(Arena *arena, int rows, int columns);

typedef enum { SET, ADD } Mode;

// Multiplies a (rows, depth) by b (depth, columns), and stores the result in c or adds it to c.
// Either a may be a transposed view, or b may be in panels. A row of c is the same bit for bit,
// whatever the other rows of a.
void matmul(Matrix c, Mode mode, Matrix a, Matrix b, int rows, int depth, int columns);

// Copies `from` (rows, columns) into `to` (columns, rows).
void transpose(Matrix to, Matrix from, int rows, int columns);

// Some processors multiply bfloat16 twice as fast as float32. Their instruction wants two
// neighbours along the depth in each 32-bit cell, so a is made by pair_columns and b by pair_rows.
#ifdef __AVX512BF16__
void pair_columns(Matrix to, Matrix from, int rows, int columns);
void pair_rows(Matrix to, Matrix from, int rows, int columns);
void matmul_bfloat16(Matrix c, Mode mode, Matrix a, Matrix b, int rows, int depth, int columns);
#endif
