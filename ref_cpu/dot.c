/* A contraction as one sum for each element of d: for dot, Hadamard and matrix-vector products. */
#include "core/contraction_formulas.h"
#include "ref_cpu/panel.h"

enum { SUM, SQUARES, SUMS };

/* Sums this short would leave tiles nearly empty. Instead, each term is read for a whole panel at once. */
enum { FEW_TERMS = 4 };

/* The products of the factors at `where`, moved on by `member`, and of their sizes. Returns the tile's
 * length. */
static int read_terms(const ul_panel *panel, ul_patch_maker *where, int64_t member, double *term,
                      double *size) {
    const ul_job *job = panel->job;
    const ul_model model = job->model;
    UL_ALIGNED double factor[TILE];
    int count = 0;
    for (ulpian_role role = ULPIAN_A; role <= ULPIAN_B2 && ul_present(&job->port[role]); role++) {
        ul_patch patch = where(panel, role);
        if (member) patch.base += ulpian_offset(&job->members, role, member);
        ul_gather(job->port[role].dtype, job->port[role].data, &patch, role == ULPIAN_A ? term : factor);
        count = ul_patch_size(&patch);
        if (role == ULPIAN_A)
            EACH (i, count)
                size[i] = ul_factor_size(&model, term[i]);
        else
            EACH (i, count) {
                term[i] *= factor[i];
                size[i] *= ul_factor_size(&model, factor[i]);
            }
    }
    return count;
}

static void sum_tile(ul_panel *panel) {
    UL_ALIGNED double term[TILE];
    UL_ALIGNED double size[TILE];
    const int count = read_terms(panel, ul_tile_patch, 0, term, size);
    UL_ALIGNED double sums[SUMS][LANES] = {{0}};
    for (int row = 0; row < count; row += LANES) {
        EACH (l, LANES) {
            sums[SUM][l] += term[row + l];
            sums[SQUARES][l] += size[row + l] * size[row + l];
        }
    }
    ul_add_lanes(panel, SUMS, sums);
}

static void sum_few_terms(ul_panel *panel) {
    UL_ALIGNED double term[TILE];
    UL_ALIGNED double size[TILE];
    for (int64_t member = 0; member < panel->job->members.count; member++) {
        const int count = read_terms(panel, ul_group_patch, member, term, size);
        EACH (g, count) {
            panel->sums.of[SUM][g] += term[g];
            panel->sums.of[SQUARES][g] += size[g] * size[g];
        }
    }
}

static void conclude(ul_panel *panel, bool emit) {
    const ul_model model = panel->job->model;
    double *sum = panel->sums.of[SUM];
    double *squares = panel->sums.of[SQUARES];
    UL_ALIGNED double c[PANEL];
    if (!emit) return;
    const int count = ul_read(panel, ul_group_patch, ULPIAN_C, 0, c);
    EACH (g, count) {
        const ul_estimate d = ul_contract(&model, sum[g], squares[g], ul_root(squares[g]), c[g]);
        sum[g] = d.value;
        squares[g] = d.bound;
    }
    ul_write(panel, ul_group_patch, ULPIAN_D, sum, squares);
}

ul_steps ul_dot_steps(const ul_job *job) {
    const bool few = job->members.count <= FEW_TERMS;
    return (ul_steps){.sums = SUMS,
                      .begin = few ? sum_few_terms : NULL,
                      .sum = few ? NULL : sum_tile,
                      .conclude = conclude};
}
