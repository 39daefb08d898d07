/* hipDNN's operations. Each norm has a descriptor, and attributes, of its own. */
#include "backends/gemm.h"
#include "backends/graph/graph.h"

#include <math.h>

typedef struct {
    hipdnnBackendDescriptorType_t type;
    ul_attribute arithmetic, phase, normalised_axes;
    ul_attribute tensors[UL_SLOTS];
} operation;

#define OPERATION(name) HIPDNN_BACKEND_OPERATION_##name##_DESCRIPTOR_EXT
#define ARITHMETIC(name) HIPDNN_ATTR_##name##_COMP_TYPE_EXT
#define PORT(name, port) HIPDNN_ATTR_OPERATION_##name##_##port##_EXT
#define FORWARD(name)                                                                                        \
    [ULPIAN_X] = PORT(name, X), [ULPIAN_SCALE] = PORT(name, SCALE), [ULPIAN_BIAS] = PORT(name, BIAS),        \
    [ULPIAN_Y] = PORT(name, Y)
#define BACKWARD(name)                                                                                       \
    [ULPIAN_X] = PORT(name, X), [ULPIAN_DY] = PORT(name, DY), [ULPIAN_SCALE] = PORT(name, SCALE),            \
    [ULPIAN_DX] = PORT(name, DX), [ULPIAN_DSCALE] = PORT(name, DSCALE), [ULPIAN_DBIAS] = PORT(name, DBIAS)
#define STATISTICS(name) [ULPIAN_MEAN] = PORT(name, MEAN), [ULPIAN_RSTD] = PORT(name, INV_VARIANCE)

static const operation operations[ULPIAN_OPS] = {
    [ULPIAN_BATCHNORM_INFER] =
        {
            .type = OPERATION(BATCHNORM_INFERENCE),
            .arithmetic = ARITHMETIC(BATCHNORM_INF),
            .tensors = {FORWARD(BATCHNORM_INFERENCE), STATISTICS(BATCHNORM_INFERENCE)},
        },
    [ULPIAN_BATCHNORM_TRAIN] =
        {
            .type = OPERATION(BATCHNORM),
            .arithmetic = ARITHMETIC(BATCHNORM),
            .tensors = {FORWARD(BATCHNORM), STATISTICS(BATCHNORM), [UL_EPS] = PORT(BATCHNORM, EPSILON),
                        [UL_MOMENTUM] = PORT(BATCHNORM, MOMENTUM),
                        [ULPIAN_RUNNING_MEAN] = PORT(BATCHNORM, PREV_RUNNING_MEAN),
                        [ULPIAN_RUNNING_VAR] = PORT(BATCHNORM, PREV_RUNNING_VARIANCE),
                        [ULPIAN_NEXT_RUNNING_MEAN] = PORT(BATCHNORM, NEXT_RUNNING_MEAN),
                        [ULPIAN_NEXT_RUNNING_VAR] = PORT(BATCHNORM, NEXT_RUNNING_VARIANCE)},
        },
    [ULPIAN_BATCHNORM_BWD] =
        {
            .type = OPERATION(BATCHNORM_BACKWARD),
            .arithmetic = ARITHMETIC(BATCHNORM_BACKWARD),
            .tensors = {BACKWARD(BATCHNORM_BACKWARD), STATISTICS(BATCHNORM_BACKWARD)},
        },
    [ULPIAN_LAYERNORM_FWD] =
        {
            .type = OPERATION(LAYERNORM),
            .arithmetic = ARITHMETIC(LAYERNORM),
            .phase = PORT(LAYERNORM, FWD_PHASE),
            .normalised_axes = PORT(LAYERNORM, NORMALIZED_DIM_COUNT),
            .tensors = {FORWARD(LAYERNORM), STATISTICS(LAYERNORM), [UL_EPS] = PORT(LAYERNORM, EPSILON)},
        },
    [ULPIAN_LAYERNORM_BWD] =
        {
            .type = OPERATION(LAYERNORM_BACKWARD),
            .arithmetic = ARITHMETIC(LAYERNORM_BACKWARD),
            .normalised_axes = HIPDNN_ATTR_LAYERNORM_BACKWARD_NORMALIZED_DIM_COUNT_EXT,
            .tensors = {BACKWARD(LAYERNORM_BACKWARD), STATISTICS(LAYERNORM_BACKWARD),
                        [UL_EPS] = PORT(LAYERNORM_BACKWARD, EPSILON)},
        },
    [ULPIAN_RMSNORM_FWD] =
        {
            .type = OPERATION(RMSNORM),
            .arithmetic = ARITHMETIC(RMSNORM),
            .phase = PORT(RMSNORM, FWD_PHASE),
            .tensors = {FORWARD(RMSNORM), [ULPIAN_RSTD] = PORT(RMSNORM, INV_RMS),
                        [UL_EPS] = PORT(RMSNORM, EPSILON)},
        },
    [ULPIAN_RMSNORM_BWD] =
        {
            .type = OPERATION(RMSNORM_BACKWARD),
            .arithmetic = ARITHMETIC(RMSNORM_BACKWARD),
            .tensors = {BACKWARD(RMSNORM_BACKWARD), [ULPIAN_RSTD] = PORT(RMSNORM_BACKWARD, INV_RMS)},
        },
    [ULPIAN_CONTRACTION] =
        {
            .type = HIPDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
            .arithmetic = HIPDNN_ATTR_MATMUL_COMP_TYPE,
            .tensors = {[ULPIAN_A] = HIPDNN_ATTR_OPERATION_MATMUL_ADESC,
                        [ULPIAN_B] = HIPDNN_ATTR_OPERATION_MATMUL_BDESC,
                        [ULPIAN_D] = HIPDNN_ATTR_OPERATION_MATMUL_CDESC},
        },
};

static const operation inference_from_var = {
    .type = OPERATION(BATCHNORM_INFERENCE_VARIANCE),
    .arithmetic = ARITHMETIC(BATCHNORM_INF_VAR),
    .tensors = {FORWARD(BATCHNORM_INFERENCE_VARIANCE),
                [ULPIAN_MEAN] = PORT(BATCHNORM_INFERENCE_VARIANCE, MEAN),
                [ULPIAN_VAR] = PORT(BATCHNORM_INFERENCE_VARIANCE, VARIANCE),
                [UL_EPS] = PORT(BATCHNORM_INFERENCE_VARIANCE, EPSILON)},
};

static void add(ul_graph *g, const ulpian_problem *p, const operation *o, ul_node y) {
    ul_node node = ul_graph_node(g, o->type);
    ul_graph_link_all(g, p, node, o->tensors, y);
    ul_graph_set_arithmetic(g, p, node, o->arithmetic);
    if (o->phase) ul_graph_set_phase(g, p, p->desc.op, node, o->phase);
    if (o->normalised_axes)
        ul_graph_set(g, node, o->normalised_axes, HIPDNN_TYPE_INT64, 1,
                     &(int64_t){ul_graph_normalised_axes(p)});
    ul_graph_add_operation(g, node);
}

void ul_graph_add_norm(ul_graph *g, const ulpian_problem *p, ulpian_op op, ul_node y) {
    if (op == ULPIAN_BATCHNORM_BWD && !ul_has(p, ULPIAN_RSTD))
        ul_graph_decline(g, "batchnorm backward takes no eps with which to recompute rstd");
    add(g, p, ul_has(p, ULPIAN_VAR) ? &inference_from_var : &operations[op], y);
}

void ul_graph_add_contraction(ul_graph *g, const ulpian_problem *p) {
    if (!ul_is_matmul(p) || p->desc.alpha != 1 || p->desc.beta != 0)
        ul_graph_decline(g, "hipDNN's matmul is (...,M,K) (...,K,N) -> (...,M,N) with alpha 1 and beta 0");
    add(g, p, &operations[ULPIAN_CONTRACTION], NULL);
}

void ul_graph_add_activation(ul_graph *g, const ulpian_problem *p, ul_node x, ul_node dy, ul_node out) {
    const hipdnnPointwiseMode_t mode = dy ? HIPDNN_POINTWISE_RELU_BWD : HIPDNN_POINTWISE_RELU_FWD;
    ul_node node = ul_graph_node(g, HIPDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    ul_graph_link(g, node, PORT(POINTWISE, IN_0), dy ? dy : x);
    ul_graph_link(g, node, PORT(POINTWISE, IN_1), dy ? x : NULL);
    ul_graph_link(g, node, PORT(POINTWISE, OUT_0), out);
    ul_graph_set(g, node, HIPDNN_ATTR_POINTWISE_MODE, HIPDNN_TYPE_POINTWISE_MODE, 1, &mode);
    ul_graph_set_arithmetic(g, p, node, HIPDNN_ATTR_POINTWISE_MATH_PREC);
    if (p->desc.low != 0)
        ul_graph_set(g, node, HIPDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, HIPDNN_TYPE_FLOAT, 1,
                     &(float){(float)p->desc.low});
    if (isfinite(p->desc.high))
        ul_graph_set(g, node, HIPDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, HIPDNN_TYPE_FLOAT, 1,
                     &(float){(float)p->desc.high});
    ul_graph_add_operation(g, node);
}
