/*
 * How rows go through shared memory. A block is a few crews, each with a tile of whole rows. While the next
 * tile's inputs arrive, a crew sums each row with a team of threads. Then each thread takes a quad down the
 * rows. Crews do not wait for each other, so one's arithmetic fills the time that another takes over its
 * statistics.
 */
#ifndef ULPIAN_REF_GPU_ROWS_LAYOUT_H
#define ULPIAN_REF_GPU_ROWS_LAYOUT_H

#include "ref_gpu/cluster.h"
#include "ref_gpu/copies.h"
#include "ref_gpu/rows_job.h"

constexpr int ROW_THREAD_BITS = 9, ROW_THREADS = 1 << ROW_THREAD_BITS, MOST_CREWS = 8;
constexpr int STATIC_BYTES = 1024; /* of shared memory, for the variables that every pass has */
constexpr int MOST_QUADS = 31;     /* that a thread takes in a tile */

/* No device has more. */
struct RowMemory {
    alignas(COPY_UNIT) char bytes[MOST_SHARED_BYTES];
};

/* As they were saved, or as the candidate has them. */
struct alignas(8) RowStatistics {
    float mean, spread; /* the second is var or rstd */
};

struct RowNeeds {
    int inputs; /* x, and dy if there are two. The candidate is the stream after them. */
    ulpian_role output;
    int bands; /* the most that a crew should have, unless it is the whole block */
    int quads; /* the most that a block can take */
    int parameters, row_bytes, fixed_bytes; /* in shared memory: floats for each column, and the rest */
};

/* A large tensor. Each row has the same address in both memories, modulo COPY_UNIT. */
struct Stream {
    const char *data, *end;
    int64_t stride; /* in bytes, as the rest are. It and `end` hold only where the rows are even. */
    int pitch;      /* the stride in shared memory */
    int start;      /* within a crew's memory */
    int role;
    bool dense; /* a tile is one copy */
};

struct RowLayout {
    int crew_bits, crew_threads, crews;
    int clusters, parts;    /* a cluster has a block for each part of a row */
    int columns, row_bytes; /* of a part */
    int quads, whole_quads; /* the first is also a RowShape's gap */
    bool apart;             /* see ul_lie_apart */
    int tiles, tile_rows, last_tile_rows;

    Divisor team;
    int team_width;            /* a power of two, or whole warps */
    int steps;                 /* whole quads that every thread of a team has */
    int turn_shift, turn_mask; /* teams within a warp take their quads in different orders, and so banks */
    int sample_lanes;          /* of a team, within one warp */
    float sample_share;        /* 1 / (QUAD * sample_lanes) */

    /* A band has a quad for each thread of a crew. If the last is narrower, several share each quad's rows.
     */
    int bands, last_band_width, last_phases;
    Divisor last_band;

    Stream stream[3];
    int stage_bytes; /* from an input's first buffer to its second */
    int states_at, statistics_at, messages_at, crew_bytes, parameters_at, shared_bytes;

    int blocks() const {
        return clusters * parts;
    }
};

struct RowLaunch : RowJob {
    RowLayout layout;
    int spread; /* ULPIAN_VAR or ULPIAN_RSTD */

    /* Returns false unless the statistics are f32, with one spread at most, and two rows fit, or two parts
     * of rows. */
    bool plan(Gpu *gpu, const ul_job *job, RowNeeds needs);
};

#endif
