/* Layernorm and RMSnorm as they usually come: groups that are rows of adjacent elements. */
#ifndef ULPIAN_REF_GPU_ROWS_JOB_H
#define ULPIAN_REF_GPU_ROWS_JOB_H

#include "ref_gpu/packet.h"

struct RowJob {
    ul_model model, column_model;
    ul_port port[ULPIAN_ROLES];
    ul_grid grid[ULPIAN_ROLES];
    int64_t rows, columns;
    int row_rank;
    FewAxes row_axes;
    int64_t row_strides[ULPIAN_ROLES][FEW_AXES], column_stride[ULPIAN_ROLES];
    bool aligned;      /* to 16 bytes, at both ends of every row */
    void *column_sums; /* partial sums for dscale and dbias; or null, if they are not wanted */
    ul_tally *tallies;

    /* Returns false unless the large tensors are such rows, of one type, and nothing is f64 but statistics.
     * Rows that are not aligned must follow each other evenly. */
    bool describe(const ul_job *job) {
        const ulpian_dtype dtype = job->port[ULPIAN_X].dtype;
        model = job->model;
        column_model = job->column_model;
        rows = job->groups.count;
        columns = job->members.count;
        row_rank = job->groups.rank;
        row_axes.set(&job->groups, 0);
        if (model.per_group || job->members.rank > 1 || columns == 0 ||
            row_rank > (rows > INT32_MAX ? 1 : FEW_AXES))
            return false;
        bool plain = ul_present(&job->port[ULPIAN_Y]) || ul_present(&job->port[ULPIAN_DX]);
        bool even = true;
        int64_t misaligned = columns;
        for (int role = 0; role < ULPIAN_ROLES; role++) {
            port[role] = job->port[role];
            grid[role] = ul_port_grid(&port[role]);
            column_stride[role] = job->members.axis[0].stride[role];
            for (int i = 0; i < FEW_AXES; i++)
                row_strides[role][i] = i < row_rank ? job->groups.axis[row_rank - 1 - i].stride[role] : 0;
            if (role <= ULPIAN_BIAS) plain &= port[role].dtype != ULPIAN_F64;
            if (!(LARGE >> role & 1) || !ul_present(&port[role])) continue;
            plain &= port[role].dtype == dtype && column_stride[role] == 1;
            even &= is_even(role);
            misaligned |= (int64_t)((uintptr_t)port[role].data / ul_size(dtype));
            for (const int64_t stride : row_strides[role])
                misaligned |= stride;
        }
        aligned = misaligned % (16 / ul_size(dtype)) == 0;
        return plain && (aligned || even);
    }

    /* Whether each row lies the same way past the end of the one before. */
    bool is_even(int role) const {
        const int64_t *strides = row_strides[role];
        bool even = rows == 1 || strides[0] >= columns;
        for (int i = 1; i < row_rank; i++)
            even &= strides[i] == strides[i - 1] * row_axes.extent[i - 1].value;
        return even;
    }

    UL_DEVICE int64_t row_offset(int role, int64_t row) const {
        if (row_rank == 1) return row * row_strides[role][0];
        UL_KEEP_BRANCH();
        const Index index = row_axes.split((uint32_t)row);
        int64_t offset = 0;
        UNROLLED (i, FEW_AXES)
            offset += index.along[i] * row_strides[role][i];
        return offset;
    }

    UL_DEVICE ul_tally *own_tally(int role) const {
        return ul_own_tally(tallies, role);
    }
};

/*
 * A quad is the four columns that a thread takes at once. In aligned rows they are adjacent, and move as one.
 * In others they lie `gap` apart, so that neighbouring threads still take neighbouring elements. A
 * check reads only shared memory, where adjacent 16-bit elements lose less to its banks than they save in
 * addresses.
 */
constexpr bool ul_lie_apart(int size, bool aligned, bool check) {
    return !aligned && !(check && size == 2);
}

template <ulpian_dtype TYPE_, bool ALIGNED_, bool APART_ = !ALIGNED_, bool PARTED_ = false>
struct RowShape {
    static constexpr ulpian_dtype TYPE = TYPE_;
    static constexpr bool ALIGNED = ALIGNED_, APART = APART_, PARTED = PARTED_;
    static constexpr int SIZE = TYPE == ULPIAN_F32 ? 4 : 2;
    using Quad = Packet<ALIGNED ? QUAD : 1, QUAD, TYPE>;
    using Checked = RowShape<TYPE, ALIGNED, ul_lie_apart(SIZE, ALIGNED, true)>;
    using Parted = RowShape<TYPE, ALIGNED, APART, true>; /* see rows_parts.h */

    int gap;

    UL_DEVICE int column(int quad, int i) const {
        return APART ? quad + i * gap : quad * QUAD + i;
    }

    /* How many of a quad's columns are below `columns`. */
    UL_DEVICE int count(int quad, int columns) const {
        if (!APART) return (int)ul_greater(ul_lesser(columns - column(quad, 0), QUAD), 0);
        int count = 0;
        UNROLLED (i, QUAD)
            count += column(quad, i) < columns;
        return count;
    }

    template <Reuse REUSE = AGAIN>
    UL_DEVICE Quad load(const char *row, int quad, int count = QUAD) const {
        Quad four;
        const char *first = row + column(quad, 0) * SIZE;
        UNROLLED (i, ALIGNED ? 1 : QUAD) {
            const int bytes = column(0, i) * SIZE;
            four.template read_run<REUSE>(i, first + bytes, i < count);
        }
        return four;
    }

    static UL_DEVICE double element(const char *row, int column) {
        return ul_gpu_load(TYPE, row, column);
    }
};

template <ulpian_dtype TYPE, class Body>
hipError_t ul_with_alignment(bool aligned, Body body) {
    return aligned ? body(RowShape<TYPE, true>{}) : body(RowShape<TYPE, false>{});
}

template <class Body>
hipError_t ul_with_row_shape(const RowJob &job, Body body) {
    switch (job.port[ULPIAN_X].dtype) {
    case ULPIAN_F32: return ul_with_alignment<ULPIAN_F32>(job.aligned, body);
    case ULPIAN_F16: return ul_with_alignment<ULPIAN_F16>(job.aligned, body);
    default: return ul_with_alignment<ULPIAN_BF16>(job.aligned, body);
    }
}

#endif
