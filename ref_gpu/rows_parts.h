/* A row too wide for one block goes to a cluster. Each block takes a part, and they exchange their sums. */
#ifndef ULPIAN_REF_GPU_ROWS_PARTS_H
#define ULPIAN_REF_GPU_ROWS_PARTS_H

#include "ref_gpu/rows_layout.h"

#include "core/norm_formulas.h"

template <bool PARTED>
struct RowParts {
    static UL_DEVICE void prepare() {}

    static UL_DEVICE int cluster() {
        return (int)blockIdx.x;
    }

    static UL_DEVICE int own() {
        return 0;
    }
};

#ifdef __CUDACC__
/* A block has one crew. No block gets two exchanges ahead of another, so two mailboxes take turns. */
template <>
struct RowParts<true> {
    static UL_DEVICE Mailbox &mailbox(int turn) {
        __shared__ Mailbox both[2];
        return both[turn & 1];
    }

    static UL_DEVICE void prepare() {
        if (threadIdx.x < 2) mailbox((int)threadIdx.x).prepare(1);
        Mailbox::open_all();
    }

    static UL_DEVICE int cluster() {
        return ul_cluster_number();
    }

    static UL_DEVICE int own() {
        return ul_cluster_rank();
    }

    /* Exchange number `turn`. For each row of the tile, one thread `sends`. Returns the messages of all
     * parts. */
    template <class Tile>
    static UL_DEVICE const Message *exchange(const Tile &tile, int turn, int row, bool sends,
                                             const Message &message) {
        const RowLayout &layout = tile.layout;
        Message *all = (Message *)(tile.memory + layout.messages_at) + (2 * row + (turn & 1)) * layout.parts;
        Mailbox &box = mailbox(turn);
        if (sends && row == 0) box.expect(tile.rows * layout.parts);
        FOR_ROLLED (int part = 0; sends && part < layout.parts; part++)
            box.send(part, all + own(), message);
        box.receive(turn / 2);
        return all;
    }

    /* From each part's centre, sum and squares, the row's around the mean of those centres. */
    static UL_DEVICE ul_moments join(const ul_model &model, const RowLayout &layout, const Message *parts) {
        double offset = 0;
        FOR_ROLLED (int part = 1; part < layout.parts; part++)
            offset += parts[part].of[0] - parts[0].of[0];
        ul_moments all = {model.count, parts[0].of[0] + offset * (layout.columns * model.inverse_count), 0,
                          0};
        FOR_ROLLED (const Message *part = parts; part < parts + layout.parts; part++) {
            ul_moments own = {(double)layout.columns, part->of[0], part->of[1], part->of[2]};
            if (model.centred) own = ul_moments_around(own, all.centre);
            all.sum += own.sum;
            all.squares += own.squares;
        }
        return all;
    }
};
#endif

#endif
