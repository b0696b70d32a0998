// Causal attention over a whole window, forward and back, for one head.
#pragma once

#include "matrix.h"

enum { QUERY_BLOCK = PADDING };

typedef struct {
    int length;
    int size;
    Matrix queries, keys, values; // (length, size); the queries are scaled already
    float *probabilities;         // attention_floats(length) of them, kept for the backward pass
    Matrix turned;                // scratch: (size, QUERY_BLOCK)
} Head;

int attention_floats(int length);
void attention_forward(const Head *head, Matrix mixed);

// `d_logits` is scratch: (length, QUERY_BLOCK).
void attention_backward(const Head *head, Matrix d_mixed, Matrix d_logits, Matrix d_queries,
                        Matrix d_keys, Matrix d_values);
