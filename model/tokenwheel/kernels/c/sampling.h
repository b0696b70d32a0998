// From logits to a wheel and a draw from it. decoding/samplers.py and draw.py are the definition.
#pragma once

#include "matrix.h"

typedef struct {
    double temperature;
    int64_t top_k; // 0 is off, and 1 is greedy
    double top_p;
    double min_p;
} SamplingParams;

// One row of each for every draw.
typedef struct {
    const double *uniforms; // (draws, 2) random numbers from 0 to 1
    int64_t *ids;           // (draws) NO_TOKEN where the logits hold NaN or infinity
    double *landings;       // (draws)
    double *probabilities;  // (draws, pieces)
} Draws;

enum { NO_TOKEN = -1 };

typedef struct {
    double logit;
    double amount; // what it adds towards a cut's total
} Candidate;

// One thread's memory. Both rows are padded with tokens that cannot be drawn.
typedef struct {
    int pieces;
    double *logits;
    double *weights;
    Candidate *candidates;
} Sampler;

Sampler take_sampler(Arena *arena, int pieces);

// Builds the wheel of s->logits, and fills in draw number `index`.
void sample_row(const Sampler *s, const SamplingParams *params, const Draws *draws, int64_t index);
