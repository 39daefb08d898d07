#include "compare/terms.h"

#include "core/geometry.h"
#include "core/space.h"
#include "core/text.h"

bool ul_can_read_lines(const ulpian_problem *problem, uint32_t summed) {
    ulpian_space space;
    ul_space_select(&space, &problem->axes, summed);
    return space.count <= 1 << 25 && space.rank <= ULPIAN_MAX_RANK;
}

ulpian_status ul_open_lines(const ul_place *place, const ulpian_problem *problem, uint32_t summed,
                            ul_line_reader *reader, ulpian_error *error) {
    *reader = (ul_line_reader){.place = place, .problem = problem, .summed = summed};
    ul_space_select(&reader->space, &problem->axes, summed);
    const size_t bytes = (size_t)reader->space.count * sizeof(double);
    for (int i = 0; i < UL_LINES; i++) {
        void *memory;
        UL_TRY(ulpian_alloc(NULL, bytes, &memory, error));
        reader->line[i] = memory;
    }
    return place->device.gpu ? ulpian_alloc(&place->device, bytes, &reader->staging, error) : ULPIAN_OK;
}

void ul_close_lines(ul_line_reader *reader) {
    for (int i = 0; i < UL_LINES; i++)
        ulpian_free(NULL, reader->line[i]);
    ulpian_free(&reader->place->device, reader->staging);
}

/* Reads `role` over the first `rank` axes of the reader's space, which is all of them or none. */
static ulpian_status read_over(const ul_line_reader *reader, ulpian_role role, const ul_point *at, int rank,
                               double absent, double *to, ulpian_error *error) {
    const ulpian_problem *problem = reader->problem;
    const int64_t count = rank ? reader->space.count : 1;
    if (!ul_has(&problem->desc, role)) {
        for (int64_t i = 0; i < count; i++)
            to[i] = absent;
        return ULPIAN_OK;
    }
    int64_t start = 0;
    for (int axis = 0; axis < problem->axes.rank; axis++)
        if (!(reader->summed >> axis & 1)) start += at->i[axis] * problem->axes.axis[axis].stride[role];
    const ulpian_tensor *tensor = &problem->desc.t[role];
    ulpian_tensor view = {
        .data = (char *)tensor->data + start * ul_size(tensor->dtype), .dtype = tensor->dtype, .rank = rank};
    for (int i = 0; i < rank; i++) {
        view.dims[i] = reader->space.axis[i].extent;
        view.strides[i] = reader->space.axis[i].stride[role];
    }
    const ulpian_device *device = &reader->place->device;
    const ulpian_tensor packed = ulpian_tensor_packed(device->gpu ? reader->staging : to, ULPIAN_F64, rank,
                                                      view.dims, ULPIAN_ROW_MAJOR);
    UL_TRY(ulpian_convert(device, &packed, &view, error));
    return device->gpu ? ulpian_memcpy(device, to, packed.data, (size_t)count * sizeof *to, error)
                       : ULPIAN_OK;
}

ulpian_status ul_read_line(const ul_line_reader *reader, ulpian_role role, const ul_point *at, double absent,
                           double *line, ulpian_error *error) {
    return read_over(reader, role, at, reader->space.rank, absent, line, error);
}

ulpian_status ul_read_element(const ul_line_reader *reader, ulpian_role role, const ul_point *at,
                              double absent, double *value, ulpian_error *error) {
    return read_over(reader, role, at, 0, absent, value, error);
}

ulpian_status ul_read_products(const ul_line_reader *reader, const ul_point *at, double fragile,
                               ul_product_facts *facts, ulpian_error *error) {
    double *products = reader->line[0];
    *facts = (ul_product_facts){};
    for (int f = 0; f < reader->problem->factors; f++) {
        double *factor = reader->line[f > 0];
        UL_TRY(ul_read_line(reader, ULPIAN_A + f, at, 1, factor, error));
        for (int64_t i = 0; i < reader->space.count; i++) {
            facts->fragile += factor[i] != 0 && fabs(factor[i]) < fragile;
            if (f > 0) products[i] *= factor[i];
        }
    }
    return reader->problem->desc.beta == 0 ? ULPIAN_OK
                                           : ul_read_element(reader, ULPIAN_C, at, 0, &facts->c, error);
}

double ul_line_mean(const double *line, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += ul_finite_or_zero(line[i] - line[0]);
    return line[0] + sum / (double)count;
}

/* A line across the groups of a layernorm or RMSnorm meets the statistics of all, so a forward pass runs. */
static ulpian_status compute_statistic(const ul_line_reader *reader, ulpian_role role, double *line,
                                       ulpian_error *error) {
    const ulpian_problem *backward = reader->problem;
    const ulpian_device *device = &reader->place->device;
    ulpian_desc desc;
    ulpian_desc_init(&desc,
                     backward->info->family == ULPIAN_RMSNORM ? ULPIAN_RMSNORM_FWD : ULPIAN_LAYERNORM_FWD);
    desc.t[ULPIAN_X] = backward->desc.t[ULPIAN_X];
    desc.axis = backward->desc.axis;
    ulpian_tensor shape;
    UL_TRY(ulpian_derive_shape(&desc, role, &shape, error));
    desc.t[role] = ulpian_tensor_packed(device->gpu ? reader->staging : line, ULPIAN_F64, shape.rank,
                                        shape.dims, ULPIAN_ROW_MAJOR);
    ulpian_problem forward;
    UL_TRY(ulpian_validate(&desc, &forward, error));
    UL_TRY(ulpian_reference(&forward, &(ulpian_options){.device = *device}, error));
    const size_t bytes = (size_t)reader->space.count * sizeof *line;
    return device->gpu ? ulpian_memcpy(device, line, reader->staging, bytes, error) : ULPIAN_OK;
}

/* `of_line` is the statistic of the line itself, which serves where that is a group. */
static ulpian_status read_statistic(const ul_line_reader *reader, ulpian_role role, const ul_point *at,
                                    double of_line, double *line, ulpian_error *error) {
    if (ul_has(&reader->problem->desc, role) || reader->summed == reader->problem->reduced)
        return ul_read_line(reader, role, at, of_line, line, error);
    return compute_statistic(reader, role, line, error);
}

static ulpian_status read_xhat(const ul_line_reader *reader, const ul_point *at, ulpian_error *error) {
    const ulpian_desc *desc = &reader->problem->desc;
    const int64_t count = reader->space.count;
    const bool centred = reader->problem->info->family != ULPIAN_RMSNORM;
    double *xhat = reader->line[1], *statistic = reader->line[2];
    UL_TRY(ul_read_line(reader, ULPIAN_X, at, 0, xhat, error));
    const double mean = centred ? ul_line_mean(xhat, count) : 0;
    double var = 0;
    for (int64_t i = 0; i < count; i++)
        var += (xhat[i] - mean) * (xhat[i] - mean) / (double)count;

    if (centred) UL_TRY(read_statistic(reader, ULPIAN_MEAN, at, mean, statistic, error));
    for (int64_t i = 0; centred && i < count; i++)
        xhat[i] -= statistic[i];
    const ulpian_role spread = ul_has(desc, ULPIAN_RSTD) ? ULPIAN_RSTD : ULPIAN_VAR;
    UL_TRY(read_statistic(reader, spread, at, var, statistic, error));
    for (int64_t i = 0; i < count; i++)
        xhat[i] *= spread == ULPIAN_RSTD ? statistic[i] : 1 / sqrt(statistic[i] + desc->eps);
    return ULPIAN_OK;
}

ulpian_status ul_read_gradient_factors(const ul_line_reader *reader, const ul_point *at,
                                       ulpian_error *error) {
    const ulpian_desc *desc = &reader->problem->desc;
    double *dy = reader->line[0];
    UL_TRY(ul_read_line(reader, ULPIAN_DY, at, 0, dy, error));
    UL_TRY(read_xhat(reader, at, error));
    if (desc->act == ULPIAN_ACT_NONE) return ULPIAN_OK;
    double scale, bias;
    UL_TRY(ul_read_element(reader, ULPIAN_SCALE, at, 1, &scale, error));
    UL_TRY(ul_read_element(reader, ULPIAN_BIAS, at, 0, &bias, error));
    for (int64_t i = 0; i < reader->space.count; i++) {
        const double y = reader->line[1][i] * scale + bias;
        if (!(y > desc->low && y <= desc->high)) dy[i] = 0;
    }
    return ULPIAN_OK;
}
