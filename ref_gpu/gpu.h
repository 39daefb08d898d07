/* The host side of the GPU module: what its launchers share. */
#ifndef ULPIAN_REF_GPU_GPU_H
#define ULPIAN_REF_GPU_GPU_H

#include "ref_gpu/runtime.h"

#include "core/engine.h"

/* Returns from the caller unless `call` succeeds. */
#define UL_HIP(call)                                                                                         \
    do {                                                                                                     \
        const hipError_t called = (call);                                                                    \
        if (called != hipSuccess) return called;                                                             \
    } while (0)

enum { THREADS = 256, MOST_THREADS = 512 }; /* in a block: of most kernels, and of those for rows */

/* Long sums are split among blocks. Their kernel then runs twice: for the parts, and with their totals. */
enum Stage { WHOLE, SUM_SPLITS, APPLY_SPLITS };

/* Memory that grows on demand and is kept for the next call. */
struct Buffer {
    void *memory;
    size_t bytes;
};

/* A device, held by one call at a time. */
struct Gpu {
    hipStream_t stream;
    int processors;
    Buffer scratch; /* for partial sums and packed factors */
    Buffer results, results_on_host;
};

hipError_t ul_reserve(Buffer *buffer, size_t bytes);

/* Copies the first `bytes` of `results` to `results_on_host`, and waits. */
hipError_t ul_fetch_results(Gpu *gpu, size_t bytes);

/* Merges `results`, which holds a tally for each of `outputs` roles from `first` on, for each block. */
hipError_t ul_collect_tallies(Gpu *gpu, const ul_job *job, int blocks, int first, int outputs,
                              ul_tally *tallies);

/* As many blocks as the device runs at once. Kernels loop over the rest of their work. */
template <auto KERNEL>
int ul_resident_blocks(const Gpu *gpu) {
    int each = 1;
    (void)hipOccupancyMaxActiveBlocksPerMultiprocessor(&each, KERNEL, THREADS, 0);
    return gpu->processors * (each > 0 ? each : 1);
}

hipError_t ul_gpu_sweep(Gpu *gpu, int count, const ul_sweep *sweeps, ul_findings *findings);
hipError_t ul_gpu_forward(Gpu *gpu, const ul_job *job, ul_tally *tallies);
hipError_t ul_gpu_backward(Gpu *gpu, const ul_job *job, ul_tally *tallies);
hipError_t ul_gpu_dot(Gpu *gpu, const ul_job *job, ul_tally *tallies);
bool ul_suits_tiles(const ul_job *job); /* else a contraction goes to ul_gpu_dot */
hipError_t ul_gpu_multiply(Gpu *gpu, const ul_job *job, ul_tally *tallies);

#endif
