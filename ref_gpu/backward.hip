/* The backward pass of the norms, and the pass across groups that sums dscale and dbias. */
#include "ref_gpu/norm.h"
#include "ref_gpu/rows_gradient.h"

namespace {

struct GradientPass : NormPass {
    static constexpr int FIRST_OUTPUT = ULPIAN_DBIAS, OUTPUTS = 3;
    static constexpr uint32_t INPUTS = ULPIAN_BIT(ULPIAN_X) | ULPIAN_BIT(ULPIAN_DY);
    using Sums = ul_sums;

    template <class S>
    struct Inputs {
        LargePacket<S> x, dy;
    };

    template <class S, Reuse REUSE, class L, class At>
    static UL_DEVICE Inputs<S> fetch(const L &launch, const At &at) {
        return {launch.template load<S, REUSE>(ULPIAN_X, at), launch.template load<S, REUSE>(ULPIAN_DY, at)};
    }

    static UL_DEVICE Sums merge(const ul_model &, Sums a, Sums b) {
        return ul_sums_merge(a, b);
    }

    static UL_DEVICE void combine_sums(const Team &team, Sums &sums, bool with_slack) {
        double usual[] = {sums.g, sums.gx, sums.g_squares, sums.gx_squares};
        double slack[] = {sums.g_slack, sums.gx_slack};
        team.add(usual);
        if (with_slack) team.add(slack);
        sums = {usual[0], usual[1], usual[2], usual[3], slack[0], slack[1]};
    }
};

/* g is dy times a scale for each member, dy itself, or dy through an activation. */
enum Kind { SCALED, PLAIN, GATED };

template <Kind KIND>
struct Backward : GradientPass {
    static constexpr uint32_t STREAMS =
        INPUTS | ULPIAN_BIT(ULPIAN_DX) | (KIND == SCALED ? ULPIAN_BIT(ULPIAN_SCALE) : 0);
    static constexpr bool APPLIES = true, MAY_CLAMP = false;
    using L = Launch<Backward>;

    struct State {
        ul_frame frame;
        double scale, bias;
        ul_affine_error error;
        ul_slope slope;
    };

    struct Term {
        double xhat;
        ul_gated gated;
    };

    template <class S, class At>
    static UL_DEVICE void terms(const L &launch, const State &state, const Inputs<S> &in, const At &at,
                                int first, Term (&term)[QUAD]) {
        const ul_model *model = &launch.model;
        UNROLLED (i, QUAD)
            term[i] = {ul_xhat(state.frame.mean, state.frame.rstd, in.x[first + i]), {in.dy[first + i], 0}};
        if constexpr (KIND == SCALED) {
            const SmallQuad<S> scale = launch.template load_quad<S>(ULPIAN_SCALE, at, first, true);
            UNROLLED (i, QUAD)
                term[i].gated.g *= scale[i];
        } else if constexpr (KIND == GATED) {
            for (Term &t : term)
                t.gated =
                    ul_gate(model, ul_affine(model, state.error, t.xhat, state.scale, state.bias), t.gated.g);
        }
    }

    static UL_DEVICE State begin(const L &launch, int64_t group) {
        State state = {};
        state.frame = ul_load_frame(launch, group);
        state.scale = KIND == SCALED ? 1 : launch.of_group(ULPIAN_SCALE, group, 1);
        if (KIND != GATED) return state;
        state.bias = launch.of_group(ULPIAN_BIAS, group, 0);
        state.error = ul_affine_bound(&launch.model, state.frame);
        return state;
    }

    template <class S, class At>
    static UL_DEVICE void add(const L &launch, const State &state, Sums &sums, const Inputs<S> &in,
                              const At &at, int) {
        const double reach = ul_term_reach(&launch.model, state.frame);
        FOR_UNROLLED (int first = 0; first < S::SIZE; first += QUAD) {
            if (launch.template ends_before<S>(at, first)) break;
            Term term[QUAD];
            terms(launch, state, in, at, first, term);
            FOR_UNROLLED (const Term &t : term)
                sums = KIND == GATED    ? ul_sums_add_gated(sums, t.gated, t.xhat, reach)
                       : KIND == SCALED ? ul_sums_add_scaled(&launch.model, sums, t.gated.g, t.xhat, reach)
                                        : ul_sums_add(sums, t.gated.g, t.xhat, reach);
        }
    }

    static UL_DEVICE void combine(const ul_model &, const Team &team, Sums &sums) {
        combine_sums(team, sums, KIND == GATED);
    }

    static UL_DEVICE void conclude(const L &launch, State &state, Sums sums, Emitter<Backward> emitter) {
        emitter.emit(KIND == SCALED ? 0 : 2, [&](int role) {
            return role == ULPIAN_DBIAS ? ul_dbias(&launch.model, sums)
                                        : ul_dscale(&launch.model, sums, state.frame);
        });
        state.slope = ul_group_slope(&launch.model, sums, state.frame, state.scale);
        if (KIND == SCALED && launch.notes && emitter.lane == 0)
            ((GradientRow *)launch.notes)[emitter.group] = {state.frame, state.slope};
    }

    template <class S, class At>
    static UL_DEVICE void apply(const L &launch, const State &state, const Inputs<S> &in, const At &at,
                                int first, ul_estimate (&dx)[QUAD]) {
        Term term[QUAD];
        terms(launch, state, in, at, first, term);
        UNROLLED (i, QUAD)
            dx[i] = KIND == GATED ? ul_dx_gated(state.slope, term[i].xhat, term[i].gated)
                                  : ul_dx(state.slope, term[i].xhat, term[i].gated.g);
    }
};

/* Here a group is one parameter, and each member has statistics of its own. */
template <bool UNCERTAIN>
struct Columns : GradientPass {
    static constexpr uint32_t STREAMS = INPUTS | ULPIAN_BIT(ULPIAN_MEAN) | ULPIAN_BIT(ULPIAN_RSTD);
    static constexpr bool APPLIES = false;
    using L = Launch<Columns>;

    struct State {};

    static UL_DEVICE State begin(const L &, int64_t) {
        return {};
    }

    template <class S, class At>
    static UL_DEVICE double uncertainty(const L &launch, int role, const At &at, int i) {
        const double *bounds = launch.port(role).bounds;
        return bounds ? bounds[launch.template offset<S>(role, at, i)] : 0;
    }

    template <class S, class At>
    static UL_DEVICE void add(const L &launch, const State &, Sums &sums, const Inputs<S> &in, const At &at,
                              int) {
        const ul_model *model = &launch.model;
        const bool var = ul_present(&launch.port(ULPIAN_VAR));
        FOR_UNROLLED (int first = 0; first < S::SIZE; first += QUAD) {
            if (launch.template ends_before<S>(at, first)) break;
            const SmallQuad<S> mean = launch.template load_quad<S>(ULPIAN_MEAN, at, first);
            const SmallQuad<S> spread = launch.template load_quad<S>(
                launch.port(var ? ULPIAN_VAR : ULPIAN_RSTD), ULPIAN_RSTD, at, first, true);
            double rstd[QUAD];
            UNROLLED (i, QUAD)
                rstd[i] = spread[i];
            if (var)
                UNROLLED (i, QUAD)
                    rstd[i] = ul_rstd_of_var(model, rstd[i]);
            UNROLLED (i, QUAD) {
                const double xhat = ul_xhat(mean[i], rstd[i], in.x[first + i]);
                sums =
                    ul_sums_add(sums, in.dy[first + i], xhat, ul_term_reach(model, {mean[i], rstd[i], 0, 0}));
                if (!UNCERTAIN || !S::has(at.runs, first + i)) continue;
                const ul_frame frame =
                    ul_given_frame(model, {mean[i], uncertainty<S>(launch, ULPIAN_MEAN, at, first + i)},
                                   {rstd[i], uncertainty<S>(launch, ULPIAN_RSTD, at, first + i)});
                sums = ul_sums_add_uncertain(model, sums, in.dy[first + i], xhat, frame);
            }
        }
    }

    static UL_DEVICE void combine(const ul_model &, const Team &team, Sums &sums) {
        combine_sums(team, sums, UNCERTAIN);
    }

    static UL_DEVICE void conclude(const L &launch, State &, Sums sums, Emitter<Columns> emitter) {
        emitter.emit(2, [&](int role) { return ul_column_gradient(&launch.model, role, sums); });
    }
};

} // namespace

hipError_t ul_reduce_backward(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    if (job->pass == UL_COLUMNS)
        return job->model.uncertain ? ul_launch_reduction<Columns<true>, GeneralShape>(gpu, job, tallies)
                                    : ul_reduce<Columns<false>>(gpu, job, tallies);
    if (job->model.activation) return ul_reduce<Backward<GATED>>(gpu, job, tallies);
    return job->model.per_group ? ul_reduce<Backward<PLAIN>>(gpu, job, tallies)
                                : ul_reduce<Backward<SCALED>>(gpu, job, tallies);
}
