/*
 * How a block's threads lie over a job. A box is what they take in one step: a few groups, and for each
 * thread a packet of members. It is chosen so that every tensor is read in long runs, and few threads are
 * idle.
 */
#ifndef ULPIAN_REF_GPU_BOX_PLAN_H
#define ULPIAN_REF_GPU_BOX_PLAN_H

#include "ref_gpu/gpu.h"

constexpr int CUT_AXES = 4; /* of the groups, and of the members: a box is one element long on the others */
constexpr int MOST_STREAMS = 5, MOST_RUNS = 16;

/* Along one axis. A thread is at `its index / below % threads`, and its runs are `threads` apart. */
struct Cut {
    int threads, below, runs;
};

/* The groups or the members. */
struct CutSpace {
    const ulpian_space *space;
    int axis[ULPIAN_MAX_AXES]; /* the order of the walk, fastest first */
    Cut cut[CUT_AXES];
    int width; /* elements in a run. They lie along the space's innermost axis. */

    int step(int i) const {
        return axis[i] == space->rank - 1 ? width : 1;
    }

    int64_t extent(int i) const {
        return space->axis[axis[i]].extent / step(i);
    }

    int64_t stride(int i, int role) const {
        return space->axis[axis[i]].stride[role] * step(i);
    }
};

/* What a kernel does with a job. */
struct BoxNeeds {
    const ulpian_space *groups, *members;
    int width, runs;    /* of a packet */
    bool sums, applies; /* its two walks over the members */
    int blocks;         /* that run at once */

    /* The tensors that it reads or writes by packets. */
    struct Stream {
        int role, size;
        int visits; /* to each packet: 0 where the tensor is absent */
    } stream[MOST_STREAMS];
    int streams;

    void add(const ul_job *job, int role, int visits) {
        stream[streams++] = {role, ul_size(job->port[role].dtype), ul_present(&job->port[role]) ? visits : 0};
    }
};

struct BoxPlan {
    CutSpace groups, members;
    int64_t splits; /* of each group's boxes, among blocks */
};

BoxPlan ul_plan_boxes(const BoxNeeds &needs);

#endif
