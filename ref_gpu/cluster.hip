/* Asks the device how many clusters it can run. */
#include "ref_gpu/cluster.h"

#ifdef __CUDACC__
namespace {

__global__ void probe_kernel() {}

int count_clusters(const Gpu *gpu, int size) {
    const ClusterLaunch launch(gpu, gpu->processors, size, THREADS, gpu->shared_bytes);
    cudaFuncAttributes attributes;
    int count = 0;
    const bool has = cudaFuncGetAttributes(&attributes, probe_kernel) == cudaSuccess &&
                     attributes.ptxVersion >= 90 &&
                     UL_ALLOW_SHARED(probe_kernel, gpu->shared_bytes) == cudaSuccess &&
                     cudaOccupancyMaxActiveClusters(&count, probe_kernel, &launch) == cudaSuccess;
    if (!has) (void)cudaGetLastError();
    return has ? count : 0;
}

} // namespace

int ul_resident_clusters(Gpu *gpu, int size) {
    if (!(gpu->counted_sizes >> size & 1)) gpu->clusters[size] = count_clusters(gpu, size);
    gpu->counted_sizes |= 1U << size;
    return gpu->clusters[size];
}
#endif
