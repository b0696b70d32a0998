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
    Matrix x, normed, qkv, gate_up, hidden, logits; // a row for each token
    float *attention;                               // (capacity)
    float *head_scales;                             // (2 · heads)
} Group;

typedef struct {
    int rows;
    int length;
    const int64_t *ids;    // (rows, length), padded on the right
    const int64_t *counts; // (rows) how many of each row's ids are real
    const int64_t *starts; // (rows) the position of the first
    const int64_t *slots;  // (rows)
    int every_token;       // whether logits are wanted after each id, or only after a row's last
    float *logits;         // (rows, length, pieces) or (rows, pieces)
} InferenceBatch;

// DONE if the batch can be read, and `more` tokens after each row; otherwise what is wrong.
int check_batch(const Shape *s, const Cache *cache, const InferenceBatch *batch, int more);

Group take_group(Arena *arena, const Network *network, const Cache *cache);

// A text's tokens must be added in order. Their logits are ready after `flush`.
void add_token(Group *group, Token token);
void add_row(Group *group, const InferenceBatch *batch, int64_t r, float *logits);
void flush(Group *group);
