/* Takes a large matrix product by residues where that is faster, in regions that fit a fixed amount of
 * memory. */
#include "ref_gpu/residues_kernels.h"

#ifdef UL_HAS_MATRIX_UNIT
namespace {

constexpr size_t MOST_BYTES = ((size_t)512 << 20) / UL_SCALE_DOWN / UL_SCALE_DOWN;

/* Measured times, in those of a term on the float64 units: for one plane of a term, and of an element of a
 * factor or of d; and for starting a region's kernels. */
constexpr double TERM_COST = 0.034, ELEMENT_COST = 10.0 / UL_SCALE_DOWN;
constexpr double REGION_COST = 1.9e9 / UL_SCALE_DOWN / UL_SCALE_DOWN / UL_SCALE_DOWN;

/* What random bf16 takes. Where that many would not pay, the data is not looked at. */
constexpr int HOPED_MODULI = 10;

bool pays(const Product &p, const Region &region) {
    const auto rows = (double)ul_lesser(p.modes.count[M], (int64_t)region.panels[0] * PANEL);
    const auto columns = (double)ul_lesser(p.modes.count[N], (int64_t)region.panels[1] * PANEL);
    const double depth = p.modes.count[K];
    const double terms = rows * columns * depth;
    const double elements = (rows + columns) * depth + rows * columns;
    const double planes = region.factor_planes();
    return TERM_COST * terms * planes + ELEMENT_COST * elements * (planes + SUM_SQUARE) + REGION_COST < terms;
}

/* Cuts the longer side into one more equal part until a region fits. Returns whether such regions pay. */
bool size_regions(const Gpu *gpu, const Product &p, Region *region) {
    region->bounded = p.bounded;
    region->depth = (uint32_t)ul_ceil_div(p.modes.count[K], PANEL);
    for (int64_t parts[] = {1, 1};; parts[region->panels[1] > ul_greater(region->panels[0], PANELS_N)]++) {
        region->cover(ul_ceil_div(p.modes.count[M], parts[0]), ul_ceil_div(p.modes.count[N], parts[1]));
        if (region->bytes() <= MOST_BYTES) return gpu->route.forced == UL_PATH_RESIDUES || pays(p, *region);
        if (region->panels[0] == 1 && region->panels[1] == PANELS_N) return false;
    }
}

hipError_t find_ranges(Gpu *gpu, const Product &p, uint32_t batch, BitRange (&ranges)[2]) {
    UL_HIP(ul_reserve(&gpu->scratch, sizeof ranges));
    BitRange *there = (BitRange *)gpu->scratch.memory;
    UL_HIP(hipMemsetAsync(there, 0, sizeof ranges, gpu->stream));
    hipLaunchKernelGGL(ul_range_kernel, 2 * gpu->processors, THREADS, 0, gpu->stream, p, batch, there);
    UL_HIP(hipGetLastError());
    UL_HIP(hipMemcpyAsync(ranges, there, sizeof ranges, hipMemcpyDefault, gpu->stream));
    return hipStreamSynchronize(gpu->stream);
}

void multiply_region(Gpu *gpu, Product p, Region region, const bool (&is_cut)[2]) {
    const int64_t rows =
        ul_lesser(p.modes.count[M] - region.corner.first[M], (int64_t)region.panels[0] * PANEL);
    const int64_t columns =
        ul_lesser(p.modes.count[N] - region.corner.first[N], (int64_t)region.panels[1] * PANEL);
    region.cover(rows, columns);
    for (int side = 0; side < 2; side++)
        if (!is_cut[side])
            hipLaunchKernelGGL(ul_cut_kernel, 2 * gpu->processors, THREADS, 0, gpu->stream, p, region, side);
    hipLaunchKernelGGL(ul_planes_kernel, gpu->processors, THREADS + 32, sizeof(Ring<PanelSlot>), gpu->stream,
                       region);
    p.tiling.set(region.corner, 1, rows, columns);
    p.stage = WHOLE;
    ul_launch_units(gpu, p, p.tiling.all.value, [&](int blocks, const Product &part) {
        hipLaunchKernelGGL(ul_restore_kernel, blocks, MatrixTile::BLOCK, sizeof(MatrixTile::Memory),
                           gpu->stream, part, region);
    });
}

} // namespace

bool ul_may_suit_residues(const Gpu *gpu, const Product &p) {
    Region region = {{HOPED_MODULI}};
    return p.modes.count[K] <= MOST_RESIDUE_DEPTH && size_regions(gpu, p, &region);
}

hipError_t ul_multiply_by_residues(Gpu *gpu, const Product &p, uint32_t batch, bool *done) {
    BitRange ranges[2] = {};
    *done = false;
    UL_HIP(find_ranges(gpu, p, batch, ranges));
    Region region = {ul_choose_moduli(ranges[0], ranges[1], p.modes.count[K])};
    const float largest = fmaxf(ul_float(ranges[0].largest), ul_float(ranges[1].largest));
    if (region.moduli.count == 0 || (p.bounded && largest > LARGEST_FOR_BF16) ||
        !size_regions(gpu, p, &region))
        return hipSuccess;
    if (ul_reserve(&gpu->scratch, region.bytes()) != hipSuccess) {
        (void)hipGetLastError(); /* the other way needs no memory */
        return hipSuccess;
    }
    *done = true;
    gpu->route.taken |= UL_PATH_RESIDUES;
    UL_HIP(UL_ALLOW_SHARED(ul_planes_kernel, sizeof(Ring<PanelSlot>)));
    UL_HIP(UL_ALLOW_SHARED(ul_restore_kernel, sizeof(MatrixTile::Memory)));
    region.factors[0] = (Panel *)gpu->scratch.memory;
    region.factors[1] = region.factors[0] + region.factor_panels(0);
    region.sums = (uint4 *)(region.factors[1] + region.factor_panels(1));

    /* To and fro, so that each region shares a factor with the one before. */
    const uint32_t height = region.panels[0] * PANEL;
    const uint32_t width = region.panels[1] * PANEL;
    const uint32_t across = (uint32_t)ul_ceil_div(p.modes.count[N], width);
    for (uint32_t i = 0; i * height < p.modes.count[M]; i++) {
        for (uint32_t j = 0; j < across; j++) {
            region.corner = {{batch, i * height, (i % 2 ? across - 1 - j : j) * width, 0}, 0};
            multiply_region(gpu, p, region, {j > 0, j == 0 && i > 0});
        }
    }
    return hipSuccess;
}
#endif
