#pragma once

#include "layers.h"

typedef struct {
    Shape shape;
    const float *embedding; // (pieces, width)
    const Matrix *weights;  // each matrix transposed: (inputs, outputs)
} Network;

// Past keys and values. A slot holds one text's.
typedef struct {
    float *data; // (slots, layers, heads, 2, capacity · head_size)
    int slots;
    int capacity; // a multiple of PADDING
} Cache;

typedef struct {
    int id;
    int position;
    int slot;
    float *logits; // where the next piece's logits go, or NULL if they are not wanted
} Token;

// Tokens wait in a group, so that each weight is fetched once for all of them.
typedef struct {
    const Network *network;
    const Cache *cache;
    Token *tokens;
    int count;
    int room;
    Matrix x, normed, qkv, gate_up, hidden, logits; // a row for each token
    float *attention;                               // (capacity)
    float *head_scales;                             // (2 · heads)
} Group;

Group take_group(Arena *arena, const Network *network, const Cache *cache, int64_t tokens);

// A text's tokens must be added in order. Their logits are ready after `flush`.
void add_token(Group *group, Token token);
void flush(Group *group);
