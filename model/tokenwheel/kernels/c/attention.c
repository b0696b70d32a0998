// Queries are processed in blocks, each with only the keys up to its last position, so most of the
// masked half of the attention matrix is never computed. A block's logits are stored as (keys,
// queries). Each lane of a vector is then one query, and softmax never has to sum across lanes.
#include "attention.h"

// Returns how many probabilities are stored before those of a block of queries. Block b has b + 1
// squares of QUERY_BLOCK × QUERY_BLOCK.
static int floats_before(int block) { return block * (block + 1) / 2 * QUERY_BLOCK * QUERY_BLOCK; }

int attention_floats(int length) { return floats_before(divide_up(length, QUERY_BLOCK)); }

static Matrix probabilities_of(const Head *head, int first_query) {
    return matrix(head->probabilities + floats_before(first_query / QUERY_BLOCK), QUERY_BLOCK);
}

// Applies the causal mask and softmax, in place, to LANES queries from position `first` on. Each
// query is a column of `logits`, which has `keys` rows.
static void causal_softmax(Matrix logits, int keys, int first) {
    int seen = min(keys, first + LANES); // by any of these queries
    Vector positions = lane_numbers() + (float)first;
    for (int k = first + 1; k < seen; k++) {
        Vector masked = where(positions < (float)k, broadcast(-INFINITY), load(row(logits, k)));
        store(row(logits, k), masked);
    }
    Vector top = load(row(logits, 0));
    for (int k = 1; k < seen; k++) top = larger(top, load(row(logits, k)));

    Vector total = {0};
    for (int k = 0; k < seen; k++) {
        Vector weights = exponential(load(row(logits, k)) - top);
        store(row(logits, k), weights);
        total += weights;
    }
    Vector scale = 1 / total;
    for (int k = 0; k < seen; k++) store(row(logits, k), load(row(logits, k)) * scale);
    for (int k = seen; k < keys; k++) store(row(logits, k), broadcast(0));
}

// Replaces the gradient of LANES columns of probabilities with that of their logits.
static void softmax_backward(Matrix d, Matrix probabilities, int keys) {
    Vector mean = {0};
    for (int k = 0; k < keys; k++) mean += load(row(probabilities, k)) * load(row(d, k));
    for (int k = 0; k < keys; k++) {
        store(row(d, k), load(row(probabilities, k)) * (load(row(d, k)) - mean));
    }
}

void attention_forward(const Head *h, Matrix mixed) {
    for (int first = 0; first < h->length; first += QUERY_BLOCK) {
        int queries = min(QUERY_BLOCK, h->length - first);
        int keys = first + queries;
        Matrix p = probabilities_of(h, first);
        transpose(h->transposed_block, slice(h->queries, first, 0), queries, h->size);
        matmul(p, SET, h->keys, h->transposed_block, keys, h->size, queries);
        for (int j = 0; j < queries; j += LANES) causal_softmax(slice(p, 0, j), keys, first + j);
        matmul(slice(mixed, first, 0), SET, transposed(p), h->values, queries, keys, h->size);
    }
}

void attention_backward(const Head *h, Matrix d_mixed, Matrix d_logits, Matrix d_queries,
                        Matrix d_keys, Matrix d_values) {
    // The last block sees every key, so it goes first and sets what the others add to.
    Mode mode = SET;
    for (int block = divide_up(h->length, QUERY_BLOCK) - 1; block >= 0; block--) {
        int first = block * QUERY_BLOCK;
        int queries = min(QUERY_BLOCK, h->length - first);
        int keys = first + queries;
        Matrix p = probabilities_of(h, first);
        matmul(d_values, mode, p, slice(d_mixed, first, 0), keys, queries, h->size);

        transpose(h->transposed_block, slice(d_mixed, first, 0), queries, h->size);
        matmul(d_logits, SET, h->values, h->transposed_block, keys, h->size, queries);
        for (int j = 0; j < queries; j += LANES) {
            softmax_backward(slice(d_logits, 0, j), slice(p, 0, j), keys);
        }
        matmul(slice(d_queries, first, 0), SET, transposed(d_logits), h->keys, queries, keys,
               h->size);
        matmul(d_keys, mode, d_logits, slice(h->queries, first, 0), keys, queries, h->size);
        mode = ADD;
    }
}
