// Several turns of decoding/generate.py's loop in one call: score, build the wheel, spin, append.
#include "inference.h"
#include "sampling.h"
#include "threads.h"

// A few rows go through all their steps before the next few start, so that their keys and values
// stay in the processor's cache.
enum { ROWS_TOGETHER = 8 };

typedef struct {
    int steps;
    const Wheel *wheel;
    const Spins *spins;  // (rows, steps) of them; a row's later ones are not written once it ends
    const bool *endings; // (pieces) whether each id ends a text
} Generation;

typedef struct {
    const InferenceBatch *batch; // its logits are (rows, steps, pieces)
    const Generation *generation;
    Group *groups;
    Sampler *samplers;
    int threads;
} Job;

static void generate_rows(const Job *job, Group *group, const Sampler *sampler, int first,
                          int end) {
    const InferenceBatch *b = job->batch;
    const Generation *g = job->generation;
    int64_t pieces = sampler->pieces;
    bool ended[ROWS_TOGETHER] = {false};

    for (int r = first; r < end; r++) add_row(group, b, r, b->logits + r * pieces * g->steps);
    for (int step = 0; step < g->steps; step++) {
        flush(group);
        for (int r = first; r < end; r++) {
            if (ended[r - first]) continue;
            int64_t index = (int64_t)r * g->steps + step;
            float *logits = b->logits + index * pieces;
            for (int id = 0; id < pieces; id++) sampler->logits[id] = logits[id];
            spin_wheel(sampler, g->wheel, g->spins, index);

            int64_t id = g->spins->ids[index];
            ended[r - first] = id == NO_WHEEL || g->endings[id] || step == g->steps - 1;
            if (ended[r - first]) continue;
            int position = b->starts[r] + b->counts[r] + step;
            add_token(group, (Token){id, position, b->slots[r], logits + pieces});
        }
    }
}

static void generate_share(void *untyped, int thread) {
    const Job *job = untyped;
    Group group = job->groups[thread];
    int64_t rows = job->batch->rows;
    int end = rows * (thread + 1) / job->threads;
    for (int first = rows * thread / job->threads; first < end; first += ROWS_TOGETHER) {
        generate_rows(job, &group, &job->samplers[thread], first, min(first + ROWS_TOGETHER, end));
    }
}

EXPORT int64_t generate(Arena *arena, int threads, const Network *network, const Cache *cache,
                        const InferenceBatch *batch, const Generation *generation) {
    if (generation->steps < 1) return BAD_POSITION;
    int fault = check_batch(&network->shape, cache, batch, generation->steps - 1);
    if (fault) return fault;

    Job job = {batch, generation, .threads = threads};
    job.groups = take_bytes(arena, threads * sizeof(Group));
    job.samplers = take_bytes(arena, threads * sizeof(Sampler));
    if (overflowed(arena)) return arena->used;
    for (int thread = 0; thread < threads; thread++) {
        job.groups[thread] = take_group(arena, network, cache);
        job.samplers[thread] = take_sampler(arena, network->shape.pieces);
    }
    if (overflowed(arena)) return arena->used;

    parallel_for(generate_share, &job, threads);
    return DONE;
}
