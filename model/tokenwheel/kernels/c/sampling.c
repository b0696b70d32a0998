// Sampling is done in double precision, as in NumPy, so that a seed gives the same text either way.
#include "sampling.h"

#include "threads.h"

#define ROUNDING 1e-12  // as in samplers.py
enum { SECTION = 128 }; // as in draw.py
enum { DOUBLE_LANES = LANES / 2 };

typedef double Doubles __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
typedef uint64_t DoubleBits __attribute__((vector_size(4 * LANES)));

INLINE Doubles *vector_at(double *x) { return (Doubles *)x; }

INLINE Doubles only_where(DoubleBits condition, Doubles x) {
    return (Doubles)(condition & (DoubleBits)x);
}

// Sets the lanes of x to 0 where `condition` is false. It multiplies instead of using a masked
// store, which is slow on AMD's processors.
INLINE void keep_where(DoubleBits condition, double *x) {
    *vector_at(x) *= only_where(condition, 1 - (Doubles){0});
}

// Returns e^x for x ≤ 0, to 16 digits, by the method of `exponential`. An underflow gives 0.
INLINE Doubles precise_exponential(Doubles x) {
    DoubleBits large_enough = ~(DoubleBits)(x < -708);
    x = only_where(large_enough, x);
    const double rounder = 0x1.8p52 + 1023;
    Doubles rounded = x * 0x1.71547652b82fep0 + rounder;
    Doubles n = rounded - rounder;
    Doubles r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33; // log 2, in two parts
    // The series has two sums, of its even and odd terms, so that neither waits for the other.
    Doubles square = r * r;
    double factorial = 479001600; // 12!
    Doubles even = 1 / factorial - (Doubles){0};
    Doubles odd = {0};
#pragma GCC unroll 6
    for (int term = 12; term > 0; term -= 2) {
        odd = odd * square + 1 / (factorial /= term);
        even = even * square + 1 / (factorial /= term - 1);
    }
    Doubles series = even + odd * r;
    return only_where(large_enough, series * (Doubles)((DoubleBits)rounded << 52));
}

// Returns the sum of n numbers, where n is a multiple of SECTION.
static double sum(double *x, int n) {
    Doubles sums = {0};
    for (int i = 0; i < n; i += 4 * DOUBLE_LANES) {
        const Doubles *four = vector_at(x + i);
        sums += (four[0] + four[1]) + (four[2] + four[3]);
    }
    double total = 0;
    for (int lane = 0; lane < DOUBLE_LANES; lane++) total += sums[lane];
    return total;
}

static int padded(const Sampler *s) { return round_up(s->pieces, SECTION); }

Sampler take_sampler(Arena *arena, int pieces) {
    Sampler s = {.pieces = pieces};
    s.logits = take_bytes(arena, padded(&s) * sizeof(double));
    s.weights = take_bytes(arena, padded(&s) * sizeof(double));
    s.candidates = take_bytes(arena, pieces * sizeof(Candidate));
    return s;
}

void set_logits(const Sampler *s, const float *logits) {
    typedef float Floats __attribute__((vector_size(2 * LANES), aligned(4), may_alias));
    int id = 0;
    for (; id + DOUBLE_LANES <= s->pieces; id += DOUBLE_LANES) {
        *vector_at(s->logits + id) =
            __builtin_convertvector(*(const Floats *)(logits + id), Doubles);
    }
    for (; id < s->pieces; id++) s->logits[id] = logits[id];
}

// ----------------------------------------------------------------------------
// Penalties

// Returns a zeroed array with a number for each token. It reuses the memory of s->weights, which is
// free until the probabilities are computed.
static double *zeroed_counters(const Sampler *s) {
    for (int i = 0; i < padded(s); i += DOUBLE_LANES) *vector_at(s->weights + i) = (Doubles){0};
    return s->weights;
}

// Applies the DRY penalty to each token that would extend a repeat within the n recent ids.
static void dry(const Sampler *s, const Penalties *p, const int64_t *ids, int n) {
    double *penalties = zeroed_counters(s);
    for (int place = 0; place < n; place++) {
        int most = min(place, p->longest_match);
        int match = 0;
        while (match < most && ids[place - 1 - match] == ids[n - 1 - match]) match++;
        int64_t id = ids[place];
        if (id >= 0 && p->dry[match] > penalties[id]) penalties[id] = p->dry[match];
    }
    for (int i = 0; i < padded(s); i += DOUBLE_LANES) {
        *vector_at(s->logits + i) -= *vector_at(penalties + i);
    }
}

void penalise(const Sampler *s, const Penalties *p, int64_t text) {
    int n = min(p->lengths[text], p->look_back);
    const int64_t *ids = p->ids + text * p->room + p->lengths[text] - n;
    double *seen = zeroed_counters(s);
    for (int i = 0; i < n; i++) {
        if (ids[i] < 0 || seen[ids[i]]++) continue;
        double *logit = s->logits + ids[i];
        *logit = *logit < 0 ? *logit * p->repetition : *logit / p->repetition;
    }
    double *times = zeroed_counters(s);
    for (int i = max(0, n - p->written[text]); i < n; i++) times[ids[i]]++;
    for (int i = 0; i < padded(s); i += DOUBLE_LANES) {
        Doubles count = *vector_at(times + i);
        *vector_at(s->logits + i) -=
            only_where((DoubleBits)(count > 0), p->presence - (Doubles){0});
        *vector_at(s->logits + i) -= p->frequency * count;
    }
    if (p->dry) dry(s, p, ids, n);
}

// ----------------------------------------------------------------------------
// The distribution

static double highest_logit(const Sampler *s) {
    Doubles highest = *vector_at(s->logits);
    for (int i = 0; i < padded(s); i += DOUBLE_LANES) {
        Doubles x = *vector_at(s->logits + i);
        DoubleBits higher = (DoubleBits)(x > highest);
        highest = (Doubles)((higher & (DoubleBits)x) | (~higher & (DoubleBits)highest));
    }
    double best = highest[0];
    for (int lane = 1; lane < DOUBLE_LANES; lane++)
        best = highest[lane] > best ? highest[lane] : best;
    return best;
}

// Returns the logit at which the candidates' amounts, summed from the highest logit down, reach
// `*needed`. It uses quickselect, so nothing is sorted. Afterwards `*needed` is the amount that is
// still required from the candidates with exactly that logit.
static double find_cutoff(Candidate *candidates, int count, double *needed) {
    while (true) {
        double pivot = candidates[count / 2].logit;
        double above = 0; // the amounts above the pivot
        double level = 0; // and equal to it
        int higher = 0;
        int lower = 0;
        for (int i = 0; i < count; i++) {
            Candidate c = candidates[i];
            above += only_where((DoubleBits)((Doubles){c.logit} > pivot), (Doubles){c.amount})[0];
            level += only_where((DoubleBits)((Doubles){c.logit} == pivot), (Doubles){c.amount})[0];
            higher += c.logit > pivot;
            lower += c.logit < pivot;
        }
        bool upwards = higher > 0 && above >= *needed;
        if (!upwards) {
            *needed -= above;
            if (level >= *needed || lower == 0) return pivot;
            *needed -= level;
        }
        double direction = upwards ? 1 : -1;
        int kept = 0;
        for (int i = 0; i < count; i++) { // no branch, since none could be predicted
            Candidate c = candidates[i];
            candidates[kept] = c;
            kept += direction * c.logit > direction * pivot;
        }
        count = kept;
    }
}

typedef enum { BY_COUNT, BY_WEIGHT } Measure;

// Applies top-k or top-p. It keeps the likeliest tokens, at least one, until their count or weight
// reaches `needed`, and zeroes the other weights. Ties go to the lowest ids. Tokens that weigh less
// than `floor` are left out of the search, so the caller must know that none of them is needed.
static void keep_likeliest(const Sampler *s, Measure measure, double needed, double floor) {
    int count = 0;
    for (int id = 0; id < s->pieces; id++) {
        s->candidates[count] = (Candidate){s->logits[id], measure == BY_COUNT ? 1 : s->weights[id]};
        count += s->weights[id] >= floor;
    }
    double cutoff = find_cutoff(s->candidates, count, &needed);

    bool first = true;
    for (int id = 0; id < s->pieces; id++) {
        if (s->logits[id] != cutoff) continue;
        if (!first && needed <= 0) s->weights[id] = 0;
        needed -= measure == BY_COUNT ? 1 : s->weights[id];
        first = false;
    }
    for (int i = 0; i < padded(s); i += DOUBLE_LANES) {
        keep_where((DoubleBits)(*vector_at(s->logits + i) >= cutoff), s->weights + i);
    }
}

// Applies the sampling settings and softmax to s->logits, and leaves the probabilities in
// s->weights. Returns false if the logits give no distribution, as when one of them is NaN.
static bool compute_probabilities(const Sampler *s, const SamplingParams *params) {
    int n = padded(s);
    for (int id = s->pieces; id < n; id++) s->logits[id] = -INFINITY;

    double best = highest_logit(s);
    double inverse_temperature = 1 / params->temperature;
    for (int i = 0; i < n; i += DOUBLE_LANES) {
        *vector_at(s->weights + i) =
            precise_exponential((*vector_at(s->logits + i) - best) * inverse_temperature);
    }
    if (!(sum(s->weights, n) >= 1)) return false; // the top weight is 1, unless there is a NaN

    if (0 < params->top_k && params->top_k < s->pieces) {
        keep_likeliest(s, BY_COUNT, params->top_k, params->top_k == 1 ? 1 : 0);
    }
    if (params->top_p < 1) {
        // Tokens under (1 − p) ÷ pieces hold under 1 − p together, so they are never needed.
        double total = sum(s->weights, n);
        double floor = (1 - params->top_p) * total / (s->pieces + 1);
        keep_likeliest(s, BY_WEIGHT, total * (params->top_p - ROUNDING), floor);
    }
    double least = params->min_p * (1 - ROUNDING);
    for (int i = 0; least && i < n; i += DOUBLE_LANES) {
        keep_where((DoubleBits)(*vector_at(s->weights + i) >= least), s->weights + i);
    }
    double total = sum(s->weights, n);
    for (int i = 0; i < n; i += DOUBLE_LANES) *vector_at(s->weights + i) /= total;
    return true;
}

// ----------------------------------------------------------------------------
// The draw

// Picks one of n segments with probability proportional to its size, using the random number
// `uniform`. Returns its index, and stores in `landing` where in it the number fell, from 0 to 1.
static int choose_segment(const double *sizes, int n, double uniform, double *landing) {
    double total = 0;
    for (int i = 0; i < n; i++) total += sizes[i];
    double place = uniform * total;
    int segment = 0;
    double end = sizes[0];
    while (end <= place && segment < n - 1) end += sizes[++segment];
    *landing = 1 - (end - place) / sizes[segment];
    return segment;
}

void sample_row(const Sampler *s, const SamplingParams *params, const Draws *draws, int64_t index) {
    draws->ids[index] = NO_TOKEN;
    if (!compute_probabilities(s, params)) return;

    double *probabilities = draws->probabilities + index * s->pieces;
    int id = 0;
    for (; id + DOUBLE_LANES <= s->pieces; id += DOUBLE_LANES) {
        *vector_at(probabilities + id) = *vector_at(s->weights + id);
    }
    for (; id < s->pieces; id++) probabilities[id] = s->weights[id];

    int sections = padded(s) / SECTION;
    double *section_sizes = s->logits; // the logits are no longer needed
    for (int i = 0; i < sections; i++) section_sizes[i] = sum(s->weights + i * SECTION, SECTION);
    const double *uniforms = draws->uniforms + 2 * index;
    double *landing = &draws->landings[index];
    int start = SECTION * choose_segment(section_sizes, sections, uniforms[0], landing);
    int size = min(SECTION, s->pieces - start);
    draws->ids[index] = start + choose_segment(s->weights + start, size, uniforms[1], landing);
}

// ----------------------------------------------------------------------------
// Sampling from logits that the caller has computed

typedef struct {
    const double *logits; // (rows, pieces)
    int rows;
    const SamplingParams *params;
    const Draws *draws;
    Sampler *samplers;
    int threads;
} Job;

static void sample_task(void *untyped, int thread) {
    const Job *job = untyped;
    const Sampler *s = &job->samplers[thread];
    for (int64_t r = thread; r < job->rows; r += job->threads) {
        for (int id = 0; id < s->pieces; id++) s->logits[id] = job->logits[r * s->pieces + id];
        sample_row(s, job->params, job->draws, r);
    }
}

EXPORT int64_t sample(Arena *arena, int threads, const double *logits, int rows, int pieces,
                      const SamplingParams *params, const Draws *draws) {
    Job job = {logits, rows, params, draws, take_bytes(arena, threads * sizeof(Sampler)), threads};
    if (overflowed(arena)) return arena->used;
    for (int thread = 0; thread < threads; thread++)
        job.samplers[thread] = take_sampler(arena, pieces);
    if (overflowed(arena)) return arena->used;

    parallel_for(sample_task, &job, threads);
    return DONE;
}
