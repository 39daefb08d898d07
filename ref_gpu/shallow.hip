/*
 * A contraction with short sums and no large matrices: outer and Hadamard products, or many small matrices. A
 * thread takes four elements of d through all of their terms, and the cache does the sharing.
 */
#include "ref_gpu/boxes.h"
#include "ref_gpu/sink.h"
#include "ref_gpu/terms.h"

namespace {

constexpr int TENSORS = ULPIAN_D + 1 - ULPIAN_A, C = ULPIAN_C - ULPIAN_A, D = ULPIAN_D - ULPIAN_A;

struct Shallow {
    ul_model model;
    ul_port port[TENSORS];
    ul_grid grid;
    Boxes<TENSORS, ULPIAN_MAX_RANK> boxes; /* of d */
    int depth;
    int64_t term[SHALLOW_DEPTH][FACTORS]; /* offsets */
    ul_tally *tallies;

    template <ulpian_dtype TYPE>
    UL_DEVICE Packet<1, QUAD, TYPE> load(int slot, const Place<TENSORS> &at, int64_t more = 0,
                                         bool ones = false) const {
        Packet<1, QUAD, TYPE> four;
        four.template load<AGAIN>(
            port[slot], at.offset[slot] + more, [&](int i) { return boxes.run_offset[slot][i]; }, at.runs,
            ones);
        return four;
    }
};

/* With a TYPE, there are two factors, both have it, and neither may be flushed. */
template <ulpian_dtype TYPE>
UL_DEVICE void add_terms(const Shallow &job, const Place<TENSORS> &at, Terms (&sums)[QUAD]) {
    constexpr bool PLAIN = TYPE != ULPIAN_NONE;
    _Pragma("unroll 4") for (int k = 0; k < job.depth; k++) {
        auto factor = [&](int f) {
            const bool present = PLAIN ? f < 2 : ul_present(&job.port[f]);
            return job.load<TYPE>(f, at.with(present ? at.runs : 0), job.term[k][f], f > 0);
        };
        const auto a = factor(0), b = factor(1), b2 = factor(2);
        UNROLLED (i, QUAD)
            sums[i].add(job.model, !PLAIN && job.model.fragile > 0, a[i], b[i], PLAIN ? 1 : b2[i]);
    }
}

template <ulpian_dtype TYPE>
__global__ UL_BOUNDS(THREADS, 2) void shallow_kernel(UL_ARGUMENT Shallow job) {
    auto seat = job.boxes.seat();
    if ((int)threadIdx.x >= job.boxes.threads) seat.runs = 0;
    ul_tally tally = {};
    Sink sink = {job.port[D], job.grid, &tally};
    for (int64_t box = blockIdx.x; box < job.boxes.count; box += gridDim.x) {
        const Place<TENSORS> at = job.boxes.place(seat, box);
        constexpr ulpian_dtype OTHERS = TYPE == ULPIAN_NONE ? ULPIAN_NONE : MIXED;
        const auto c = job.load<OTHERS>(C, at.with(ul_present(&job.port[C]) ? at.runs : 0));
        const auto got = job.load<OTHERS>(D, at.with(sink.port.check ? at.runs : 0));
        Terms sums[QUAD] = {};
        if (at.runs == ul_first(QUAD))
            add_terms<TYPE>(job, at.with(ul_first(QUAD)), sums);
        else if (at.runs)
            add_terms<TYPE>(job, at, sums);
        ul_estimate expected[QUAD];
        UNROLLED (i, QUAD)
            expected[i] = sums[i].finish(job.model, c[i]);
        sink.put<false>(
            sink.port.dtype, expected, at.runs,
            [&](int i) { return at.offset[D] + job.boxes.run_offset[D][i]; }, ul_quad_of(got));
    }
    sink.finish(ul_own_tally(job.tallies, ULPIAN_D));
}

void list_terms(const ulpian_space &members, Shallow *s) {
    s->depth = (int)members.count;
    for (int k = 0; k < s->depth; k++) {
        int64_t rest = k;
        for (int i = members.rank - 1; i >= 0; rest /= members.axis[i--].extent)
            for (int f = 0; f < FACTORS; f++)
                s->term[k][f] += rest % members.axis[i].extent * members.axis[i].stride[ULPIAN_A + f];
    }
}

template <ulpian_dtype TYPE>
hipError_t launch(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    static_assert(sizeof(Shallow) <= MOST_ARGUMENT_BYTES);
    const int resident = ul_resident_blocks<shallow_kernel<TYPE>>(gpu);
    Shallow s = {job->model};
    memcpy(s.port, &job->port[ULPIAN_A], sizeof s.port);
    s.grid = ul_port_grid(&s.port[D]);
    list_terms(job->members, &s);

    /* To the planner, d is the members of one group. */
    static const ulpian_space one = {1, 1, {{1, {}}}};
    BoxNeeds needs = {&one, &job->groups, 1, QUAD, false, true, resident};
    for (int role = ULPIAN_A; role <= ULPIAN_D; role++)
        needs.add(job, role, role < ULPIAN_C ? s.depth : 1);
    s.boxes.set(ul_plan_boxes(needs).members, needs);

    const int blocks = (int)ul_lesser(resident, s.boxes.count);
    UL_HIP(ul_reserve_tallies(gpu, blocks, &s.tallies));
    hipLaunchKernelGGL(shallow_kernel<TYPE>, blocks, THREADS, 0, gpu->stream, s);
    return ul_collect_tallies(gpu, job, blocks, tallies);
}

} // namespace

/* A tile takes a processor as long as about 30,000 terms do here, and an element's ending as long as 6. */
bool ul_suits_shallow(const Gpu *gpu, const ul_job *job) {
    if (job->members.count > SHALLOW_DEPTH) return false;
    const double terms = (double)job->m.count * (double)job->n.count * (double)(job->members.count + 6);
    return !ul_suits_tiles(job) ||
           (job->batch.count > gpu->processors && job->m.count * job->n.count <= 1024 && terms < 30000);
}

hipError_t ul_gpu_shallow(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    const ul_port *port = job->port;
    const bool plain = port[ULPIAN_A].dtype == port[ULPIAN_B].dtype && !ul_present(&port[ULPIAN_B2]) &&
                       port[ULPIAN_C].dtype != ULPIAN_F64 && port[ULPIAN_D].dtype != ULPIAN_F64 &&
                       job->model.fragile == 0;
    switch (plain ? port[ULPIAN_A].dtype : ULPIAN_NONE) {
    case ULPIAN_F32: return launch<ULPIAN_F32>(gpu, job, tallies);
    case ULPIAN_F16: return launch<ULPIAN_F16>(gpu, job, tallies);
    case ULPIAN_BF16: return launch<ULPIAN_BF16>(gpu, job, tallies);
    default: return launch<ULPIAN_NONE>(gpu, job, tallies);
    }
}
