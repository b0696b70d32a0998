#pragma once

typedef void Task(void *job, int index);

// Runs task(job, 0) … task(job, count - 1), in any order, and returns when all are done.
void parallel_for(Task *task, void *job, int count);
