/* One element of a contraction, summed term by term. */
#ifndef ULPIAN_REF_GPU_TERMS_H
#define ULPIAN_REF_GPU_TERMS_H

#include "ref_gpu/gpu.h"

#include "core/contraction_formulas.h"

constexpr int FACTORS = 3;

struct Terms {
    double sum, squares;

    /* `fragile`: the model has factors that may be flushed. */
    UL_DEVICE void add(const ul_model &model, bool fragile, double a, double b, double b2) {
        const double term = a * (b * b2);
        const double size =
            fragile ? ul_factor_size(&model, a) * ul_factor_size(&model, b) * ul_factor_size(&model, b2)
                    : term;
        sum += term;
        squares += size * size;
    }

    UL_DEVICE ul_estimate finish(const ul_model &model, double c) const {
        return ul_contract(&model, sum, squares, ul_root(squares), c);
    }
};

#endif
