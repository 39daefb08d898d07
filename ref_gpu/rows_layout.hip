/* Fits crews, teams and tiles to a job and to the shared memory of a device. */
#include "ref_gpu/rows_layout.h"

namespace {

/* A tile may begin and end within a unit, and a last quad past its row. */
constexpr int SLACK_BYTES = 3 * COPY_UNIT;

/* A little padding is copied along with the rows. */
Stream make_stream(const RowJob &job, ulpian_role role, int row_bytes) {
    const char *data = (const char *)job.port[role].data;
    const int64_t stride =
        job.rows == 1 ? row_bytes : job.row_strides[role][0] * ul_size(job.port[role].dtype);
    const int64_t apart = (ul_ceil_div(row_bytes, COPY_UNIT) + 2) * COPY_UNIT + stride % COPY_UNIT;
    const bool dense = job.is_even(role) && stride <= apart + 64;
    return {data, data + (job.rows - 1) * stride + row_bytes, stride, (int)(dense ? stride : apart), 0, role,
            dense};
}

/* Returns the most rows that a crew of that size can take at a time. */
int64_t form_crews(RowLayout *l, int bits, int64_t room, int64_t each_row) {
    l->crew_bits = bits;
    l->crew_threads = 1 << bits;
    l->crews = ROW_THREADS >> bits;
    l->bands = (int)ul_ceil_div(l->quads, l->crew_threads);
    l->last_band_width = l->quads - (l->bands - 1) * l->crew_threads;
    l->last_band = Divisor(l->last_band_width);
    l->last_phases = l->crew_threads / l->last_band_width;
    const int most = l->bands == 1 ? MOST_QUADS * l->last_phases : MOST_QUADS / l->bands;
    return ul_lesser((room / l->crews - (int64_t)6 * SLACK_BYTES) / each_row, most);
}

int widest_team(int threads) {
    int lanes = 32;
    while (lanes > threads)
        lanes /= 2;
    return threads / lanes * lanes;
}

/* Gives up a few rows where they would leave many threads idle. */
int even_out(const RowLayout *l, int rows) {
    if (rows > l->crew_threads) return rows / 32 * 32;
    const int lanes = widest_team(l->crew_threads / rows);
    if (10 * rows * lanes < 7 * l->crew_threads) rows = l->crew_threads / (lanes + (int)ul_lesser(lanes, 32));
    return l->bands == 1 && rows > 2 * l->last_phases ? rows - rows % l->last_phases : rows;
}

void form_teams(RowLayout *l, int quad_bytes) {
    const int whole = l->whole_quads;
    const int most = (int)ul_greater(ul_lesser(l->crew_threads / l->tile_rows, whole), 1);
    l->team_width = widest_team(most);
    l->team = Divisor(l->team_width);
    l->sample_lanes = (int)ul_lesser(l->team_width, 32);
    l->sample_share = 1 / (float)(QUAD * l->sample_lanes);
    l->steps = whole / l->team_width;
    int period = (int)ul_lesser(128 / quad_bytes, 32); /* quads, until the banks repeat */
    for (; whole % period; period /= 2)
        l->turn_shift++;
    l->turn_mask = period - 1;
}

/* For each row. */
int message_bytes(const RowLayout *l) {
    return l->parts > 1 ? 2 * l->parts * (int)sizeof(Message) : 0;
}

void place_buffers(RowLayout *l, RowNeeds needs, bool check) {
    auto place = [&](Stream &stream, int at) {
        stream.start = at;
        return at + (l->tile_rows * stream.pitch + SLACK_BYTES) / COPY_UNIT * COPY_UNIT;
    };
    for (int i = 0; i < needs.inputs; i++)
        l->stage_bytes = place(l->stream[i], l->stage_bytes);
    l->states_at = check ? place(l->stream[needs.inputs], 2 * l->stage_bytes) : 2 * l->stage_bytes;
    l->statistics_at = l->states_at + l->tile_rows * needs.row_bytes;
    l->messages_at = l->statistics_at + (l->tile_rows + 1) / 2 * 2 * (int)sizeof(RowStatistics);
    l->crew_bytes = l->messages_at + l->tile_rows * message_bytes(l);
    l->parameters_at = l->crews * l->crew_bytes;
}

bool lay_out(const Gpu *gpu, const RowJob &job, RowNeeds needs, int parts, int clusters, RowLayout *l) {
    if (job.columns / parts > ul_lesser(gpu->shared_bytes, (int64_t)needs.quads * QUAD)) return false;
    const int size = ul_size(job.port[ULPIAN_X].dtype);
    const bool check = job.port[needs.output].check;
    *l = RowLayout{};
    l->parts = parts;
    l->columns = (int)job.columns / parts;
    l->quads = (int)ul_ceil_div(l->columns, QUAD);
    l->apart = ul_lie_apart(size, job.aligned, check);
    l->whole_quads = l->apart ? (int)ul_greater(l->columns - 3 * l->quads, 0) : l->columns / QUAD;
    l->row_bytes = l->columns * size;
    int64_t each_row = needs.row_bytes + (int)sizeof(RowStatistics) + message_bytes(l);
    for (int i = 0; i <= needs.inputs; i++) {
        l->stream[i] =
            make_stream(job, i < needs.inputs ? (ulpian_role)(ULPIAN_X + i) : needs.output, l->row_bytes);
        each_row += (int64_t)l->stream[i].pitch * (i < needs.inputs ? 2 : check);
    }

    const int parameter_bytes = needs.parameters * l->quads * QUAD * (int)sizeof(float);
    const int64_t room = gpu->shared_bytes - STATIC_BYTES - needs.fixed_bytes - parameter_bytes;
    int64_t rows = 0;
    for (int bits = parts > 1 ? ROW_THREAD_BITS : 6; l->crews != 1 && (rows < 2 || l->bands > needs.bands);
         bits++)
        rows = form_crews(l, bits, room, each_row);
    if (rows < 2 || job.rows / rows > INT32_MAX / 2) return false;
    rows = even_out(l, (int)rows);
    l->tile_rows = (int)ul_lesser(rows, ul_ceil_div(job.rows, (int64_t)clusters * l->crews));
    l->tiles = (int)ul_ceil_div(job.rows, l->tile_rows);
    l->last_tile_rows = (int)((job.rows - 1) % l->tile_rows + 1);
    l->last_phases = (int)ul_lesser(l->last_phases, l->tile_rows);
    l->clusters = (int)ul_lesser(clusters, ul_ceil_div(l->tiles, l->crews));
    form_teams(l, l->apart ? size : QUAD * size);
    place_buffers(l, needs, check);
    l->shared_bytes = l->parameters_at + parameter_bytes;
    return true;
}

/* As few as fit. They are equal and aligned. */
bool lay_out_parts(Gpu *gpu, const RowJob &job, RowNeeds needs, RowLayout *l) {
    const int64_t row_bytes = job.columns * ul_size(job.port[ULPIAN_X].dtype);
    for (int64_t parts = 2; job.aligned && parts <= LARGEST_CLUSTER; parts++) {
        const int clusters = row_bytes % (parts * COPY_UNIT) ? 0 : ul_resident_clusters(gpu, (int)parts);
        if (clusters > 0 && lay_out(gpu, job, needs, (int)parts, clusters, l)) return true;
    }
    return false;
}

} // namespace

bool RowLaunch::plan(Gpu *gpu, const ul_job *job, RowNeeds needs) {
    const bool whole = gpu->route.forced != UL_PATH_CLUSTERS;
    bool suits = describe(job) && ((whole && lay_out(gpu, *this, needs, 1, gpu->processors, &layout)) ||
                                   lay_out_parts(gpu, *this, needs, &layout));
    spread = ul_present(&port[ULPIAN_VAR]) ? ULPIAN_VAR : ULPIAN_RSTD;
    for (int role = ULPIAN_MEAN; role <= ULPIAN_RSTD; role++)
        suits &= !ul_present(&port[role]) ||
                 (port[role].dtype == ULPIAN_F32 && (role == ULPIAN_MEAN || role == spread));
    return suits;
}
