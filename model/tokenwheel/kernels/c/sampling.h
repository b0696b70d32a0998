// Turns logits into a distribution and samples from it, as decoding/samplers.py and draw.py do.
#pragma once

#include "matrix.h"

typedef struct {
    double temperature;
    int64_t top_k; // 0 is off, and 1 is greedy
    double top_p;
    double min_p;
} SamplingParams;

// The random numbers and the results of several draws. Each array has one row for each draw.
typedef struct {
    const double *uniforms; // (draws, 2) random numbers from 0 to 1
    int64_t *ids;           // (draws) NO_TOKEN where the logits hold NaN or infinity
    double *landings;       // (draws)
    double *probabilities;  // (draws, pieces)
} Draws;

enum { NO_TOKEN = -1 };

typedef struct {
    double logit;
    double amount; // 1 for top-k, and the token's weight for top-p
} Candidate;

// One thread's scratch memory. `logits` and `weights` are padded with tokens that cannot be drawn.
typedef struct {
    int pieces;
    double *logits;
    double *weights;
    Candidate *candidates;
} Sampler;

Sampler take_sampler(Arena *arena, int pieces);

void set_logits(const Sampler *s, const float *logits);

// The settings of the penalties in decoding/rules/penalties.py, and the ids that they look at.
typedef struct {
    double repetition;
    double presence;
    double frequency;
    const double *dry; // what a token loses by extending a repeat of each length, or NULL
    int longest_match;
    int look_back;
    int64_t room;
    int64_t *ids;     // (rows, room) each text's recent ids; one below 0 is never penalised
    int64_t *lengths; // (rows) how many of those there are
    int64_t *written; // (rows) how many ids have come after the prompt
} Penalties;

// Applies one text's penalties to s->logits.
void penalise(const Sampler *s, const Penalties *p, int64_t text);

INLINE void extend_history(const Penalties *p, int64_t text, int64_t id) {
    p->ids[text * p->room + p->lengths[text]++] = id;
    p->written[text]++;
}

// Samples a token from s->logits, and stores the result in row `index` of `draws`.
void sample_row(const Sampler *s, const SamplingParams *params, const Draws *draws, int64_t index);
