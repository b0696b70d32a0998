// From logits to a wheel and a spin of it. decoding/samplers.py and draw.py are the definition.
#pragma once

#include "matrix.h"

typedef struct {
    double temperature;
    int64_t top_k; // 0 is off, and 1 is greedy
    double top_p;
    double min_p;
} Wheel;

// One row of each for every spin.
typedef struct {
    const double *pointers; // (spins, 2) random numbers from 0 to 1
    int64_t *ids;           // (spins) NO_WHEEL where the logits hold NaN or infinity
    double *landings;       // (spins)
    double *probabilities;  // (spins, pieces)
} Spins;

enum { NO_WHEEL = -1 };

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

// Builds the wheel of sampler->logits, and fills in spin number `index`.
void spin_wheel(const Sampler *sampler, const Wheel *wheel, const Spins *spins, int64_t index);
