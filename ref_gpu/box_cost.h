/* What it costs to walk a job in boxes of a given shape. */
#ifndef ULPIAN_REF_GPU_BOX_COST_H
#define ULPIAN_REF_GPU_BOX_COST_H

#include "ref_gpu/box_plan.h"
#include "ref_gpu/element.h"

#include <algorithm>

constexpr int BOX_AXES = 2 * CUT_AXES; /* the groups' that may be cut, then the members' */

struct Box {
    int threads[BOX_AXES], runs[BOX_AXES];
    double in_warp[BOX_AXES]; /* threads */
    double teams = 1, lanes = 1, packet = 1;
    double panels, steps; /* the boxes across all groups, and across all members */
    double full = 1;      /* the share of packets that have all their runs */
};

/* How a tensor lies along those axes, in bytes. */
struct Footprint {
    int axes, run, align;
    double stride[BOX_AXES];
    uint8_t order[BOX_AXES]; /* by stride */
    int visits;
    bool large;
    uint32_t same_bank = 0,
             same_channel = 0; /* a bit for each axis whose steps stay in one, of L1 and of memory */

    /* How many aligned pieces of `bytes` are expected to hold a part that is `length(a)` long on each axis.
     */
    template <class Length>
    double pieces(int bytes, Length length) const {
        double span = run;
        double apart = 1;
        for (int i = 0; i < axes; i++) {
            const int a = order[i];
            if (stride[a] - span < bytes)
                span += (length(a) - 1) * stride[a];
            else
                apart *= length(a);
        }
        const int64_t all = (int64_t)span | align | bytes;
        return apart * (1 + (span - (double)(all & -all)) / bytes);
    }
};

struct BoxCost {
    double cycles; /* for each of the blocks that run at once */
    int64_t splits;
};

/*
 * In cycles of an H100's processor. The weights were fitted to the times of many boxes on the random layouts
 * of tools/bench_layouts.py. They decide only which box is taken.
 */
inline BoxCost ul_cost_of(const Box &box, const BoxNeeds &needs, const Footprint *tensors, int count) {
    constexpr double APPLY = 95, SUM = 70, MASKED = 0.55; /* for each element of a packet */
    constexpr double STEP = 600, GROUP = 3200, LAUNCHES = 7000;
    constexpr double LINE = 0.5, COLLISION = 0.45;           /* that a warp asks L1 for */
    constexpr double SECTOR = 0.65, BURST = 1.1, PAGE = 3.2; /* that a box has of L2 and of memory */
    constexpr double QUEUED = 8;                             /* for each thread's turn at one channel */
    constexpr double AGAIN = 5.5, CACHE_BYTES = 80 << 20;    /* beyond which nothing is found again */

    const double warps = ceil(box.teams * box.lanes / 32);
    const double elements = ceil(box.packet * needs.width / QUAD) * QUAD;
    const double issue =
        (needs.applies * APPLY + needs.sums * SUM) * elements * (1 + MASKED * (1 - box.full)) +
        (needs.applies + needs.sums) * STEP;
    double lines = 0, memory = 0, twice = 0, waiting = 0;
    auto in_box = [&](int a) { return (double)(box.threads[a] * box.runs[a]); };
    for (const Footprint *t = tensors; t < tensors + count; t++) {
        double collisions = 1, queue = 1;
        for (int a = 0; a < t->axes; a++) {
            collisions *= t->same_bank >> a & 1 ? box.in_warp[a] : 1;
            queue *= t->same_channel >> a & 1 ? box.threads[a] : 1;
        }
        const double asked = t->pieces(128, [&](int a) { return box.in_warp[a]; });
        lines += t->visits * warps * box.packet * (LINE * asked + COLLISION * collisions);
        memory += SECTOR * t->visits * t->pieces(32, in_box);
        if (!t->large) continue;
        waiting += QUEUED * t->visits * queue;
        const double bursts = t->pieces(64, in_box);
        memory += BURST * bursts + PAGE * t->pieces(1024, in_box);
        if (needs.sums && t->visits > 1) twice += bursts;
    }
    /* The three overlap in part. `missed` of what is read twice has left the cache by then. */
    auto step = [&](double missed) {
        const double far = memory + AGAIN * missed * twice;
        return sqrt(issue * issue + lines * lines + far * far) + waiting;
    };
    const double held = ul_min(64 * twice * box.steps * needs.blocks / CACHE_BYTES, 1);
    BoxCost least = {ceil(box.panels / needs.blocks) * (GROUP + box.steps * step(held * held)), 1};
    /* Splits fill whole rounds of the blocks. Each round's partial sums take memory. */
    for (int rounds = 1; rounds <= 8 && rounds * box.teams <= 4 * THREADS; rounds++) {
        const double splits = ul_min(floor(rounds * needs.blocks / box.panels), box.steps);
        if (splits < 2) continue;
        const double each = (1 + needs.sums) * GROUP + ceil(box.steps / splits) * step(1);
        const double cycles = ceil(box.panels * splits / needs.blocks) * each + needs.sums * LAUNCHES;
        if (cycles < least.cycles) least = {cycles, (int64_t)splits};
    }
    return least;
}

#endif
