/*
 * NVIDIA's clusters, from sm_90 on: a few blocks that run at once, and can write to each other's shared
 * memory. Elsewhere there are none.
 */
#ifndef ULPIAN_REF_GPU_CLUSTER_H
#define ULPIAN_REF_GPU_CLUSTER_H

#include "ref_gpu/gate.h"

/* What one block tells the others. */
struct alignas(16) Message {
    double of[4];
};

#ifdef __CUDACC__
/* How many clusters of `size` blocks run at once, if each block takes a whole processor. */
int ul_resident_clusters(Gpu *gpu, int size);

struct ClusterLaunch : cudaLaunchConfig_t {
    cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};

    ClusterLaunch(const Gpu *gpu, int clusters, int blocks, int threads, int shared_bytes)
        : cudaLaunchConfig_t{
              dim3(clusters * blocks), dim3(threads), (size_t)shared_bytes, gpu->stream, &size, 1} {
        size.val.clusterDim = {(unsigned)blocks, 1, 1};
    }
};

template <class Argument>
hipError_t ul_launch_clusters(const ClusterLaunch &launch, void (*kernel)(Argument),
                              const Argument &argument) {
    return cudaLaunchKernelEx(&launch, kernel, argument);
}

UL_DEVICE int ul_cluster_number() {
    int number = 0;
    UL_SM90_ASM("mov.u32 %0, %%clusterid.x;" : "=r"(number));
    return number;
}

UL_DEVICE int ul_cluster_rank() {
    int rank = 0;
    UL_SM90_ASM("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

/* A gate for messages. It lives at the same place in every block's shared memory, as they do. */
struct Mailbox : Gate {
    /* By all threads of the cluster, once each block has prepared its mailboxes for one arrival. */
    static UL_DEVICE void open_all() {
        UL_GATE_ASM("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;" ::);
    }

    /* By one thread in each round. */
    UL_DEVICE void expect(int messages) {
        UL_GATE_ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(this)),
                    "r"(messages * (int)sizeof(Message)));
    }

    UL_DEVICE void send(int rank, Message *to, const Message &message) {
        UL_GATE_ASM(
            "{.reg .u32 to, gate; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 gate, %1, %2;"
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 [to], {%3, %4}, [gate];"
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 [to+16], {%5, %6}, [gate];"
            "}" ::"r"(shared(to)),
            "r"(shared(this)), "r"(rank), "d"(message.of[0]), "d"(message.of[1]), "d"(message.of[2]),
            "d"(message.of[3]));
    }

    UL_DEVICE void receive(uint32_t round) const {
        UL_GATE_ASM("{.reg .pred open;"
                    "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 open, [%0], %1;"
                    "@!open bra again;}" ::"r"(shared(this)),
                    "r"(round % 2));
    }
};
#else
inline int ul_resident_clusters(Gpu *, int) {
    return 0;
}
#endif

#endif
