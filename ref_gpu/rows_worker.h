/* A thread's work on the large output of a tile of rows. */
#ifndef ULPIAN_REF_GPU_ROWS_WORKER_H
#define ULPIAN_REF_GPU_ROWS_WORKER_H

#include "ref_gpu/rows_tile.h"
#include "ref_gpu/sink.h"

/* A sink whose threshold the crew shares, as all its warps wait for the one that judges. */
struct CrewSink : Sink {
    uint32_t *highest; /* in shared memory: the high word of a threshold */

    UL_DEVICE CrewSink(const RowLaunch &launch, int role, ul_tally *own, uint32_t *shared)
        : Sink{launch.port[role], launch.grid[role], own}, highest(shared) {}

    UL_DEVICE void judge_for_all(int64_t offset, double got, ul_estimate expected) {
        judge(offset, got, expected);
        atomicMax(highest, ul_high_word(threshold));
    }

    /* Raises the crew's threshold to just below an element that is yet to be judged. */
    UL_DEVICE void foresee(double got, ul_estimate expected) const {
        const double ratio = ul_excess(&port, got, expected.value) / expected.bound;
        if (ul_finite(got) && ul_finite(expected.value) && ratio > 0)
            atomicMax(highest, ul_high_word(ul_threshold(&port, ratio * (1 - 0x1p-18))));
    }

    /* With a barrier between this and any thread's `judge_for_all`, so that every run takes the same course.
     */
    UL_DEVICE void catch_up() {
        raise_to(*highest);
    }
};

/* Bands go from the last to the first, so that a warp with more to do can catch up. A thread's part of one is
 * a quad, in every `step`th row from `first` on. */
struct Seat {
    int quad, first, step;

    UL_DEVICE Seat(const RowLayout &layout, int band) {
        const int thread = ul_crew_thread(layout);
        const bool last = band >= layout.bands - 1;
        first = last ? (int)layout.last_band.quotient(thread) : 0;
        step = last ? layout.last_phases : 1;
        quad = band * layout.crew_threads + thread - first * layout.last_band_width;
        if (first >= step) first = layout.tile_rows;
    }
};

template <class Pass, class S>
struct RowWorker {
    static constexpr int INPUTS = Pass::NEEDS.inputs, OUTPUT = Pass::NEEDS.output;
    using State = typename Pass::State;
    using Tile = RowTile<S, INPUTS>;

    const RowLaunch &launch;
    char *shared;
    CrewSink sink;
    /* After the 1, a bit for each of the thread's quads in the tile, which is set if it was not clear. */
    uint32_t doubts = 1;

    UL_DEVICE State *states(const Tile &tile) const {
        return (State *)(tile.memory + launch.layout.states_at);
    }

    UL_DEVICE Parameters *parameters(int which) const {
        return (Parameters *)(shared + launch.layout.parameters_at) +
               which % Pass::NEEDS.parameters * launch.layout.quads;
    }

    UL_DEVICE S shape() const {
        return {launch.layout.quads};
    }

    UL_DEVICE int first_column() const {
        return Tile::Parts::own() * launch.layout.columns;
    }

    UL_DEVICE void load_parameters() const {
        for (int quad = (int)threadIdx.x; quad < launch.layout.quads; quad += ROW_THREADS) {
            UNROLLED (which, Pass::NEEDS.parameters) {
                const int role = ULPIAN_SCALE + which;
                const int64_t stride = launch.column_stride[role];
                Packet<1, QUAD, ULPIAN_NONE> four;
                four.load<AGAIN>(
                    launch.port[role], first_column() * stride,
                    [&](int i) { return shape().column(quad, i) * stride; },
                    ul_present(&launch.port[role]) ? ul_first(shape().count(quad, launch.layout.columns)) : 0,
                    role == ULPIAN_SCALE);
                parameters(which)[quad] = {(float)four[0], (float)four[1], (float)four[2], (float)four[3]};
            }
        }
    }

    UL_DEVICE int64_t offset(const Tile &tile, int row, int column) const {
        return launch.row_offset(OUTPUT, tile.first_row() + row) + first_column() + column;
    }

    /* Calls `put(row, expected, address of the candidate)` for each of the seat's rows. */
    template <class Gather, class Put>
    UL_DEVICE void each_row(const Tile &tile, Seat seat, Gather gather, Put put) const {
        double scale[QUAD]; /* converted once, as conversions are the slowest instructions */
        double bias[QUAD];
        const Parameters narrow[] = {parameters(0)[seat.quad], parameters(1)[seat.quad]};
        UNROLLED (i, QUAD)
            scale[i] = ul_kept(narrow[0].of[i]), bias[i] = ul_kept(narrow[1].of[i]);
        const char *at[INPUTS + 1];
        UNROLLED (stream, INPUTS + 1)
            at[stream] = tile.row(stream, 0) + shape().column(seat.quad, 0) * S::SIZE;
        FOR_ROLLED (int row = seat.first; row < tile.rows; row += seat.step) {
            const State state = states(tile)[row];
            auto of = [&](int stream) { return at[stream] + row * launch.layout.stream[stream].pitch; };
            const typename S::Quad x = shape().load(of(0), 0);
            const typename S::Quad dy = shape().load(of(INPUTS - 1), 0);
            ul_estimate expected[QUAD];
            UNROLLED (i, QUAD) {
                gather(i, state, x[i], dy[i]);
                expected[i] = Pass::estimate(launch.model, state, x[i], dy[i], scale[i], bias[i]);
            }
            put(row, expected, of(INPUTS));
        }
    }

    template <bool CHECK, class Gather>
    UL_DEVICE void apply(const Tile &tile, Seat seat, Gather gather) {
        if (seat.first >= tile.rows) return;
        int count = QUAD;
        if (!S::ALIGNED && seat.quad >= launch.layout.whole_quads) {
            UL_KEEP_BRANCH();
            count = shape().count(seat.quad, launch.layout.columns);
        }
        if (!CHECK)
            return each_row(tile, seat, gather, [&](int row, ul_estimate(&expected)[QUAD], const char *) {
                const int64_t start = offset(tile, row, 0);
                sink.template store<S::ALIGNED>(S::TYPE, expected, ul_first(count),
                                                [&](int i) { return start + shape().column(seat.quad, i); });
            });
        each_row(tile, seat, gather, [&](int, ul_estimate(&expected)[QUAD], const char *row) {
            typename S::Quad got = shape().load(row, 0);
            Sink::Part part = Sink::whole(QUAD);
            if constexpr (!S::ALIGNED) {
                constexpr int FRACTION_BITS = S::SIZE == 4 ? 23 : S::TYPE == ULPIAN_F16 ? 10 : 7;
                if (count < QUAD) {
                    UL_KEEP_BRANCH();
                    FOR_UNROLLED (int i = 1; i < QUAD; i++)
                        if (i >= count) expected[i] = sink.filler(part), got.word[i][0] = 2 << FRACTION_BITS;
                }
            }
            doubts *= 2;
            if (!sink.take(expected, ul_quad_of(got), S::TYPE, part)) doubts |= 1;
        });
    }

    /* Works the elements out again, so that `apply` need not keep them. Calls `use(offset, got, expected)`.
     */
    template <class Use>
    UL_DEVICE void revisit(const Tile &tile, int row, int quad, Use use) const {
        FOR_ROLLED (int i = 0; i < QUAD && shape().column(quad, i) < launch.layout.columns; i++) {
            const int column = shape().column(quad, i);
            auto element = [&](int stream) { return S::element(tile.row(stream, row), column); };
            use(offset(tile, row, column), element(INPUTS),
                Pass::estimate(launch.model, states(tile)[row], element(0), element(INPUTS - 1),
                               parameters(0)[quad].of[i], parameters(1)[quad].of[i]));
        }
    }

    /* With no threshold yet, every element of the first tile that is not the rounded reference would be in
     * doubt. */
    UL_DEVICE void scout(const Crew &crew, const Tile &tile) {
        const Seat seat(launch.layout, 0);
        if (seat.first < tile.rows)
            revisit(tile, seat.first, seat.quad,
                    [&](int64_t, double got, ul_estimate e) { sink.foresee(got, e); });
        crew.synchronize();
        sink.catch_up();
        crew.synchronize();
    }

    UL_DEVICE void judge_doubts(const Tile &tile) {
        doubts <<= __builtin_clz(doubts) + 1;
        FOR_ROLLED (int band = launch.layout.bands - 1; doubts; band--) {
            const Seat seat(launch.layout, band);
            FOR_ROLLED (int row = seat.first; row < tile.rows; row += seat.step, doubts *= 2)
                if (doubts >> 31)
                    revisit(tile, row, seat.quad,
                            [&](int64_t at, double got, ul_estimate e) { sink.judge_for_all(at, got, e); });
        }
    }
};

#endif
