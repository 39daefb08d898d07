/* The forward pass of the norms. Each thread sums around its own centre, which it keeps near its running
 * mean. */
#include "ref_gpu/norm.h"

namespace {

template <bool PER_GROUP>
struct Forward : NormPass {
    static constexpr int FIRST_OUTPUT = ULPIAN_MEAN, OUTPUTS = ULPIAN_Y - ULPIAN_MEAN + 1;
    static constexpr uint32_t STREAMS = ULPIAN_BIT(ULPIAN_X) | ULPIAN_BIT(ULPIAN_Y) |
                                        (PER_GROUP ? 0 : ULPIAN_BIT(ULPIAN_SCALE) | ULPIAN_BIT(ULPIAN_BIAS));
    static constexpr bool APPLIES = true, MAY_CLAMP = PER_GROUP;
    using Sums = ul_moments;
    using L = Launch<Forward>;

    struct State {
        double mean, rstd, scale, bias;
        ul_affine_error error;
    };

    static UL_DEVICE State begin(const L &, int64_t) {
        return {};
    }

    template <class S>
    using Inputs = LargePacket<S>;

    template <class S, Reuse REUSE, class At>
    static UL_DEVICE Inputs<S> fetch(const L &launch, const At &at) {
        return launch.template load<S, REUSE>(ULPIAN_X, at);
    }

    template <class S, class At>
    static UL_DEVICE void add(const L &launch, const State &, Sums &sums, const Inputs<S> &x, const At &at,
                              int step) {
        if (!launch.model.centred) {
            UNROLLED (i, S::SIZE)
                sums.squares += x[i] * x[i];
            return;
        }
        const int count = __builtin_popcount(at.runs) * S::WIDTH;
        if (sums.count == 0) {
            double total = 0;
            UNROLLED (i, S::SIZE)
                total += x[i];
            sums.centre = ul_finite_or_zero(count == S::SIZE ? total / S::SIZE : total / count);
        } else if (step >= 4 && (step & (step - 1)) == 0) {
            /* A centre that is the mean of a fair share of the terms leaves little to cancel. */
            sums = ul_moments_around(sums, sums.centre + ul_finite_or_zero(sums.sum / sums.count));
        }
        sums.count += count;
        UNROLLED (run, S::RUNS) {
            if (!(at.runs >> run & 1)) continue;
            UNROLLED (i, S::WIDTH) {
                const double deviation = x[run * S::WIDTH + i] - sums.centre;
                sums.sum += deviation;
                sums.squares += deviation * deviation;
            }
        }
    }

    static UL_DEVICE Sums merge(const ul_model &model, Sums a, Sums b) {
        return ul_moments_merge(model.centred, a, b);
    }

    static UL_DEVICE void combine(const ul_model &model, const Team &team, Sums &sums) {
        if (team.lanes == 1) return;
        if (!model.centred) {
            double squares[] = {sums.squares};
            team.add(squares);
            sums.squares = squares[0];
            return;
        }
        double rough[] = {sums.count, sums.count * sums.centre + sums.sum};
        team.add(rough);
        sums = ul_moments_around(sums, ul_finite_or_zero(rough[1] / rough[0]));
        double exact[] = {sums.sum, sums.squares};
        team.add(exact);
        sums = {rough[0], sums.centre, exact[0], exact[1]};
    }

    static UL_DEVICE void conclude(const L &launch, State &state, Sums sums, Emitter<Forward> emitter) {
        const ul_model *model = &launch.model;
        ul_frame frame;
        if (PER_GROUP && model->given) {
            frame = ul_load_frame(launch, emitter.group);
        } else {
            const double first =
                model->shifted && model->count > 0 ? launch.of_group(ULPIAN_X, emitter.group, 0) : 0;
            /* In place, no thread may overwrite the first element before all have read it. */
            if (model->shifted) __syncthreads();
            const ul_statistics s = ul_group_statistics(model, sums, first);
            frame = ul_computed_frame(model, s);
            emitter.emit(PER_GROUP ? 5 : 3, [&](int role) {
                if (role <= ULPIAN_RSTD)
                    return role == ULPIAN_MEAN ? s.mean : role == ULPIAN_VAR ? s.var : s.rstd;
                const bool var = role == ULPIAN_NEXT_RUNNING_VAR;
                const double running = launch.of_group(ul_previous((ulpian_role)role), emitter.group, 0);
                return ul_running(model, running, var ? s.var : s.mean, var ? model->unbias : 1);
            });
        }
        state.mean = frame.mean;
        state.rstd = frame.rstd;
        state.error = ul_affine_bound(model, frame);
        if (!PER_GROUP) return;
        state.scale = launch.of_group(ULPIAN_SCALE, emitter.group, 1);
        state.bias = launch.of_group(ULPIAN_BIAS, emitter.group, 0);
    }

    template <class S, class At>
    static UL_DEVICE void apply(const L &launch, const State &state, const Inputs<S> &x, const At &at,
                                int first, ul_estimate (&y)[QUAD]) {
        const ul_model *model = &launch.model;
        auto affine = [&](int i, double scale, double bias) {
            return ul_affine(model, state.error, ul_xhat(state.mean, state.rstd, x[first + i]), scale, bias);
        };
        if constexpr (PER_GROUP) {
            UNROLLED (i, QUAD)
                y[i] = affine(i, state.scale, state.bias);
        } else {
            const SmallQuad<S> scale = launch.template load_quad<S>(ULPIAN_SCALE, at, first, true);
            const SmallQuad<S> bias = launch.template load_quad<S>(ULPIAN_BIAS, at, first);
            UNROLLED (i, QUAD)
                y[i] = affine(i, scale[i], bias[i]);
        }
    }

    static UL_DEVICE void clamp(const L &launch, const State &state, ul_estimate (&y)[QUAD]) {
        UNROLLED (i, QUAD)
            y[i] = ul_activate(&launch.model, y[i], state.scale, state.bias);
    }
};

} // namespace

hipError_t ul_reduce_forward(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    return job->model.per_group ? ul_reduce<Forward<true>>(gpu, job, tallies)
                                : ul_reduce<Forward<false>>(gpu, job, tallies);
}
