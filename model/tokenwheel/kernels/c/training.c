// The loss and its gradients. Each thread runs the forward and backward pass on whole windows, a
// few at a time, so that their activations stay in its cache. A variable d_x is the gradient of the
// loss with respect to x.
#include "attention.h"
#include "layers.h"
#include "threads.h"

enum { MAX_LAYERS = 64, MAX_WEIGHTS = 2 + MAX_LAYERS * PER_BLOCK };

typedef struct {
    int windows;
    int length;
    const int64_t *ids;     // (windows, length + 1): each id is the target of the one before
    float *losses;          // (windows, length), written here
    const float *mask_pool; // dropout's masks are slices of this; NULL without dropout
    int64_t mask_pool_size;
    const int64_t *mask_starts; // (windows, 1 + 2 · layers)
    int bfloat16;               // whether the linear layers round their inputs to it
    float look_ahead;           // the fraction of the gradient from the token after next
} TrainingBatch;

// Two copies of one weight, laid out for the forward and the backward pass. A norm's gain is a row.
typedef struct {
    int rows;
    int columns;
    Matrix forward;  // (columns, rows)
    Matrix backward; // (rows, columns)
} Weight;

// The activations of a norm that are saved for the backward pass.
typedef struct {
    Matrix input;
    Matrix output;
    float *scales;
} Norm;

// The activations of a block that are saved for the backward pass.
typedef struct {
    Norm attention_norm;
    Matrix qkv;
    Matrix qk;            // normalised and rotated
    float *head_scales;   // (tokens, 2 · heads)
    Matrix probabilities; // a row for each head of each window
    Matrix mixed;
    Norm mlp_norm;
    Matrix gate_up;
    Matrix hidden;
} Activations;

// One thread's memory.
typedef struct {
    const Shape *shape;
    const TrainingBatch *batch;
    const Weight *weights;
    int first_window; // of the group that is being processed
    int windows;
    int tokens;
    Activations blocks[MAX_LAYERS];
    Norm last_norm;
    Matrix logits;
    Matrix d_x; // of the residual stream
    // Scratch memory. The last two hold a product's factors in bfloat16.
    Matrix branch, d_inner, d_qkv, transposed_block, d_attention;
    Matrix left_pairs, right_pairs;
    Matrix gradients[MAX_WEIGHTS];
} Worker;

typedef struct {
    const Shape *shape;
    const TrainingBatch *batch;
    float *const *values;
    float *const *gradients; // NULL if only the losses are wanted
    Weight *weights;
    Worker *workers;
    int threads;
} Step;

// ----------------------------------------------------------------------------
// Memory

// Returns how many windows a thread processes at once. A narrow network gains most from keeping its
// activations in the cache, and a wide one from using each weight that it fetches for more tokens.
static int windows_per_group(const Shape *s, int length) {
    return divide_up(s->width <= 96 ? 64 : 128, length);
}

static Weight take_weight(Arena *arena, int rows, int columns) {
    Weight weight = {.rows = rows, .columns = columns};
    weight.backward = take_matrix(arena, rows, columns);
    if (rows > 1) weight.forward = take_matrix(arena, columns, rows);
    return weight;
}

static void take_weights(Arena *arena, const Shape *s, Weight *weights) {
    weights[EMBEDDING] = take_weight(arena, s->pieces, s->width);
    for (int layer = 0; layer < s->layers; layer++) {
        Weight *w = weights + block_start(layer);
        w[ATTENTION_NORM] = take_weight(arena, 1, s->width);
        w[QKV] = take_weight(arena, 3 * s->width, s->width);
        w[QUERY_NORM] = take_weight(arena, 1, s->head_size);
        w[KEY_NORM] = take_weight(arena, 1, s->head_size);
        w[OUT] = take_weight(arena, s->width, s->width);
        w[MLP_NORM] = take_weight(arena, 1, s->width);
        w[GATE_UP] = take_weight(arena, 2 * s->hidden, s->width);
        w[DOWN] = take_weight(arena, s->width, s->hidden);
    }
    weights[last_norm(s)] = take_weight(arena, 1, s->width);
}

static Norm take_norm(Arena *arena, int tokens, int width) {
    Norm norm;
    norm.input = take_matrix(arena, tokens, width);
    norm.output = take_matrix(arena, tokens, width);
    norm.scales = take_bytes(arena, tokens * sizeof(float));
    return norm;
}

static void take_worker(Arena *arena, const Step *step, Worker *me) {
    const Shape *s = step->shape;
    int length = step->batch->length;
    int windows = windows_per_group(s, length);
    int tokens = windows * length;
    me->shape = s;
    me->batch = step->batch;
    me->weights = step->weights;
    for (int i = 0; i <= last_norm(s); i++) {
        me->gradients[i] = take_matrix(arena, me->weights[i].rows, me->weights[i].columns);
    }
    for (int layer = 0; layer < s->layers; layer++) {
        Activations *a = &me->blocks[layer];
        a->attention_norm = take_norm(arena, tokens, s->width);
        a->qkv = take_matrix(arena, tokens, 3 * s->width);
        a->qk = take_matrix(arena, tokens, 2 * s->width);
        a->head_scales = take_bytes(arena, tokens * 2 * s->heads * sizeof(float));
        a->probabilities = take_matrix(arena, windows * s->heads, attention_floats(length));
        a->mixed = take_matrix(arena, tokens, s->width);
        a->mlp_norm = take_norm(arena, tokens, s->width);
        a->gate_up = take_matrix(arena, tokens, 2 * s->hidden);
        a->hidden = take_matrix(arena, tokens, s->hidden);
    }
    me->last_norm = take_norm(arena, tokens, s->width);
    me->logits = take_matrix(arena, tokens, s->pieces);
    me->d_x = take_matrix(arena, tokens, s->width);
    me->branch = take_matrix(arena, tokens, s->width);
    me->d_inner = take_matrix(arena, tokens, max(s->width, s->hidden));
    me->d_qkv = take_matrix(arena, tokens, 3 * s->width);
    me->transposed_block = take_matrix(arena, s->head_size, QUERY_BLOCK);
    me->d_attention = take_matrix(arena, length, QUERY_BLOCK);
    int widest = max(s->pieces, max(3 * s->width, 2 * s->hidden));
    me->left_pairs = take_matrix(arena, tokens, widest);
    me->right_pairs = take_matrix(arena, tokens, widest);
}

// ----------------------------------------------------------------------------
// The layers, each forward and then backward

#ifdef __AVX512BF16__
// Returns a view of `scratch` with a row stride that is just large enough for `columns`.
static Matrix compact(Matrix scratch, int columns) {
    return matrix(scratch.data, round_up(columns, PADDING) | LANES);
}
#endif

// Computes y = x · weightᵀ.
static void linear(const Worker *me, Matrix y, Matrix x, int weight) {
    const Weight *w = &me->weights[weight];
#ifdef __AVX512BF16__
    if (me->batch->bfloat16) {
        Matrix x_pairs = compact(me->left_pairs, w->columns / 2);
        pair_columns(x_pairs, x, me->tokens, w->columns);
        matmul_bfloat16(y, SET, x_pairs, w->forward, me->tokens, w->columns, w->rows);
        return;
    }
#endif
    matmul(y, SET, x, w->forward, me->tokens, w->columns, w->rows);
}

// Computes d_x = d_y · weight, and adds d_yᵀ · x to the weight's gradient.
static void linear_backward(const Worker *me, Matrix d_x, Matrix d_y, Matrix x, int weight) {
    const Weight *w = &me->weights[weight];
    Matrix d_weight = me->gradients[weight];
#ifdef __AVX512BF16__
    if (me->batch->bfloat16) {
        Matrix d_pairs = compact(me->left_pairs, w->rows);
        Matrix x_pairs = compact(me->right_pairs, w->columns);
        pair_rows(d_pairs, d_y, me->tokens, w->rows);
        pair_rows(x_pairs, x, me->tokens, w->columns);
        matmul_bfloat16(d_weight, ADD, transposed(d_pairs), x_pairs, w->rows, me->tokens,
                        w->columns);

        d_pairs = compact(me->left_pairs, divide_up(w->rows, 2));
        pair_columns(d_pairs, d_y, me->tokens, w->rows);
        matmul_bfloat16(d_x, SET, d_pairs, w->backward, me->tokens, w->rows, w->columns);
        return;
    }
#endif
    matmul(d_weight, ADD, transposed(d_y), x, w->rows, me->tokens, w->columns);
    matmul(d_x, SET, d_y, w->backward, me->tokens, w->rows, w->columns);
}

static const float *gain_of(const Worker *me, int weight) {
    return me->weights[weight].backward.data;
}

static void norm(const Worker *me, const Norm *n, int weight) {
    const Shape s = *me->shape;
    const float *gain = gain_of(me, weight);
    for (int t = 0; t < me->tokens; t++) {
        n->scales[t] = rms_norm(&s, row(n->output, t), row(n->input, t), gain, s.width);
    }
}

// Backpropagates through RMSNorm, adding to the gradients of its gain and of the residual stream.
static void norm_backward(const Worker *me, const Norm *n, Matrix d_output, int weight) {
    int width = me->shape->width;
    const float *gain = gain_of(me, weight);
    float *d_gain = me->gradients[weight].data;
    for (int t = 0; t < me->tokens; t++) {
        const float *x = row(n->input, t);
        const float *d_y = row(d_output, t);
        float *d_x = row(me->d_x, t);
        float scale = n->scales[t];
        Vector products = {0};
        for (int i = 0; i < width; i += LANES) {
            Vector change = load(d_y + i) * load(x + i) * scale;
            store(d_gain + i, load(d_gain + i) + change);
            products += change * load(gain + i);
        }
        // Moving x along itself changes nothing after the norm, so that part is taken out.
        float along = sum_of_lanes(products) * scale * scale * (1.f / width);
        for (int i = 0; i < width; i += LANES) {
            Vector d = load(d_y + i) * load(gain + i) * scale - load(x + i) * along;
            store(d_x + i, load(d_x + i) + d);
        }
    }
}

// Returns attention's factor of 1 / √head_size for a query head, and 1 for a key head. The query
// heads are numbered first, and the key heads after them.
INLINE float attention_scale(const Shape *s, int head) {
    return head < s->heads ? 1 / square_root(s->head_size) : 1;
}

// Normalises and rotates one token's queries and keys.
INLINE void norm_and_rotate(const Worker *me, const Shape *s, int layer, int t) {
    const Activations *a = &me->blocks[layer];
    int size = s->head_size;
    float *scales = a->head_scales + t * 2 * s->heads;
    for (int head = 0; head < 2 * s->heads; head++) {
        scales[head] = inverse_rms(s, row(a->qkv, t) + head * size, size);
    }
    for (int head = 0; head < 2 * s->heads; head++) {
        int weight = block_start(layer) + (head < s->heads ? QUERY_NORM : KEY_NORM);
        const float *gain = gain_of(me, weight);
        const float *x = row(a->qkv, t) + head * size;
        float *y = row(a->qk, t) + head * size;
        float scale = scales[head] * attention_scale(s, head);
        for (int i = 0; i < size; i += LANES) store(y + i, load(x + i) * load(gain + i) * scale);
        rotate(s, y, t % me->batch->length);
    }
}

// Backpropagates through norm_and_rotate, in place on one token's d_qkv.
INLINE void norm_and_rotate_backward(const Worker *me, const Shape *s, int layer, int t) {
    const Activations *a = &me->blocks[layer];
    int size = s->head_size;
    int half = size / 2;
    int position = t % me->batch->length;
    const float *cos = s->cos + position * half;
    const float *sin = s->sin + position * half;
    for (int head = 0; head < 2 * s->heads; head++) {
        int weight = block_start(layer) + (head < s->heads ? QUERY_NORM : KEY_NORM);
        const float *gain = gain_of(me, weight);
        float *d_gain = me->gradients[weight].data;
        const float *x = row(a->qkv, t) + head * size;
        float *d = row(me->d_qkv, t) + head * size;
        float inverse = a->head_scales[t * 2 * s->heads + head];
        float scale = inverse * attention_scale(s, head);
        Vector products = {0};
        for (int i = 0; i < half; i += LANES) {
            int j = half + i;
            Vector first = (load(d + i) * load(cos + i) + load(d + j) * load(sin + i)) * scale;
            Vector second = (load(d + j) * load(cos + i) - load(d + i) * load(sin + i)) * scale;
            store(d_gain + i, load(d_gain + i) + first * load(x + i));
            store(d_gain + j, load(d_gain + j) + second * load(x + j));
            first *= load(gain + i);
            second *= load(gain + j);
            store(d + i, first);
            store(d + j, second);
            products += first * load(x + i) + second * load(x + j);
        }
        float along = sum_of_lanes(products) * inverse * inverse * (1.f / size);
        for (int i = 0; i < size; i += LANES) store(d + i, load(d + i) - load(x + i) * along);
    }
}

// Backpropagates through SwiGLU, overwriting gate_up with its gradient.
static void swiglu_backward(int hidden, float *gate_up, const float *d_hidden) {
    for (int i = 0; i < hidden; i += LANES) {
        Vector gate = load(gate_up + i);
        Vector up = load(gate_up + hidden + i);
        Vector open = sigmoid(gate);
        Vector silu = gate * open;
        store(gate_up + i, load(d_hidden + i) * up * (open + silu * (1 - open)));
        store(gate_up + hidden + i, load(d_hidden + i) * silu);
    }
}

// These number the places where dropout is applied: 0 is the embedding, and each block has two.
static int attention_site(int layer) { return 1 + 2 * layer; }
static int mlp_site(int layer) { return 2 + 2 * layer; }

// Writes x times the dropout mask of `site` into `to`, and returns `to`. Without dropout it returns
// x itself. The backward pass uses it too.
static Matrix dropout(const Worker *me, Matrix to, Matrix x, int site) {
    const TrainingBatch *b = me->batch;
    if (!b->mask_pool) return x;
    int width = me->shape->width;
    int64_t sites = 1 + 2 * me->shape->layers;
    for (int window = 0; window < me->windows; window++) {
        const float *mask =
            b->mask_pool + b->mask_starts[(me->first_window + window) * sites + site];
        for (int t = window * b->length; t < (window + 1) * b->length; t++) {
            for (int i = 0; i < width; i += LANES) {
                store(row(to, t) + i, load(row(x, t) + i) * load(mask + i));
            }
            mask += width;
        }
    }
    return to;
}

// Adds a residual branch: y = x + dropout(me->branch).
static void add_branch(const Worker *me, Matrix y, Matrix x, int site) {
    int width = me->shape->width;
    Matrix branch = dropout(me, me->branch, me->branch, site);
    for (int t = 0; t < me->tokens; t++) {
        for (int i = 0; i < width; i += LANES) {
            store(row(y, t) + i, load(row(x, t) + i) + load(row(branch, t) + i));
        }
    }
}

static Head head_of(const Worker *me, const Activations *a, int window, int head) {
    const Shape *s = me->shape;
    int top = window * me->batch->length;
    int left = head * s->head_size;
    return (Head){
        .length = me->batch->length,
        .size = s->head_size,
        .queries = slice(a->qk, top, left),
        .keys = slice(a->qk, top, s->width + left),
        .values = slice(a->qkv, top, 2 * s->width + left),
        .probabilities = row(a->probabilities, window * s->heads + head),
        .transposed_block = me->transposed_block,
    };
}

// ----------------------------------------------------------------------------
// The network

static void block_forward(const Worker *me, int layer, Matrix output) {
    const Shape s = *me->shape;
    const Activations *a = &me->blocks[layer];
    int w = block_start(layer);
    int length = me->batch->length;

    norm(me, &a->attention_norm, w + ATTENTION_NORM);
    linear(me, a->qkv, a->attention_norm.output, w + QKV);
    for (int t = 0; t < me->tokens; t++) norm_and_rotate(me, &s, layer, t);
    for (int window = 0; window < me->windows; window++) {
        for (int h = 0; h < s.heads; h++) {
            Head head = head_of(me, a, window, h);
            attention_forward(&head, slice(a->mixed, window * length, h * s.head_size));
        }
    }
    linear(me, me->branch, a->mixed, w + OUT);
    add_branch(me, a->mlp_norm.input, a->attention_norm.input, attention_site(layer));

    norm(me, &a->mlp_norm, w + MLP_NORM);
    linear(me, a->gate_up, a->mlp_norm.output, w + GATE_UP);
    for (int t = 0; t < me->tokens; t++) swiglu(&s, row(a->hidden, t), row(a->gate_up, t));
    linear(me, me->branch, a->hidden, w + DOWN);
    add_branch(me, output, a->mlp_norm.input, mlp_site(layer));
}

static void block_backward(const Worker *me, int layer) {
    const Shape s = *me->shape;
    const Activations *a = &me->blocks[layer];
    int w = block_start(layer);

    Matrix d_branch = dropout(me, me->branch, me->d_x, mlp_site(layer));
    linear_backward(me, me->d_inner, d_branch, a->hidden, w + DOWN);
    for (int t = 0; t < me->tokens; t++) {
        swiglu_backward(s.hidden, row(a->gate_up, t), row(me->d_inner, t));
    }
    linear_backward(me, me->branch, a->gate_up, a->mlp_norm.output, w + GATE_UP);
    norm_backward(me, &a->mlp_norm, me->branch, w + MLP_NORM);

    d_branch = dropout(me, me->branch, me->d_x, attention_site(layer));
    linear_backward(me, me->d_inner, d_branch, a->mixed, w + OUT);
    for (int window = 0; window < me->windows; window++) {
        for (int h = 0; h < s.heads; h++) {
            Head head = head_of(me, a, window, h);
            int top = window * head.length;
            Matrix d_mixed = slice(me->d_inner, top, h * head.size);
            Matrix d_queries = slice(me->d_qkv, top, h * head.size);
            attention_backward(&head, d_mixed, me->d_attention, d_queries,
                               slice(d_queries, 0, s.width), slice(d_queries, 0, 2 * s.width));
        }
    }
    for (int t = 0; t < me->tokens; t++) norm_and_rotate_backward(me, &s, layer, t);
    linear_backward(me, me->branch, me->d_qkv, a->attention_norm.output, w + QKV);
    norm_backward(me, &a->attention_norm, me->branch, w + ATTENTION_NORM);
}

// Returns a pointer to the id of the group's token t. The id after it is that token's target.
static const int64_t *id_of(const Worker *me, int t) {
    int64_t length = me->batch->length;
    return me->batch->ids + (me->first_window + t / length) * (length + 1) + t % length;
}

// Runs the forward pass and writes the group's losses. It leaves the gradient of their sum with
// respect to the logits in me->logits.
static void forward(const Worker *me, const float *embedding) {
    const Shape *s = me->shape;
    Matrix x = me->blocks[0].attention_norm.input;
    for (int t = 0; t < me->tokens; t++) {
        copy(row(x, t), embedding + *id_of(me, t) * s->width, s->width);
    }
    dropout(me, x, x, 0);
    for (int layer = 0; layer < s->layers; layer++) {
        bool last = layer == s->layers - 1;
        const Norm *next = last ? &me->last_norm : &me->blocks[layer + 1].attention_norm;
        block_forward(me, layer, next->input);
    }
    norm(me, &me->last_norm, last_norm(s));
    linear(me, me->logits, me->last_norm.output, EMBEDDING);

    float *losses = me->batch->losses + (int64_t)me->first_window * me->batch->length;
    for (int t = 0; t < me->tokens; t++) {
        float *logits = row(me->logits, t);
        int64_t target = id_of(me, t)[1];
        float target_logit = logits[target];
        losses[t] = softmax(logits, s->pieces) - target_logit;
        bool last = (t + 1) % me->batch->length == 0;
        float ahead = last ? 0 : me->batch->look_ahead;
        logits[target] -= 1 - ahead;
        if (!last) logits[id_of(me, t)[2]] -= ahead;
    }
}

static void backward(const Worker *me) {
    const Shape *s = me->shape;
    for (int t = 0; t < me->tokens; t++) fill(row(me->d_x, t), 0, s->width);
    linear_backward(me, me->branch, me->logits, me->last_norm.output, EMBEDDING);
    norm_backward(me, &me->last_norm, me->branch, last_norm(s));
    for (int layer = s->layers - 1; layer >= 0; layer--) block_backward(me, layer);

    Matrix d_embedded = dropout(me, me->branch, me->d_x, 0);
    for (int t = 0; t < me->tokens; t++) {
        float *to = row(me->gradients[EMBEDDING], *id_of(me, t));
        for (int i = 0; i < s->width; i += LANES) {
            store(to + i, load(to + i) + load(row(d_embedded, t) + i));
        }
    }
}

// ----------------------------------------------------------------------------
// One step, in three parallel parts

static void copy_weight(void *job, int index) {
    const Step *step = job;
    const Weight *w = &step->weights[index];
    Matrix value = matrix(step->values[index], w->columns);
    if (w->rows > 1) transpose(w->forward, value, w->rows, w->columns);
#ifdef __AVX512BF16__
    if (w->rows > 1 && step->batch->bfloat16) {
        pair_rows(w->forward, w->forward, w->columns, w->rows);
        pair_rows(w->backward, value, w->rows, w->columns);
        return;
    }
#endif
    for (int i = 0; i < w->rows; i++) copy(row(w->backward, i), row(value, i), w->columns);
}

// Runs one thread's part of the batch. Each thread always gets the same windows, so that sums run
// in a fixed order and a seed repeats exactly.
static void train_task(void *job, int thread) {
    const Step *step = job;
    Worker *me = &step->workers[thread];
    for (int i = 0; step->gradients && i <= last_norm(step->shape); i++) {
        fill(me->gradients[i].data, 0, step->weights[i].rows * me->gradients[i].row_stride);
    }
    int64_t windows = step->batch->windows;
    int end = windows * (thread + 1) / step->threads;
    me->first_window = windows * thread / step->threads;
    while (me->first_window < end) {
        me->windows = min(windows_per_group(me->shape, me->batch->length), end - me->first_window);
        me->tokens = me->windows * step->batch->length;
        forward(me, step->values[EMBEDDING]);
        if (step->gradients) backward(me);
        me->first_window += me->windows;
    }
}

static void average_gradient(void *job, int index) {
    const Step *step = job;
    const Weight *w = &step->weights[index];
    Matrix gradient = matrix(step->gradients[index], w->columns);
    float per_token = 1.f / step->batch->windows / step->batch->length;
    for (int i = 0; i < w->rows; i++) {
        for (int j = 0; j < w->columns; j += LANES) {
            Vector sum = {0};
            for (int thread = 0; thread < step->threads; thread++) {
                sum += load(row(step->workers[thread].gradients[index], i) + j);
            }
            store(row(gradient, i) + j, sum * per_token);
        }
    }
}

static int check(const Shape *s, const TrainingBatch *b) {
    if (b->length < 1 || b->length > s->context) return BAD_POSITION;
    for (int64_t i = 0; i < b->windows * (b->length + (int64_t)1); i++) {
        if (b->ids[i] < 0 || b->ids[i] >= s->pieces) return BAD_ID;
    }
    int64_t last_start = b->mask_pool_size - b->length * s->width;
    for (int64_t i = 0; b->mask_pool && i < b->windows * (1 + (int64_t)2 * s->layers); i++) {
        if (b->mask_starts[i] < 0 || b->mask_starts[i] > last_start) return BAD_POSITION;
    }
    return DONE;
}

// Writes the batch's losses and, unless `gradients` is NULL, the gradients of their mean.
EXPORT int64_t forward_backward(Arena *arena, int threads, const Shape *s,
                                const TrainingBatch *batch, float *const *values,
                                float *const *gradients) {
    int fault = check(s, batch);
    if (fault) return fault;

    int count = last_norm(s) + 1;
    Step step = {s, batch, values, gradients, .threads = threads};
    step.weights = take_bytes(arena, count * sizeof(Weight));
    step.workers = take_bytes(arena, threads * sizeof(Worker));
    if (overflowed(arena)) return arena->used;
    take_weights(arena, s, step.weights);
    for (int thread = 0; thread < threads; thread++)
        take_worker(arena, &step, &step.workers[thread]);
    if (overflowed(arena)) return arena->used;

    parallel_for(copy_weight, &step, count);
    parallel_for(train_task, &step, threads);
    if (gradients) parallel_for(average_gradient, &step, count);
    return DONE;
}
