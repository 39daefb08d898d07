/* The GPU module's entry points: devices, memory, and which kernel takes a job. */
#include "ref_gpu/gpu.h"
#include "ref_gpu/targets.h"

#include <pthread.h>
#include <stdio.h>

namespace {

Gpu gpus[UL_MOST_GPUS];
int gpu_count;

struct Lock {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
} locks[UL_MOST_GPUS];

ulpian_status report(hipError_t code, const char *what, ulpian_error *error) {
    if (code == hipSuccess) return ULPIAN_OK;
    (void)hipGetLastError();
    if (error)
        snprintf(error->message, sizeof error->message, "%s on the GPU: %s", what, hipGetErrorString(code));
    return code == hipErrorOutOfMemory ? ULPIAN_NO_MEMORY : ULPIAN_FAILED;
}

hipError_t measure(Gpu *gpu, int index) {
    UL_HIP(ul_find_code(index));
    UL_HIP(hipDeviceGetAttribute(&gpu->shared_bytes, hipDeviceAttributeMaxSharedMemoryPerBlock, index));
    gpu->shared_bytes = (int)ul_lesser(gpu->shared_bytes, MOST_SHARED_BYTES);
    return hipDeviceGetAttribute(&gpu->processors, hipDeviceAttributeMultiprocessorCount, index);
}

/* Runs `work` with the device current and held, and leaves the caller's current device as it was. */
template <class Work>
ulpian_status on_device(const ulpian_device *device, const char *what, ulpian_error *error, Work work) {
    if (device->index < 0 || device->index >= gpu_count) {
        if (error)
            snprintf(error->message, sizeof error->message,
                     "there is no GPU %d: this machine has %d, counted from 0", device->index, gpu_count);
        return ULPIAN_NO_DEVICE;
    }
    Gpu *gpu = &gpus[device->index];
    int previous = device->index;
    pthread_mutex_lock(&locks[device->index].mutex);
    gpu->stream = (hipStream_t)device->stream;
    const hipError_t code = [&] {
        UL_HIP(hipGetDevice(&previous));
        UL_HIP(hipSetDevice(device->index));
        if (!gpu->processors) UL_HIP(measure(gpu, device->index));
        return work(gpu);
    }();
    pthread_mutex_unlock(&locks[device->index].mutex);
    if (previous != device->index) (void)hipSetDevice(previous);
    return ul_means_no_code(code) ? ul_explain_no_code(device->index, code, error)
                                  : report(code, what, error);
}

ulpian_status probe(ulpian_error *error) {
    const hipError_t code = hipGetDeviceCount(&gpu_count);
    gpu_count = code == hipSuccess ? (int)ul_lesser(gpu_count, UL_MOST_GPUS) : 0;
    if (gpu_count > 0) return ULPIAN_OK;
    snprintf(error->message, sizeof error->message, "%s",
             code == hipSuccess ? "no device" : hipGetErrorString(code));
    return ULPIAN_NO_DEVICE;
}

ulpian_status query(const ulpian_device *device, ulpian_device_info *info, ulpian_error *error) {
    const ulpian_status status = on_device(device, "opening the device", error, [&](Gpu *) {
        hipDeviceProp_t properties;
        UL_HIP(hipGetDeviceProperties(&properties, device->index));
        snprintf(info->name, sizeof info->name, "%s", properties.name);
        snprintf(info->runtime, sizeof info->runtime, "%s", UL_RUNTIME_NAME);
        return hipMemGetInfo(&info->free_bytes, &info->total_bytes);
    });
    return status == ULPIAN_OK ? report(hipSetDevice(device->index), "opening the device", error) : status;
}

ulpian_status alloc(const ulpian_device *device, size_t bytes, void **memory, ulpian_error *error) {
    char what[64];
    snprintf(what, sizeof what, "allocating %zu bytes", bytes);
    return on_device(device, what, error, [&](Gpu *) { return hipMalloc(memory, bytes ? bytes : 1); });
}

void release(const ulpian_device *device, void *memory) {
    on_device(device, "freeing", nullptr, [&](Gpu *) { return hipFree(memory); });
}

ulpian_status copy(const ulpian_device *device, void *to, const void *from, size_t bytes,
                   ulpian_error *error) {
    return on_device(device, "copying", error, [&](Gpu *gpu) {
        UL_HIP(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, gpu->stream));
        return hipStreamSynchronize(gpu->stream);
    });
}

ulpian_status set(const ulpian_device *device, void *memory, int byte, size_t bytes, ulpian_error *error) {
    return on_device(device, "setting memory", error,
                     [&](Gpu *gpu) { return hipMemsetAsync(memory, byte, bytes, gpu->stream); });
}

ulpian_status synchronize(const ulpian_device *device, ulpian_error *error) {
    return on_device(device, "waiting for work", error, [](Gpu *) { return hipDeviceSynchronize(); });
}

ulpian_status sweep(const ulpian_device *device, int count, const ul_sweep *sweeps, ul_findings *findings,
                    ulpian_error *error) {
    return on_device(device, "going over a tensor", error,
                     [&](Gpu *gpu) { return ul_gpu_sweep(gpu, count, sweeps, findings); });
}

hipError_t dispatch(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    switch (job->pass) {
    case UL_FORWARD: return ul_gpu_forward(gpu, job, tallies);
    case UL_GRADIENTS:
        if (!(gpu->route.forced == UL_PATH_STRIPS && ul_suits_strips(job)) && ul_suits_rows(gpu, job))
            return ul_gpu_rows(gpu, job, tallies);
        gpu->route.taken |= UL_PATH_STRIPS;
        return ul_gpu_strips(gpu, job, tallies);
    case UL_CONTRACT:
        if (!ul_suits_shallow(gpu, job))
            return (ul_suits_tiles(job) ? ul_gpu_multiply : ul_gpu_dot)(gpu, job, tallies);
        gpu->route.taken |= UL_PATH_SHALLOW;
        return ul_gpu_shallow(gpu, job, tallies);
    default: return ul_reduce_backward(gpu, job, tallies);
    }
}

ulpian_status run_routed(const ulpian_device *device, const ul_job *job, ul_route *route, ul_tally *tallies,
                         ulpian_error *error) {
    if (ul_is_long_dot(job)) return ul_run_halves(run_routed, device, job, route, tallies, error);
    return on_device(device, "computing the reference", error, [&](Gpu *gpu) {
        gpu->route = *route;
        const hipError_t code = dispatch(gpu, job, tallies);
        *route = gpu->route;
        gpu->route = {};
        return code;
    });
}

bool joins(const ulpian_device *device, const ul_job *job) {
    bool suits = false;
    on_device(device, "planning", nullptr, [&](Gpu *gpu) {
        suits = ul_suits_rows(gpu, job) || ul_suits_strips(job);
        return hipSuccess;
    });
    return suits;
}

template <class Free, class Allocate>
hipError_t grow(Buffer *buffer, size_t bytes, Free free_memory, Allocate allocate) {
    if (bytes <= buffer->bytes) return hipSuccess;
    void *old = buffer->memory;
    *buffer = Buffer{};
    if (old) UL_HIP(free_memory(old));
    const size_t rounded = (size_t)ul_ceil_div((int64_t)bytes, 2 << 20) * (2 << 20);
    UL_HIP(allocate(&buffer->memory, rounded));
    buffer->bytes = rounded;
    return hipSuccess;
}

hipError_t reserve_on_host(Gpu *gpu, size_t bytes) {
    return grow(&gpu->results_on_host, bytes, hipHostFree,
                [](void **memory, size_t size) { return hipHostMalloc(memory, size, 0); });
}

} // namespace

hipError_t ul_reserve(Buffer *buffer, size_t bytes) {
    return grow(buffer, bytes, hipFree, [](void **memory, size_t size) { return hipMalloc(memory, size); });
}

hipError_t ul_fetch_results(Gpu *gpu, size_t bytes) {
    UL_HIP(reserve_on_host(gpu, bytes));
    if (bytes)
        UL_HIP(hipMemcpyAsync(gpu->results_on_host.memory, gpu->results.memory, bytes, hipMemcpyDefault,
                              gpu->stream));
    return hipStreamSynchronize(gpu->stream);
}

hipError_t ul_reserve_tallies(Gpu *gpu, int blocks, ul_tally **tallies) {
    UL_HIP(reserve_on_host(gpu, (size_t)blocks * ULPIAN_ROLES * sizeof(ul_tally)));
    *tallies = (ul_tally *)gpu->results_on_host.memory;
    return hipSuccess;
}

hipError_t ul_collect_tallies(Gpu *gpu, const ul_job *job, int blocks, ul_tally *tallies) {
    UL_HIP(hipGetLastError());
    UL_HIP(hipStreamSynchronize(gpu->stream));
    const ul_tally *parts = (const ul_tally *)gpu->results_on_host.memory;
    for (int role = 0; role < ULPIAN_ROLES; role++)
        for (int block = 0; block < blocks && job->port[role].check; block++)
            ul_tally_merge(&tallies[role], &parts[role * blocks + block]);
    return hipSuccess;
}

extern "C" ULPIAN_API const ul_engine *ulpian_gpu_engine(void) {
    static const ul_engine engine = {UL_ENGINE_ABI, probe,       query, alloc,   release, copy,
                                     set,           synchronize, sweep, nullptr, joins,   run_routed};
    return &engine;
}
