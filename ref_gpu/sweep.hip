/* Fill, convert, scan and compare. Compiled without fused multiply-add, as the CPU's fill is. */
#include "ref_gpu/lines.h"
#include "ref_gpu/sink.h"

namespace {

constexpr int BATCH = 16, LONGEST_LINE = 128;

struct Sweep {
    ul_port port[2];
    ul_fill fill;
    ul_tolerance tolerance;
    Lines lines;
    uint64_t
        ticks; /* of the second slot's step. Were it computed in the kernel, nvcc would multiply each time. */
    ul_findings *findings; /* by block */
};

template <int COUNT>
UL_DEVICE void load_values(ulpian_dtype dtype, Addresses &from, double (&values)[COUNT]) {
    ul_with_type(dtype, [&](ulpian_dtype type) {
        for (double &value : values)
            value = ul_gpu_load(type, from.next(), 0);
    });
}

/* For the common distributions, with a finite centre and spread. */
template <ulpian_distribution DISTRIBUTION>
__global__ UL_BOUNDS(THREADS, 4) void quick_fill_kernel(UL_ARGUMENT Sweep s) {
    each_line(s.lines, [&](Offsets offset, Offsets position, int length) {
        Counters counter = {s.fill.key + ul_ticks(position.value), s.ticks};
        ul_with_type(s.port[0].dtype, [&](ulpian_dtype dtype) {
            Addresses to = addresses_of(s.port[0], ul_size(dtype), offset);
            in_batches<BATCH>(length, [&](auto count) {
                UNROLLED (i, count.value)
                    ul_store_number(dtype, to.next(), 0,
                                    ul_draw_counted(&s.fill, DISTRIBUTION, 0, counter.next()));
            });
        });
    });
}

__global__ UL_BOUNDS(THREADS, 4) void fill_kernel(UL_ARGUMENT Sweep s) {
    const ul_port &port = s.port[0];
    each_line(s.lines, [&](Offsets offset, Offsets position, int length) {
        FOR_ROLLED (; length > 0; length--)
            ul_gpu_store(port.dtype, port.data, offset.next(),
                         ul_draw(&s.fill, s.fill.spec.distribution, position.next()));
    });
}

__global__ UL_BOUNDS(THREADS, 4) void copy_kernel(UL_ARGUMENT Sweep s) {
    each_line(s.lines, [&](Offsets target, Offsets source, int length) {
        ul_with_type(s.port[0].dtype, [&](ulpian_dtype dtype) {
            const int size = ul_size(dtype);
            Addresses to = addresses_of(s.port[0], size, target);
            Addresses from = addresses_of(s.port[1], size, source);
            in_batches<BATCH / 2>(length, [&](auto count) {
                uint64_t bits[count.value];
                for (uint64_t &element : bits)
                    element = ul_load_bits(size, from.next(), 0);
                for (const uint64_t element : bits)
                    ul_store_bits(size, to.next(), 0, element);
            });
        });
    });
}

__global__ UL_BOUNDS(THREADS, 4) void convert_kernel(UL_ARGUMENT Sweep s) {
    each_line(s.lines, [&](Offsets target, Offsets source, int length) {
        Addresses to = addresses_of(s.port[0], ul_size(s.port[0].dtype), target);
        Addresses from = addresses_of(s.port[1], ul_size(s.port[1].dtype), source);
        in_batches<BATCH / 2>(length, [&](auto count) {
            double values[count.value];
            load_values(s.port[1].dtype, from, values);
            ul_with_type(s.port[0].dtype, [&](ulpian_dtype dtype) {
                for (const double value : values)
                    ul_gpu_store(dtype, to.next(), 0, value);
            });
        });
    });
}

__global__ UL_BOUNDS(THREADS, 4) void scan_kernel(UL_ARGUMENT Sweep s) {
    ulpian_scan_result scan = {};
    each_line(s.lines, [&](Offsets offset, Offsets, int length) {
        Counters counter = {UL_SCAN_KEY + ul_ticks(offset.value), s.ticks};
        int poisoned = 0;
        ul_with_type(s.port[0].dtype, [&](ulpian_dtype dtype) {
            const int size = ul_size(dtype);
            Addresses from = addresses_of(s.port[0], size, offset);
            in_batches<BATCH>(length, [&](auto count) {
                uint64_t bits[count.value];
                for (uint64_t &element : bits)
                    element = ul_load_bits(size, from.next(), 0);
                for (const uint64_t element : bits) {
                    scan.checksum += ul_fingerprint_counted(element, counter.next());
                    poisoned += element == ul_poison(size);
                }
            });
        });
        scan.poisoned += poisoned;
    });
    const ulpian_scan_result own = scan;
    ul_merge_block<ulpian_scan_result, ul_scan_merge>(&own, &s.findings[blockIdx.x].scan);
}

__global__ UL_BOUNDS(THREADS, 3) void compare_kernel(UL_ARGUMENT Sweep s) {
    ul_tally tally = {};
    each_line(s.lines, [&](Offsets got, Offsets expected, int length) {
        Addresses from[2] = {addresses_of(s.port[0], ul_size(s.port[0].dtype), got),
                             addresses_of(s.port[1], ul_size(s.port[1].dtype), expected)};
        in_batches<QUAD>(length, [&](auto count) {
            double values[2][count.value];
            UNROLLED (slot, 2)
                load_values(s.port[slot].dtype, from[slot], values[slot]);
            UNROLLED (i, count.value)
                ul_judge_classic(&s.tolerance, s.port[0].dtype, &tally, got.next(), values[0][i],
                                 values[1][i]);
        });
    });
    const ul_tally own = tally;
    ul_merge_block<ul_tally, ul_tally_merge>(&own, &s.findings[blockIdx.x].tally);
}

using Kernel = void (*)(Sweep);

Kernel kernel_for(const ul_sweep *sweep) {
    if (sweep->action == UL_SCAN) return scan_kernel;
    if (sweep->action == UL_COMPARE) return compare_kernel;
    if (sweep->action == UL_CONVERT)
        return sweep->port[0].dtype == sweep->port[1].dtype ? copy_kernel : convert_kernel;
    const ulpian_fill_spec *spec = &sweep->fill.spec;
    switch (ul_finite(spec->centre) && ul_finite(spec->spread) ? spec->distribution : ULPIAN_DISTRIBUTIONS) {
    case ULPIAN_UNIFORM: return quick_fill_kernel<ULPIAN_UNIFORM>;
    case ULPIAN_NORMAL: return quick_fill_kernel<ULPIAN_NORMAL>;
    default: return fill_kernel;
    }
}

/* Long lines spread the cost of locating one, but must leave work for every processor. */
int line_length(const Gpu *gpu, const ul_sweep *sweep) {
    const int64_t batches = sweep->space.count / ((int64_t)gpu->processors * 32 * THREADS * BATCH);
    return (int)ul_lesser(ul_greater(batches, 1) * BATCH, LONGEST_LINE);
}

/* The host merges each block's findings, so a sweep that has some gets fewer blocks. */
int blocks_for(const Gpu *gpu, const ul_sweep *sweep) {
    const bool finds = sweep->action == UL_SCAN || sweep->action == UL_COMPARE;
    return (int)ul_lesser(ul_ceil_div(sweep->space.count, (int64_t)THREADS * line_length(gpu, sweep)),
                          (int64_t)gpu->processors * (finds ? 12 : 1024));
}

} // namespace

hipError_t ul_gpu_sweep(Gpu *gpu, int count, const ul_sweep *sweeps, ul_findings *findings) {
    size_t parts = 0;
    for (int i = 0; i < count && findings; i++)
        parts += (size_t)blocks_for(gpu, &sweeps[i]);
    UL_HIP(ul_reserve(&gpu->results, parts * sizeof(ul_findings)));
    Sweep s = {};
    s.findings = (ul_findings *)gpu->results.memory;
    for (const ul_sweep *sweep = sweeps; sweep < sweeps + count; sweep++) {
        if (sweep->space.count == 0) continue;
        memcpy(s.port, sweep->port, sizeof s.port);
        if (sweep->action == UL_FILL) s.fill = sweep->fill;
        if (sweep->action == UL_COMPARE) s.tolerance = sweep->tolerance;
        s.lines.set(sweep, line_length(gpu, sweep));
        s.ticks = ul_ticks(s.lines.step[1]);
        const Kernel kernel = kernel_for(sweep);
        hipLaunchKernelGGL(kernel, blocks_for(gpu, sweep), THREADS, 0, gpu->stream, s);
        if (findings) s.findings += blocks_for(gpu, sweep);
    }
    UL_HIP(hipGetLastError());
    if (!findings) return hipSuccess;

    UL_HIP(ul_fetch_results(gpu, parts * sizeof(ul_findings)));
    const ul_findings *part = (const ul_findings *)gpu->results_on_host.memory;
    for (int i = 0; i < count; i++) {
        findings[i] = ul_findings{};
        for (int block = 0; block < blocks_for(gpu, &sweeps[i]); block++, part++) {
            if (sweeps[i].action == UL_SCAN)
                ul_scan_merge(&findings[i].scan, &part->scan);
            else
                ul_tally_merge(&findings[i].tally, &part->tally);
        }
    }
    return hipSuccess;
}
