// One step of the Muon optimizer, as in training/gpt/muon.py. Each thread takes whole matrices.
#include "matrix.h"
#include "threads.h"

typedef struct {
    float *weight; // all three are (rows, columns)
    const float *gradient;
    float *momentum;
    int rows;
    int columns;
    int width_is_rows; // else the network's width is the columns
} MuonMatrix;

typedef struct {
    const MuonMatrix *matrices;
    int count;
    int width;
    int longest; // the longest side of any matrix
    float lr;
    float weight_decay;
    float momentum;
    float a, b, c; // Newton-Schulz maps each singular value x to ax + bx³ + cx⁵
    int iterations;
} Muon;

typedef struct {
    Matrix gram, factor, overall, spare; // (width, width)
    Matrix tall[2];                      // (longest, width)
    Matrix wide[2];                      // (width, longest)
} Scratch;

typedef struct {
    const Muon *muon;
    Scratch *scratch;
    int threads;
} Job;

static void multiply_squares(Matrix c, Matrix a, Matrix b, int n) { matmul(c, SET, a, b, n, n, n); }

static void scale(Matrix to, Matrix from, float factor, int n) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j += LANES) store(row(to, i) + j, load(row(from, i) + j) * factor);
    }
}

// Replaces `square`, which is gram² ÷ square_scale, with a + b · gram + c · gram².
static void polynomial(const Muon *m, Matrix square, float square_scale, Matrix gram) {
    for (int i = 0; i < m->width; i++) {
        for (int j = 0; j < m->width; j += LANES) {
            Vector quadratic = m->c * square_scale * load(row(square, i) + j);
            store(row(square, i) + j, m->b * load(row(gram, i) + j) + quadratic);
        }
        row(square, i)[i] += m->a;
    }
}

// Runs Newton-Schulz iteration on s.gram, the Gram matrix of an update. Returns the square matrix
// by which to multiply the update to bring its singular values near 1.
static Matrix orthogonaliser(const Muon *m, Scratch s) {
    int n = m->width;
    float trace = 1e-24f;
    for (int i = 0; i < n; i++) trace += row(s.gram, i)[i];
    scale(s.gram, s.gram, 1 / trace, n);

    multiply_squares(s.factor, s.gram, s.gram, n);
    float squares = 0;
    for (int i = 0; i < n; i++) squares += dot(row(s.factor, i), row(s.factor, i), n);
    float bound = square_root(square_root(squares)) + 1e-12f;
    scale(s.gram, s.gram, 1 / bound, n);
    polynomial(m, s.factor, 1 / (bound * bound), s.gram);
    scale(s.overall, s.factor, 1 / square_root(trace * bound), n);

    for (int iteration = 1; iteration < m->iterations; iteration++) {
        multiply_squares(s.spare, s.factor, s.gram, n);
        multiply_squares(s.gram, s.spare, s.factor, n);
        multiply_squares(s.factor, s.gram, s.gram, n);
        polynomial(m, s.factor, 1, s.gram);
        multiply_squares(s.spare, s.factor, s.overall, n);
        Matrix earlier = s.overall;
        s.overall = s.spare;
        s.spare = earlier;
    }
    return s.overall;
}

static void update_matrix(const Muon *m, const MuonMatrix *w, const Scratch *s) {
    Matrix direction = w->width_is_rows ? s->wide[0] : s->tall[0];
    Matrix update = w->width_is_rows ? s->wide[1] : s->tall[1];
    for (int i = 0; i < w->rows; i++) {
        for (int j = 0; j < w->columns; j += LANES) {
            int64_t at = (int64_t)i * w->columns + j;
            Vector gradient = load(w->gradient + at);
            Vector momentum = gradient + m->momentum * (load(w->momentum + at) - gradient);
            store(w->momentum + at, momentum);
            Vector nesterov = gradient + m->momentum * (momentum - gradient);
            store(row(direction, i) + j, nesterov);
        }
    }

    if (w->width_is_rows) {
        transpose(s->tall[0], direction, w->rows, w->columns);
        matmul(s->gram, SET, direction, s->tall[0], w->rows, w->columns, w->rows);
        matmul(update, SET, orthogonaliser(m, *s), direction, w->rows, w->rows, w->columns);
    } else {
        matmul(s->gram, SET, transposed(direction), direction, w->columns, w->rows, w->columns);
        transpose(s->gram, orthogonaliser(m, *s), w->columns, w->columns);
        matmul(update, SET, direction, s->gram, w->rows, w->columns, w->columns);
    }

    float kept = 1 - m->lr * m->weight_decay;
    float size = w->rows > w->columns ? square_root((float)w->rows / w->columns) : 1;
    for (int i = 0; i < w->rows; i++) {
        for (int j = 0; j < w->columns; j += LANES) {
            float *weight = w->weight + (int64_t)i * w->columns + j;
            store(weight, load(weight) * kept - m->lr * size * load(row(update, i) + j));
        }
    }
}

static void update_task(void *untyped, int thread) {
    const Job *job = untyped;
    const Muon muon = *job->muon;
    for (int i = thread; i < muon.count; i += job->threads) {
        const MuonMatrix matrix = muon.matrices[i];
        update_matrix(&muon, &matrix, &job->scratch[thread]);
    }
}

EXPORT int64_t muon_step(Arena *arena, int threads, const Muon *m) {
    Job job = {m, take_bytes(arena, threads * sizeof(Scratch)), threads};
    if (overflowed(arena)) return arena->used;
    for (int thread = 0; thread < threads; thread++) {
        Scratch *s = &job.scratch[thread];
        s->gram = take_matrix(arena, m->width, m->width);
        s->factor = take_matrix(arena, m->width, m->width);
        s->overall = take_matrix(arena, m->width, m->width);
        s->spare = take_matrix(arena, m->width, m->width);
        for (int i = 0; i < 2; i++) {
            s->tall[i] = take_matrix(arena, m->longest, m->width);
            s->wide[i] = take_matrix(arena, m->width, m->longest);
        }
    }
    if (overflowed(arena)) return arena->used;

    parallel_for(update_task, &job, threads);
    return DONE;
}
