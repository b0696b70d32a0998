// A thread pool whose helper threads are started by Python (threads.py), so that nothing here
// depends on the system. The caller also runs any task that no helper has claimed, so helpers that
// are late, asleep or missing after a fork only make it slower.
#include "threads.h"

#include <stdatomic.h>

#include "vector.h"

enum { PAUSES_PER_YIELD = 64, IDLE_YIELDS = 1000 }; // together, a millisecond or two

// The state of the pool. The fields that the helpers poll and the field that the caller polls are
// in separate cache lines, because moving a line between cores takes up to 250 nanoseconds.
static struct {
    atomic_bool busy;
    atomic_int holders; // callers that will have more work soon
    int (*yield)(void); // the system's way to offer this core to another thread
    _Alignas(128) Task *task;
    void *job;
    int count;
    atomic_int unclaimed;
    _Alignas(128) atomic_uint finished; // the number of tasks that helpers have ever finished
} pool;

// Resets the pool. Python calls this when it loads the library, and again in a forked child.
EXPORT void reset_threads(int (*yield)(void)) {
    pool.yield = yield;
    pool.unclaimed = 0;
    pool.busy = false;
    pool.holders = 0;
}

void hold_helpers(void) { pool.holders++; }
void release_helpers(void) { pool.holders--; }

static void wait_a_moment(int waits) {
#ifdef __x86_64__
    __asm__ volatile("pause");
#else
    __asm__ volatile("isb");
#endif
    if (waits % PAUSES_PER_YIELD == 0) pool.yield();
}

static bool run_one_task(void) {
    int left = pool.unclaimed;
    while (left > 0) {
        if (atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) {
            pool.task(pool.job, pool.count - left);
            return true;
        }
    }
    return false;
}

// Runs tasks in a helper thread, and returns when there has been no work for a while.
EXPORT void help(void) {
    for (int waits = 1; waits < PAUSES_PER_YIELD * IDLE_YIELDS; waits++) {
        if (run_one_task()) {
            pool.finished++;
            waits = 0;
        } else {
            wait_a_moment(waits);
            if (waits % PAUSES_PER_YIELD == 0 && pool.holders) waits = 0;
        }
    }
}

void parallel_for(Task *task, void *job, int count) {
    if (count <= 1 || atomic_exchange(&pool.busy, true)) { // another caller has the helpers
        for (int index = 0; index < count; index++) task(job, index);
        return;
    }
    unsigned awaited = pool.finished + count - 1;
    pool.task = task;
    pool.job = job;
    pool.count = count;
    atomic_store_explicit(&pool.unclaimed, count - 1, memory_order_release); // this starts them
    task(job, 0);
    while (pool.finished != awaited && run_one_task()) awaited--;
    for (int waits = 1; pool.finished != awaited; waits = waits % PAUSES_PER_YIELD + 1) {
        wait_a_moment(waits);
    }
    pool.busy = false;
}
