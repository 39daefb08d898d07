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

constexpr int THREADS = 256, LARGEST_CLUSTER = 8;
constexpr int SHALLOW_DEPTH = 64; /* the longest sums that ul_gpu_shallow takes */
constexpr int MOST_SHARED_BYTES = 227 << 10, MOST_ARGUMENT_BYTES = 4096 - 8;

/* The roles that are as large as the problem. */
constexpr uint32_t LARGE = ULPIAN_BIT(ULPIAN_X) | ULPIAN_BIT(ULPIAN_DY) | ULPIAN_BIT(ULPIAN_Y) |
                           ULPIAN_BIT(ULPIAN_DX) | (ULPIAN_BIT(ULPIAN_D + 1) - ULPIAN_BIT(ULPIAN_A));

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
    ul_route route; /* of the current job. A launcher adds its path to `taken`. */
    int processors;
    int shared_bytes;  /* the most that a block can have */
    uint32_t launches; /* of the current product */
    Buffer scratch;    /* for partial sums and residues */
    Buffer results, results_on_host;
    int clusters[LARGEST_CLUSTER + 1]; /* see ul_resident_clusters */
    uint32_t counted_sizes;
};

hipError_t ul_reserve(Buffer *buffer, size_t bytes);

/* Copies the first `bytes` of `results` to `results_on_host`, and waits. */
hipError_t ul_fetch_results(Gpu *gpu, size_t bytes);

/* Room on the host, where `blocks` blocks write a tally for each role that is checked. */
hipError_t ul_reserve_tallies(Gpu *gpu, int blocks, ul_tally **tallies);

UL_DEVICE ul_tally *ul_own_tally(ul_tally *tallies, int role) {
    return &tallies[role * gridDim.x + blockIdx.x];
}

/* Waits, and merges what the blocks wrote. */
hipError_t ul_collect_tallies(Gpu *gpu, const ul_job *job, int blocks, ul_tally *tallies);

/* As many blocks as the device runs at once. Kernels loop over the rest of their work. */
template <auto KERNEL>
int ul_resident_blocks(const Gpu *gpu) {
    static const int each = [] {
        int blocks = 1;
        (void)hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, KERNEL, THREADS, 0);
        return blocks > 0 ? blocks : 1;
    }();
    return gpu->processors * each;
}

hipError_t ul_gpu_sweep(Gpu *gpu, int count, const ul_sweep *sweeps, ul_findings *findings);
hipError_t ul_gpu_forward(Gpu *gpu, const ul_job *job, ul_tally *tallies);
hipError_t ul_reduce_forward(Gpu *gpu, const ul_job *job, ul_tally *tallies); /* for any layout */
hipError_t ul_reduce_backward(Gpu *gpu, const ul_job *job, ul_tally *tallies);
bool ul_suits_rows(Gpu *gpu, const ul_job *job); /* the two ways to run UL_GRADIENTS */
hipError_t ul_gpu_rows(Gpu *gpu, const ul_job *job, ul_tally *tallies);
bool ul_suits_strips(const ul_job *job);
hipError_t ul_gpu_strips(Gpu *gpu, const ul_job *job, ul_tally *tallies);
hipError_t ul_gpu_dot(Gpu *gpu, const ul_job *job, ul_tally *tallies);
/* A job for ul_gpu_dot that is too long for one launch, and how to run it as two halves, each by `run`. */
bool ul_is_long_dot(const ul_job *job);
ulpian_status ul_run_halves(decltype(ul_engine::run_routed) run, const ulpian_device *device,
                            const ul_job *job, ul_route *route, ul_tally *tallies, ulpian_error *error);
bool ul_suits_shallow(const Gpu *gpu, const ul_job *job);
hipError_t ul_gpu_shallow(Gpu *gpu, const ul_job *job, ul_tally *tallies);
bool ul_suits_tiles(const ul_job *job); /* else a contraction goes to ul_gpu_dot */
hipError_t ul_gpu_multiply(Gpu *gpu, const ul_job *job, ul_tally *tallies);

#endif
