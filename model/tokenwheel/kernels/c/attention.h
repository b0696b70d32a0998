// Causal attention over a whole window, forward and back, for one head.
#pragma once

#include "matrix.h"

enum { QUERY_BLOCK = PADDING };

typedef struct {
    int length;
    int size;
    Matrix queries, keys, values; // (length, size); the queries are scaled already
    float *probabilities;         // attention_floats(length) of them, kept for the backward pass
    Matrix transposed_block;      // scratch: (size, QUERY_BLOCK)
} Head;

int attention_floats(int length);
void attention_forward(const Head *head, Matrix mixed);

// Computes the gradients of the queries, keys and values from that of the output, `d_mixed`.
// `d_logits` is scratch memory of (length, QUERY_BLOCK).
void attention_backward(const Head *head, Matrix d_mixed, Matrix d_logits, Matrix d_queries,
                        Matrix d_keys, Matrix d_values);
