/*
 * The backward pass over rows too wide for shared memory. A first pass sums the rows. Then a block takes a
 * strip of columns down some of them, for dx and the columns' sums. If those are all the rows, it also
 * finishes dscale and dbias, which are as large as x in one huge group.
 */
#include "ref_gpu/rows_gradient.h"

#include <initializer_list>

namespace {

constexpr int STRIP_COLUMNS = THREADS * QUAD;

struct Strips : RowJob {
    const GradientRow *states;
    int64_t strips, splits, split_rows;
};

/* Four columns of a scale or its gradient. They are converted at their use, so that no load waits for
 * another. */
struct SmallColumns {
    Packet<1, QUAD, ULPIAN_F32> bits;

    UL_DEVICE void load(const ul_port &port, int64_t column, int64_t step, int count) {
        if (port.dtype == ULPIAN_F32) {
            UNROLLED (i, QUAD)
                bits.read_run<ONCE>(i, (const float *)port.data + column + i * step, i < count);
            return;
        }
        UNROLLED (i, QUAD)
            bits.word[i][0] = i < count ? ((const uint16_t *)port.data + column)[i * step] : 0;
    }

    UL_DEVICE float narrow(ulpian_dtype dtype, int i) const {
        const uint32_t word = bits.word[i][0];
        return ul_select(dtype == ULPIAN_F16, ul_widen_f16(word),
                         ul_float(word << (dtype == ULPIAN_BF16 ? 16 : 0)));
    }
};

/* A thread's four columns, of which `count` exist. */
template <class S>
struct Strip {
    static constexpr int64_t STEP = S::ALIGNED ? 1 : THREADS;
    const Strips &job;
    int64_t column;
    int count;

    struct Inputs {
        typename S::Quad x, dy, got;
    };

    UL_DEVICE Inputs fetch(int64_t row) const {
        auto load = [&](int role, bool wanted) {
            const int64_t offset = row * job.row_strides[role][0] + column;
            return S{THREADS}.template load<ONCE>((const char *)job.port[role].data + offset * S::SIZE, 0,
                                                  wanted ? count : 0);
        };
        return {load(ULPIAN_X, true), load(ULPIAN_DY, true), load(ULPIAN_DX, job.port[ULPIAN_DX].check)};
    }

    /* Each row is loaded a step ahead, and its state too where there are registers for that. */
    template <bool STATE_AHEAD>
    UL_DEVICE QuadSums<false> descend(int64_t row, int left, Sink &sink) const {
        const ul_port &of_scale = job.port[ULPIAN_SCALE];
        SmallColumns four;
        four.load(of_scale, column, STEP, ul_present(&of_scale) ? count : 0);
        Inputs next = fetch(row);
        GradientRow next_state = job.states[row];
        double scale[QUAD] = {1, 1, 1, 1};
        if (ul_present(&of_scale))
            UNROLLED (i, QUAD)
                scale[i] = ul_kept(four.narrow(of_scale.dtype, i));
        QuadSums<false> sums = {};
        FOR_ROLLED (; left > 0; left--, row++) {
            const GradientRow state = STATE_AHEAD ? next_state : job.states[row];
            const Inputs in = next;
            if (left > 1) next = fetch(row + 1), next_state = job.states[row + 1];
            ul_estimate expected[QUAD];
            UNROLLED (i, QUAD) {
                state.gather(job, sums.of[i], in.x[i], in.dy[i]);
                expected[i] = state.dx(in.x[i], in.dy[i], scale[i]);
            }
            sink.put<S::ALIGNED>(
                S::TYPE, expected, ul_first(count),
                [&](int i) { return row * job.row_strides[ULPIAN_DX][0] + column + i * STEP; },
                ul_quad_of(in.got));
        }
        return sums;
    }

    UL_DEVICE void finish(int role, const QuadSums<false> &sums, const SmallColumns &candidate,
                          Sink &sink) const {
        if (!ul_present(&sink.port)) return;
        ul_estimate expected[QUAD];
        UNROLLED (i, QUAD)
            expected[i] = ul_column_gradient(&job.column_model, role, sums.of[i].whole());
        sink.put<false>(
            sink.port.dtype, expected, ul_first(count), [&](int i) { return column + i * STEP; },
            [&](int i) { return candidate.narrow(sink.port.dtype, i); });
    }
};

template <class S, bool SPLIT>
__global__ UL_BOUNDS(THREADS, 2) void strips_kernel(UL_ARGUMENT Strips job) {
    constexpr int OUTPUTS = SPLIT ? 1 : 3; /* from dx back */
    ul_tally tallies[3] = {};
    auto sink_of = [&](int i) { return Sink{job.port[ULPIAN_DX - i], job.grid[ULPIAN_DX - i], &tallies[i]}; };
    Sink sinks[] = {sink_of(0), sink_of(1), sink_of(2)};
    for (int64_t unit = blockIdx.x; unit < job.strips * job.splits; unit += gridDim.x) {
        const int64_t split = SPLIT ? ul_divide(unit, job.strips) : 0;
        const int64_t start = (unit - split * job.strips) * STRIP_COLUMNS;
        const S shape = {THREADS};
        const int64_t column = start + shape.column((int)threadIdx.x, 0);
        const Strip<S> strip = {
            job, column, shape.count((int)threadIdx.x, (int)ul_lesser(job.columns - start, STRIP_COLUMNS))};
        SmallColumns candidates[OUTPUTS];
        FOR_UNROLLED (int i = 1; i < OUTPUTS; i++)
            candidates[i].load(sinks[i].port, column, strip.STEP, sinks[i].port.check ? strip.count : 0);
        const int64_t first = split * job.split_rows;
        const QuadSums<false> sums =
            strip.template descend<SPLIT>(first, (int)ul_lesser(job.split_rows, job.rows - first), sinks[0]);
        if (SPLIT) ((QuadSums<false> *)job.column_sums)[unit * THREADS + threadIdx.x] = sums;
        FOR_UNROLLED (int i = 1; i < OUTPUTS; i++)
            strip.finish(ULPIAN_DX - i, sums, candidates[i], sinks[i]);
    }
    UNROLLED (i, OUTPUTS)
        sinks[i].finish(job.own_tally(ULPIAN_DX - i));
}

bool plan(const ul_job *job, Strips *strips) {
    Strips &s = *strips;
    bool suits = s.describe(job) && s.row_rank == 1 && s.columns > STRIP_COLUMNS && s.rows <= INT32_MAX &&
                 !s.column_model.uncertain;
    for (const int role : {ULPIAN_SCALE, ULPIAN_DSCALE, ULPIAN_DBIAS})
        suits &=
            !ul_present(&s.port[role]) || (s.port[role].dtype != ULPIAN_F64 && s.column_stride[role] == 1);
    return suits;
}

} // namespace

bool ul_suits_strips(const ul_job *job) {
    Strips strips = {};
    return plan(job, &strips);
}

hipError_t ul_gpu_strips(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    Strips s = {};
    if (!plan(job, &s)) return hipErrorInvalidValue;
    UL_HIP(ul_reserve(&gpu->results, (size_t)s.rows * sizeof *s.states));
    s.states = (const GradientRow *)gpu->results.memory;
    UL_HIP(ul_reduce_backward(gpu, job, nullptr));

    /* Just under two rounds of the resident blocks. */
    const int64_t resident = 2 * (int64_t)gpu->processors;
    s.strips = ul_ceil_div(s.columns, STRIP_COLUMNS);
    s.split_rows = ul_ceil_div(s.rows, ul_greater(2 * resident / s.strips, 1));
    s.splits = ul_ceil_div(s.rows, s.split_rows);
    const int blocks = (int)ul_lesser(resident, s.strips * s.splits);
    UL_HIP(ul_reserve_tallies(gpu, blocks, &s.tallies));
    if (s.splits > 1) {
        UL_HIP(ul_reserve(&gpu->scratch, (size_t)(s.strips * s.splits) * THREADS * sizeof(QuadSums<false>)));
        s.column_sums = gpu->scratch.memory;
    }
    UL_HIP(ul_with_row_shape(s, [&](auto shape) {
        const auto kernel =
            s.splits > 1 ? strips_kernel<decltype(shape), true> : strips_kernel<decltype(shape), false>;
        hipLaunchKernelGGL(kernel, blocks, THREADS, 0, gpu->stream, s);
        return hipSuccess;
    }));
    const PartialSums partial = {(int)s.splits, s.strips * STRIP_COLUMNS, STRIP_COLUMNS, STRIP_COLUMNS,
                                 !s.aligned};
    if (s.splits > 1)
        hipLaunchKernelGGL(ul_columns_kernel<false>, blocks, THREADS, 0, gpu->stream, s, partial);
    return ul_collect_tallies(gpu, job, blocks, tallies);
}
