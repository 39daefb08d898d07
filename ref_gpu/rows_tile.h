/* A crew, and its tiles of rows in shared memory. */
#ifndef ULPIAN_REF_GPU_ROWS_TILE_H
#define ULPIAN_REF_GPU_ROWS_TILE_H

#include "ref_gpu/rows_parts.h"

UL_DEVICE int ul_crew_thread(const RowLayout &layout) {
    return (int)threadIdx.x & (layout.crew_threads - 1);
}

struct Crew {
    const RowLayout &layout;

    int index;

    UL_DEVICE explicit Crew(const RowLayout &of)
        : layout(of), index(UL_SAME_IN_WARP((int)threadIdx.x >> of.crew_bits)) {}

    /* Without named barriers, the crews keep in step. So all of them must get here equally often. */
    UL_DEVICE void synchronize() const {
#ifdef __CUDA_ARCH__
        asm volatile("bar.sync %0, %1;" ::"r"(index + 1), "r"(layout.crew_threads) : "memory");
#else
        __syncthreads();
#endif
    }
};

/* INPUTS streams have two buffers. The candidate has one, and arrives while the rows are summed. */
template <class S, int INPUTS>
struct RowTile {
    using Parts = RowParts<S::PARTED>;

    const RowLayout &layout;
    char *memory; /* the crew's */
    int round, number, rows;

    UL_DEVICE RowTile(const Crew &crew, char *shared, int in_round)
        : layout(crew.layout), memory(&shared[(unsigned)(crew.index * layout.crew_bytes)]), round(in_round),
          number((round * layout.clusters + Parts::cluster()) * layout.crews + crew.index),
          rows(number < layout.tiles - 1 ? layout.tile_rows
               : number < layout.tiles   ? layout.last_tile_rows
                                         : 0) {}

    UL_DEVICE int64_t first_row() const {
        return (int64_t)number * layout.tile_rows;
    }

    UL_DEVICE char *row(int stream, int index) const {
        const Stream &s = layout.stream[stream];
        const uint32_t address = (uint32_t)(uintptr_t)s.data + (uint32_t)first_row() * (uint32_t)s.stride;
        return memory + (stream < INPUTS ? (round & 1) * layout.stage_bytes : 0) + s.start +
               (S::ALIGNED ? 0 : address % COPY_UNIT) + index * s.pitch;
    }

    UL_DEVICE RowStatistics *statistics() const {
        return (RowStatistics *)(memory + layout.statistics_at);
    }

    /* They are there after ul_await_copies. */
    UL_DEVICE void request_statistics(const RowLaunch &launch) const {
        FOR_ROLLED (int index = layout.crew_threads - 1 - ul_crew_thread(layout); index < rows;
                    index += layout.crew_threads) {
            auto request = [&](int role, float *to) {
                const ul_port &port = launch.port[role];
                if (port.check || (launch.model.given && ul_present(&port)))
                    ul_copy_ahead(to,
                                  (const float *)port.data + launch.row_offset(role, first_row() + index));
            };
            request(ULPIAN_MEAN, &statistics()[index].mean);
            request(launch.spread, &statistics()[index].spread);
        }
    }

    UL_DEVICE void request(const RowLaunch &launch, int stream, Copies &copies) const {
        const Stream &s = layout.stream[stream];

        copies.start(ul_crew_thread(layout), layout.crew_threads, s.dense ? rows > 0 : rows, [&](int index) {
            const char *from = s.data + launch.row_offset(s.role, first_row() + index) * S::SIZE +
                               Parts::own() * layout.row_bytes;
            const int before = S::ALIGNED ? 0 : (int)((uintptr_t)from % COPY_UNIT);
            const int bytes = before + (s.dense ? rows - 1 : 0) * s.pitch + layout.row_bytes;
            /* Whole units are copied, but nothing is read past the tensor's end. */
            const int whole = S::ALIGNED
                                  ? bytes
                                  : (int)ul_lesser(bytes + COPY_UNIT - 1, s.end - from + before) & -COPY_UNIT;
            return Span{row(stream, index) - before, from - before, whole, bytes};
        });
    }
};

/* Four columns of a scale or a bias. */
struct alignas(16) Parameters {
    float of[QUAD];
};

#endif
