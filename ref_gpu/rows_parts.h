/* A row too wide for one block goes to a cluster. Each block takes a part, and they exchange their sums. */
#ifndef ULPIAN_REF_GPU_ROWS_PARTS_H
#define ULPIAN_REF_GPU_ROWS_PARTS_H

#include "ref_gpu/rows_layout.h"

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
/* A block has one crew. No block gets two rounds ahead of another, so two mailboxes take turns. */
template <>
struct RowParts<true> {
    static UL_DEVICE Mailbox &mailbox(int round) {
        __shared__ Mailbox both[2];
        return both[round & 1];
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

    /* By one thread for each row of the tile. Returns the messages of all parts. */
    template <class Tile>
    static UL_DEVICE const Message *exchange(const Tile &tile, int row, const Message &message) {
        const RowLayout &layout = tile.layout;
        Message *all =
            (Message *)(tile.memory + layout.messages_at) + (2 * row + (tile.round & 1)) * layout.parts;
        Mailbox &box = mailbox(tile.round);
        if (row == 0) box.expect(tile.rows * layout.parts);
        FOR_ROLLED (int part = 0; part < layout.parts; part++)
            box.send(part, all + own(), message);
        box.receive(tile.round / 2);
        return all;
    }
};
#endif

#endif
