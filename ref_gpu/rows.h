/*
 * The kernel for rows. A pass is a class with: NEEDS; the State of a row; `conclude`, which sums a row and
 * gives its state; `estimate`, for an element; `each_band`, which may also gather each element into sums for
 * its column; and `aside`, which runs rare work.
 */
#ifndef ULPIAN_REF_GPU_ROWS_H
#define ULPIAN_REF_GPU_ROWS_H

#include "ref_gpu/rows_team.h"
#include "ref_gpu/rows_worker.h"

/* What a crew's threads tell each other. */
struct CrewBoard {
    Copies inputs[2], candidate;
    uint32_t thresholds[3]; /* of the large output, then of the pass's own */
};

static_assert(MOST_CREWS * sizeof(CrewBoard) + sizeof(WarpSums<2>) + sizeof(ul_tally) +
                  2 * sizeof(uint64_t) /* mailboxes */
              < STATIC_BYTES);

template <class Pass, class S, bool CHECK>
__global__ UL_BOUNDS(ROW_THREADS, 1) void ul_rows_kernel(UL_ARGUMENT RowLaunch launch) {
    constexpr int INPUTS = Pass::NEEDS.inputs, OUTPUT = Pass::NEEDS.output;
    UL_DYNAMIC_SHARED(RowMemory, memory);
    __shared__ CrewBoard boards[MOST_CREWS];
    const RowLayout &layout = launch.layout;
    const Crew crew(layout);
    CrewBoard &board = boards[crew.index];
    if (ul_crew_thread(layout) == 0) {
        board = {};
        board.inputs[0].prepare(INPUTS), board.inputs[1].prepare(INPUTS), board.candidate.prepare(1);
    }
    RowParts<S::PARTED>::prepare();
    ul_tally tallies[Pass::OUTPUTS] = {};
    RowWorker<Pass, S> worker = {launch, memory.bytes, {launch, OUTPUT, tallies, board.thresholds}};
    Pass pass(launch, tallies + 1, board.thresholds + 1);
    __syncthreads();

    auto tile_of = [&](int round) { return RowTile<S, INPUTS>(crew, memory.bytes, round); };

    /* The first two rounds only ask for data. */
    FOR_ROLLED (int round = -2; (tile_of(round).number - crew.index) < layout.tiles; round++) {
        const auto next = tile_of(round + 1);
        if (round == -1) {
            next.request_statistics(launch);
            worker.load_parameters();
            __syncthreads();
        } else if (round >= 0) {
            const auto tile = tile_of(round);
            worker.sink.catch_up();
            board.inputs[round & 1].await(round / 2);
            int first = 0; /* A thread that is a whole team may have several rows. */
            do
                pass.template conclude<S>(RowTeam(crew, first, tile.rows), tile, worker.parameters(0),
                                          worker.states(tile));
            while (!S::PARTED && layout.team_width == 1 &&
                   (first += layout.crew_threads) + ul_crew_thread(layout) / 32 * 32 < tile.rows);
            crew.synchronize();
            next.request_statistics(launch);
            if (CHECK) board.candidate.await(round);
            if (CHECK && S::SIZE == 4 && round == 0) pass.aside([&] { worker.scout(crew, tile); });
            pass.each_band([&](Seat seat, auto gather) { worker.template apply<CHECK>(tile, seat, gather); });
            if (CHECK && worker.doubts & (worker.doubts - 1)) pass.aside([&] { worker.judge_doubts(tile); });
            worker.doubts = 1;
        }
        ul_await_copies();
        crew.synchronize();
        /* Each stream is left to another warp, from the last one down: those have the least to do next. */
        const int warps = Copies::BY_ONE_WARP ? layout.crew_threads / 32 : 1;
        FOR_ROLLED (int stream = INPUTS - (int)(~threadIdx.x / 32 & (warps - 1)); stream >= 0;
                    stream -= warps) {
            UL_KEEP_BRANCH();
            if (stream < INPUTS || (next.round >= 0 && CHECK))
                tile_of(stream < INPUTS ? round + 2 : round + 1)
                    .request(launch, stream, stream < INPUTS ? board.inputs[round & 1] : board.candidate);
        }
    }
    pass.finish(crew);
    worker.sink.finish(launch.own_tally(OUTPUT));
}

template <class Pass>
hipError_t ul_launch_rows(Gpu *gpu, const RowLaunch &launch) {
    gpu->route.taken |= launch.layout.parts > 1 ? UL_PATH_CLUSTERS : UL_PATH_ROWS;
    return ul_with_row_shape(launch, [&](auto shape) {
        using S = decltype(shape);
        const RowLayout &layout = launch.layout;
        const bool check = launch.port[Pass::NEEDS.output].check;
#ifdef __CUDACC__
        if constexpr (S::ALIGNED) {
            if (layout.parts > 1) {
                using Parted = typename S::Parted;
                const auto kernel =
                    check ? ul_rows_kernel<Pass, Parted, true> : ul_rows_kernel<Pass, Parted, false>;
                UL_HIP(UL_ALLOW_SHARED(kernel, layout.shared_bytes));
                return ul_launch_clusters(
                    {gpu, layout.clusters, layout.parts, ROW_THREADS, layout.shared_bytes}, kernel, launch);
            }
        }
#endif
        const auto kernel =
            check ? ul_rows_kernel<Pass, typename S::Checked, true> : ul_rows_kernel<Pass, S, false>;
        UL_HIP(UL_ALLOW_SHARED(kernel, layout.shared_bytes));
        hipLaunchKernelGGL(kernel, layout.blocks(), ROW_THREADS, layout.shared_bytes, gpu->stream, launch);
        return hipSuccess;
    });
}

#endif
