/* Launches a batch of matrix products. A product of few deep tiles is split along the depth. */
#include "ref_gpu/multiply_ahead.h"
#include "ref_gpu/multiply_layout.h"
#include "ref_gpu/multiply_plain.h"

namespace {

constexpr int64_t LEAST_SPLIT_DEPTH = 512;

/* What comes back: a flag and the thresholds, then a tally for each block. */
struct Results {
    int64_t out_of_range;
    uint32_t thresholds[2];
    ul_tally tallies[1];
};

/* c and the candidate come through the ring as floats. */
Ending choose_ending(const Product &p) {
    const ul_port &c = p.port(ULPIAN_C);
    const ul_port &d = p.port(ULPIAN_D);
    if (c.dtype == ULPIAN_F64 || (d.check && d.dtype == ULPIAN_F64)) return SINK_ALL;
    if (!d.check) return STORE;
    if (ul_present(&c)) return SCREEN_WITH_C;
    return ul_size(d.dtype) == 2 ? SCREEN_16_BIT : SCREEN;
}

template <class Tile>
Product plan(const ul_job *job, int resident) {
    const int64_t depth = job->members.count;
    Product p = {job->model, ul_make_ordinary_product(&job->model),
                 (float)(LEAST_MEAN_SQUARE * job->model.count), ul_port_grid(&job->port[ULPIAN_D])};
    ul_lay_out(&p, job);
    const int64_t splits = ul_greater(ul_lesser(resident / p.tiling.all.value, depth / LEAST_SPLIT_DEPTH), 1);
    p.split_depth = (uint32_t)(ul_ceil_div(depth, splits * Tile::DEPTH) * Tile::DEPTH);
    p.splits = (uint32_t)ul_ceil_div(depth, p.split_depth);
    p.bounded = job->bounded;
    p.ending = choose_ending(p);
    p.by_ring[0] = p.ending != SINK_ALL && ul_present(&p.port(ULPIAN_C));
    p.by_ring[1] = p.ending != SINK_ALL && p.port(ULPIAN_D).check;
    return p;
}

template <class Tile>
__global__ UL_BOUNDS(Tile::BLOCK, 1) void multiply_kernel(UL_ARGUMENT Product p) {
    UL_DYNAMIC_SHARED(typename Tile::Memory, memory);
    ul_tally tally = {};
    ul_multiply(p, memory, &tally);
    ul_report_block(p, tally);
}

template <class Tile>
void launch(Gpu *gpu, Product p, Stage stage) {
    p.stage = stage;
    if (stage == SUM_SPLITS) p.by_ring[0] = p.by_ring[1] = false;
    ul_launch_units(gpu, p, p.tiling.all.value * (stage == SUM_SPLITS ? p.splits : 1),
                    [&](int blocks, const Product &part) {
                        hipLaunchKernelGGL(multiply_kernel<Tile>, blocks, Tile::BLOCK,
                                           sizeof(typename Tile::Memory), gpu->stream, part);
                    });
}

template <class Tile>
hipError_t launch_all(Gpu *gpu, Product p) {
    if (p.splits > 1) {
        UL_HIP(ul_reserve(&gpu->scratch,
                          (size_t)p.splits * p.tiling.all.value * TILE_M * TILE_N * sizeof(double2)));
        p.partial = (double2 *)gpu->scratch.memory;
        launch<Tile>(gpu, p, SUM_SPLITS);
        launch<Tile>(gpu, p, APPLY_SPLITS);
        return hipSuccess;
    }
    if constexpr (!std::is_same_v<Tile, PlainTile>) {
        if (ul_may_suit_residues(gpu, p)) {
            for (uint32_t batch = 0; batch < p.modes.count[BATCH]; batch++) {
                bool done = false;
                UL_HIP(ul_multiply_by_residues(gpu, p, batch, &done));
                p.tiling.set({{batch, 0, 0, 0}, 0}, 1, p.modes.count[M], p.modes.count[N]);
                if (!done) launch<Tile>(gpu, p, WHOLE);
            }
            return hipSuccess;
        }
    }
    launch<Tile>(gpu, p, WHOLE);
    return hipSuccess;
}

template <class Tile>
hipError_t multiply_with(Gpu *gpu, const ul_job *job, ul_tally *tally, bool *out_of_range) {
    /* One block takes all of a processor's registers. */
    Product p = plan<Tile>(job, gpu->processors);
    const int64_t blocks = ul_lesser(gpu->processors, p.tiling.all.value);
    const size_t result_bytes = sizeof(Results) + (size_t)blocks * sizeof(ul_tally);
    const bool check = job->port[ULPIAN_D].check;
    UL_HIP(ul_reserve(&gpu->results, result_bytes));
    p.out_of_range = &((Results *)gpu->results.memory)->out_of_range;
    p.thresholds = ((Results *)gpu->results.memory)->thresholds;
    gpu->launches = 0;
    gpu->route.taken |= std::is_same_v<Tile, PlainTile> ? UL_PATH_PLAIN_TILES : UL_PATH_MATRIX_TILES;
    p.tallies = ((Results *)gpu->results.memory)->tallies;
    if (check) UL_HIP(hipMemsetAsync(gpu->results.memory, 0, result_bytes, gpu->stream));
    UL_HIP(launch_all<Tile>(gpu, p));
    UL_HIP(hipGetLastError());
    UL_HIP(ul_fetch_results(gpu, check ? result_bytes : 0));
    const Results *results = (const Results *)gpu->results_on_host.memory;
    const ul_tally *parts = (const ul_tally *)((const char *)results + offsetof(Results, tallies));
    *out_of_range = check && results->out_of_range;
    *tally = ul_tally{};
    for (int block = 0; block < blocks && check; block++)
        ul_tally_merge(tally, &parts[block]);
    return hipSuccess;
}

/* The plain tile also takes over where the bf16 squares turn out to have left their range. */
hipError_t multiply(Gpu *gpu, const ul_job *job, ul_tally *tally) {
    bool out_of_range = false;
#ifdef UL_HAS_MATRIX_UNIT
    const ul_port *port = job->port;
    bool suits = !ul_present(&port[ULPIAN_B2]) && !port[ULPIAN_D].bounds && !port[ULPIAN_D].map;
    suits &= port[ULPIAN_A].dtype != ULPIAN_F64 && port[ULPIAN_B].dtype != ULPIAN_F64;
    /* Factors that small have no square in bf16 anyway, and a longer sum would stall in float32. */
    suits &= !job->bounded || (job->model.fragile_size < 0x1p-64 && job->members.count <= 1 << 20);
    suits &= gpu->route.forced != UL_PATH_PLAIN_TILES;
    if (suits && ul_has_matrix_unit(multiply_kernel<MatrixTile>, sizeof(MatrixTile::Memory))) {
        UL_HIP(multiply_with<MatrixTile>(gpu, job, tally, &out_of_range));
        if (!out_of_range) return hipSuccess;
    }
#endif
    UL_HIP(UL_ALLOW_SHARED(multiply_kernel<PlainTile>, sizeof(PlainTile::Memory)));
    return multiply_with<PlainTile>(gpu, job, tally, &out_of_range);
}

} // namespace

/* Thin products would leave most of a tile empty, and small deep ones would mostly multiply padding. */
bool ul_suits_tiles(const ul_job *job) {
    const int64_t outputs = job->m.count * job->n.count;
    const bool thin =
        job->m.count < 4 || job->n.count < 4 || outputs < (job->members.count > 1 << 17 ? 4096 : 128);
    const int64_t tiles = job->batch.count * ul_count_tiles(job->m.count, job->n.count);
    if (thin || std::max({tiles, job->m.count, job->n.count, job->members.count}) > INT32_MAX) return false;
    /* A gathered b * b2 no longer shows which of the two was flushed. */
    return job->members.count > 0 && !(job->model.fragile > 0 && ul_present(&job->port[ULPIAN_B2]));
}

hipError_t ul_gpu_multiply(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    ul_tally tally;
    UL_HIP(multiply(gpu, job, &tally));
    if (tallies) ul_tally_merge(&tallies[ULPIAN_D], &tally);
    return hipSuccess;
}
