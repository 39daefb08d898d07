/* The CPU engine. Its kernels are compiled once for each instruction set, and one table is chosen at run
 * time. */
#ifndef ULPIAN_REF_CPU_CPU_H
#define ULPIAN_REF_CPU_CPU_H

#include "core/engine.h"

extern const ul_engine ul_cpu_engine;

typedef struct {
    const char *name;
    /* Both return false when out of memory. */
    bool (*sweep)(const ul_sweep *sweep, ul_findings *findings);
    bool (*run)(const ul_job *job, ul_tally *tallies);
} ul_cpu_kernels;

extern const ul_cpu_kernels ul_kernels_portable, ul_kernels_avx2, ul_kernels_avx512;

/* Work is cut into tasks by its size alone, and their results merged in order, so threads never change a bit.
 */
enum { UL_MAX_TASKS = 256, UL_TASK_ELEMENTS = 1 << 15 };

/* The same for every instruction set, so that all of them add in the same order. */
enum { LANES = 16, TILE = 512 };

enum { UL_LINE_BYTES = 64 };

/* Rows up to this long, and more than this many, go slab by slab if their statistics were not saved. */
enum { UL_SHORT_ROW = 512, UL_LEAST_SLAB = 1 << 13 };

typedef struct {
    int index;
    int64_t begin, end; /* its units */
} ul_task;

int ul_task_count(int64_t units, double elements);

/*
 * Shares `units` among `tasks` calls of `body`, in the default floating-point mode whatever the caller's is.
 * After an interrupt the remaining tasks are left out. A task that can be long polls ul_interrupted itself.
 */
void ul_parallel(int tasks, int64_t units, void (*body)(void *context, ul_task task), void *context);

/* Memory that the calling thread keeps until it ends, or NULL. Every call must ask for the same size. */
void *ul_thread_memory(size_t bytes);

#endif
