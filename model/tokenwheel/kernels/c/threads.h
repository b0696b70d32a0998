#pragma once

typedef void Task(void *job, int index);

// Runs task(job, 0) … task(job, count - 1), in any order, and returns when all are done.
void parallel_for(Task *task, void *job, int count);

// Between these two calls the helpers do not go to sleep, however long they wait for work. Only
// Python can wake them, so one pause would otherwise leave the rest of a long call to one core.
void hold_helpers(void);
void release_helpers(void);
