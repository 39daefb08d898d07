/* Memory is always walked along the side of a plane that is contiguous. If that is a column, squares are
 * transposed in registers. */
#include "ref_cpu/plane.h"

#include "ref_cpu/vector.h"
#include "ref_cpu/walk.h"

enum { STRETCH = 32 };

UL_FN const void *address(ulpian_dtype dtype, const void *data, int64_t offset) {
    return (const char *)data + offset * ul_size(dtype);
}

/* Whether columns are the better runs: they alone are contiguous, or each step along a row is far. */
UL_FN bool lies_by_columns(const ul_plane *plane) {
    const int64_t down = ul_magnitude(plane->row_stride), along = ul_magnitude(plane->column_stride);
    return plane->rows > 1 && down > 0 && down < along &&
           (down == 1 || (along >= UL_FAR && plane->rows >= 4));
}

/* The same plane, with rows that follow one another upward in memory. Returns where its first row is now. */
UL_FN ptrdiff_t straighten(ul_plane *plane) {
    if (plane->row_stride > 0) return 0;
    const ptrdiff_t last = (plane->rows - 1) * plane->pitch;
    plane->offset += (plane->rows - 1) * plane->row_stride;
    plane->row_stride = -plane->row_stride;
    plane->pitch = -plane->pitch;
    return last;
}

UL_FN void prefetch_runs(int size, uintptr_t start, int runs, int64_t run_stride, int count, int64_t stride) {
    /* Short runs that share lines are fetched as one. */
    if (run_stride != 0 && ul_magnitude(run_stride) * size <= UL_LINE_BYTES && runs > 1) {
        count = runs;
        stride = run_stride;
        runs = 1;
    }
    const int64_t step = ul_magnitude(stride) * size;
    const int per_line = step == size           ? UL_LINE_BYTES / size
                         : step == 0            ? count
                         : step < UL_LINE_BYTES ? UL_LINE_BYTES / (int)step
                                                : 1;
    for (int run = 0; run < (run_stride ? runs : 1); run++)
        for (int i = 0; i < count; i += per_line)
            __builtin_prefetch((const void *)(start + (uintptr_t)((run * run_stride + i * stride) * size)), 0,
                               2);
}

/* Hardware prefetchers lose track of a walk that takes a few kilobytes from several places in turn. */
UL_FN void prefetch(int size, const void *data, const ul_plane *p) {
    /* As an integer, since the address may lie past the tensor. */
    const uintptr_t start = (uintptr_t)data + (uintptr_t)((p->offset + p->ahead) * size);
    if (p->rows > 1 && ul_magnitude(p->row_stride) < ul_magnitude(p->column_stride))
        prefetch_runs(size, start, p->columns, p->column_stride, p->rows, p->row_stride);
    else
        prefetch_runs(size, start, p->rows, p->row_stride, p->columns, p->column_stride);
}

UL_FN double load_one(ulpian_dtype dtype, const void *data, int64_t offset) {
#ifdef __F16C__
    if (dtype == ULPIAN_F16) return _cvtsh_ss(((const uint16_t *)data)[offset]);
#endif
    return ul_load(dtype, data, offset);
}

UL_FN void load_run(ulpian_dtype dtype, const void *from, int count, double *to) {
    int i = 0;
    /* Without instructions that widen, the compiler's own vector code is the best there is. */
    if (WIDTH == 2) {
        EACH (j, count)
            to[j] = ul_load(dtype, from, j);
        return;
    }
#pragma GCC unroll 2
    for (; i + WIDTH <= count; i += WIDTH)
        ul_store_vector(to + i, WIDTH, ul_load_vector(dtype, address(dtype, from, i), WIDTH));
    if (i < count)
        ul_store_vector(to + i, count - i, ul_load_vector(dtype, address(dtype, from, i), count - i));
}

UL_FN void load_strided(ulpian_dtype dtype, const void *from, int64_t stride, int count, double *to) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        to[i] = load_one(dtype, from, i * stride);
}

/* Reads `runs` runs of `length`, `stride` apart, and writes them as columns. */
UL_FN void turn_square(ulpian_dtype dtype, const void *from, int64_t stride, int runs, int length, double *to,
                       ptrdiff_t pitch) {
    ul_vector square[WIDTH];
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; i++)
        square[i] =
            i < runs ? ul_load_vector(dtype, address(dtype, from, i * stride), length) : (ul_vector){0};
    ul_transpose(square);
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; i++)
        if (i < length) ul_store_vector(to + i * pitch, runs, square[i]);
}

UL_FN void turn(ulpian_dtype dtype, const void *from, int64_t stride, int runs, int length, double *to,
                ptrdiff_t pitch) {
    for (int run = 0; run < runs; run += WIDTH) {
        for (int i = 0; i < length; i += WIDTH) {
            const void *corner = address(dtype, from, run * stride + i);
            if (run + WIDTH <= runs && i + WIDTH <= length)
                turn_square(dtype, corner, stride, WIDTH, WIDTH, to + i * pitch + run, pitch);
            else if (run + WIDTH <= runs)
                turn_square(dtype, corner, stride, WIDTH, length - i, to + i * pitch + run, pitch);
            else
                turn_square(dtype, corner, stride, runs - run, (int)ul_lesser(WIDTH, length - i),
                            to + i * pitch + run, pitch);
        }
    }
}

#ifdef __AVX512F__
/* As `turn`, for LANES runs with no gap between them. In float32, they take far fewer moves. */
UL_FN void unzip(ulpian_dtype dtype, const void *from, int length, double *to, ptrdiff_t pitch) {
    const __m512i even = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
    const __m512i odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
    __m512 rows[4][8]; /* before and after each stage */
    const int stages = __builtin_ctz(length);
#pragma GCC unroll 8
    for (int i = 0; i < length; i++)
        rows[0][i] = ul_load_floats(dtype, address(dtype, from, (int64_t)i * LANES));
#pragma GCC unroll 3
    for (int stage = 0; stage < stages; stage++) {
#pragma GCC unroll 4
        for (int i = 0; i < length; i += 2) {
            rows[stage + 1][i / 2] = _mm512_permutex2var_ps(rows[stage][i], even, rows[stage][i + 1]);
            rows[stage + 1][(i + length) / 2] =
                _mm512_permutex2var_ps(rows[stage][i], odd, rows[stage][i + 1]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < length; i++, to += pitch) {
        _mm512_storeu_pd(to, _mm512_cvtps_pd(_mm512_castps512_ps256(rows[stages][i])));
        _mm512_storeu_pd(to + WIDTH, _mm512_cvtps_pd(_mm512_extractf32x8_ps(rows[stages][i], 1)));
    }
}
#endif

UL_FN void read_columns(ulpian_dtype dtype, const void *from, const ul_plane *p, double *to) {
#ifdef __AVX512F__
    const bool dense = dtype != ULPIAN_F64 && p->columns == LANES && p->column_stride == p->rows;
    if (dense && p->rows == 2)
        unzip(dtype, from, 2, to, p->pitch);
    else if (dense && p->rows == 4)
        unzip(dtype, from, 4, to, p->pitch);
    else if (dense && p->rows == 8)
        unzip(dtype, from, 8, to, p->pitch);
    else
#endif
        turn(dtype, from, p->column_stride, p->columns, p->rows, to, p->pitch);
}

UL_FN void read_typed(ulpian_dtype dtype, const void *data, const ul_plane *plane, double *to) {
    ul_plane p = *plane;
    const void *from = address(dtype, data, p.offset);
    if (p.ahead) prefetch(ul_size(dtype), data, &p);
    if (lies_by_columns(&p) && ul_magnitude(p.row_stride) == 1) {
        to += straighten(&p);
        read_columns(dtype, address(dtype, data, p.offset), &p, to);
    } else if (p.column_stride == 1 && p.columns == LANES) {
        for (int row = 0; row < p.rows; row++)
            load_run(dtype, address(dtype, from, row * p.row_stride), LANES, to + row * p.pitch);
    } else if (p.column_stride == 1) {
        for (int row = 0; row < p.rows; row++)
            load_run(dtype, address(dtype, from, row * p.row_stride), p.columns, to + row * p.pitch);
    } else if (p.column_stride == 0) {
        for (int row = 0; row < p.rows; row++, to += p.pitch) {
            const double value = load_one(dtype, from, row * p.row_stride);
            ul_vector same;
            for (int i = 0; i < WIDTH; i++)
                same[i] = value;
            for (int i = 0; i < p.columns; i += WIDTH)
                ul_store_vector(to + i, (int)ul_lesser(WIDTH, p.columns - i), same);
        }
    } else {
        for (int row = 0; row < p.rows; row++)
            load_strided(dtype, address(dtype, from, row * p.row_stride), p.column_stride, p.columns,
                         to + row * p.pitch);
    }
}

void ul_read_plane(ulpian_dtype dtype, const void *data, const ul_plane *plane, double *to) {
    switch (dtype) {
    case ULPIAN_F64: read_typed(ULPIAN_F64, data, plane, to); break;
    case ULPIAN_F32: read_typed(ULPIAN_F32, data, plane, to); break;
    case ULPIAN_F16: read_typed(ULPIAN_F16, data, plane, to); break;
    default: read_typed(ULPIAN_BF16, data, plane, to); break;
    }
}

UL_FN void store_run(ulpian_dtype dtype, void *data, int64_t offset, int64_t stride, int count,
                     const double *from) {
#ifdef __AVX512F__
    if (stride == 1 && ul_size(dtype) == 2)
        for (; count >= LANES; count -= LANES, offset += LANES, from += LANES)
            ul_store_halves(dtype, (uint16_t *)data + offset, from);
#endif
    if (stride == 1 && count == LANES)
        EACH (i, LANES)
            ul_store(dtype, data, offset + i, from[i]);
    else if (stride == 1)
        EACH (i, count)
            ul_store(dtype, data, offset + i, from[i]);
    else
        for (int i = 0; i < count; i++)
            ul_store(dtype, data, offset + i * stride, from[i]);
}

UL_FN void write_typed(ulpian_dtype dtype, void *data, const ul_plane *plane, const double *from) {
    const ul_plane p = *plane;
    if (p.ahead) prefetch(ul_size(dtype), data, &p);
    for (int row = 0; row < p.rows; row++)
        store_run(dtype, data, p.offset + row * p.row_stride, p.column_stride, p.columns,
                  from + row * p.pitch);
}

static void write_rows(ulpian_dtype dtype, void *data, const ul_plane *plane, const double *from) {
    switch (dtype) {
    case ULPIAN_F64: write_typed(ULPIAN_F64, data, plane, from); break;
    case ULPIAN_F32: write_typed(ULPIAN_F32, data, plane, from); break;
    case ULPIAN_F16: write_typed(ULPIAN_F16, data, plane, from); break;
    default: write_typed(ULPIAN_BF16, data, plane, from); break;
    }
}

void ul_write_plane(ulpian_dtype dtype, void *data, const ul_plane *plane, const double *from) {
    if (!lies_by_columns(plane) || plane->rows < 4) {
        write_rows(dtype, data, plane, from);
        return;
    }
    UL_ALIGNED double turned[STRETCH * STRETCH];
    for (int column = 0; column < plane->columns; column += STRETCH) {
        for (int row = 0; row < plane->rows; row += STRETCH) {
            const ul_plane part = {.offset = plane->offset + column * plane->column_stride +
                                             row * plane->row_stride,
                                   .rows = (int)ul_lesser(STRETCH, plane->columns - column),
                                   .columns = (int)ul_lesser(STRETCH, plane->rows - row),
                                   .row_stride = plane->column_stride,
                                   .column_stride = plane->row_stride,
                                   .pitch = STRETCH,
                                   .ahead = plane->ahead};
            turn(ULPIAN_F64, from + row * plane->pitch + column, plane->pitch, part.columns, part.rows,
                 turned, STRETCH);
            write_rows(dtype, data, &part, turned);
        }
    }
}
