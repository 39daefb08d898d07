/*
 * cuDNN's and hipDNN's backend APIs: a case becomes a graph of descriptors, and the graph a plan. The two
 * share everything but the attributes of their operations, which cudnn.c and hipdnn.c hold.
 */
#ifndef ULPIAN_BACKENDS_GRAPH_H
#define ULPIAN_BACKENDS_GRAPH_H

#include "backends/gpu.h"

#ifdef UL_AMD
#include "backends/graph/hipdnn_in_c.h"
#else
#include "backends/cudnn_common.h"
#endif

#define DNN(name) TWIN(cudnn##name, hipdnn##name)
#define DNN_(name) TWIN(CUDNN_##name, HIPDNN_##name)

typedef DNN(BackendDescriptor_t) ul_node;
typedef DNN(BackendAttributeName_t) ul_attribute;

/* A graph's tensors are the roles, and these. */
enum { UL_EPS = ULPIAN_ROLES, UL_MOMENTUM, UL_SLOTS };
enum { UL_MOST_NODES = 96, UL_MOST_OPERATIONS = 8 };

/* After a failure every call below does nothing, so a builder checks `status` once, at its end. */
typedef struct {
    ulpian_status status;
    ulpian_error error;
    ul_node nodes[UL_MOST_NODES]; /* all that it owns */
    int node_count;
    ul_node operations[UL_MOST_OPERATIONS];
    int operation_count;
    ul_node tensors[UL_SLOTS]; /* those in use */
    ul_scalar scalars[UL_SLOTS - ULPIAN_ROLES];
    ul_node plan;
    int64_t workspace_bytes;
} ul_graph;

ul_node ul_graph_node(ul_graph *g, DNN(BackendDescriptorType_t) type);
void ul_graph_set(ul_graph *g, ul_node node, ul_attribute name, DNN(BackendAttributeType_t) type,
                  int64_t count, const void *values);
/* Does nothing for a NULL `target`: whether a tensor may be absent is for the library to say. */
void ul_graph_link(ul_graph *g, ul_node node, ul_attribute name, ul_node target);
void ul_graph_set_arithmetic(ul_graph *g, const ulpian_problem *p, ul_node node, ul_attribute name);
void ul_graph_finalize(ul_graph *g, ul_node node);
void ul_graph_add_operation(ul_graph *g, ul_node operation);
void ul_graph_decline(ul_graph *g, const char *why);

/* The tensor in a slot, made on first use; NULL if the case has none. */
ul_node ul_graph_tensor(ul_graph *g, const ulpian_problem *p, int slot);
/* A tensor like `role` that lives between two operations. */
ul_node ul_graph_virtual(ul_graph *g, const ulpian_problem *p, ulpian_role role, ulpian_dtype dtype);

/* Of a layernorm, counting the axes that pad its tensors. */
int ul_graph_normalised_axes(const ulpian_problem *p);

void ul_graph_plan(ul_graph *g, DNN(Handle_t) handle);
ulpian_status ul_graph_execute(ul_graph *g, DNN(Handle_t) handle, const ulpian_problem *p, void *workspace,
                               ulpian_error *error);
void ul_graph_clear(ul_graph *g);

/* Each library's own. `y` is forward's output or backward's dy. */
void ul_graph_add_norm(ul_graph *g, const ulpian_problem *p, ulpian_op op, ul_node y);
/* Forward where `dy` is NULL, and else the derivative at `x` times `dy`. */
void ul_graph_add_activation(ul_graph *g, const ulpian_problem *p, ul_node x, ul_node dy, ul_node out);
void ul_graph_add_contraction(ul_graph *g, const ulpian_problem *p);

/* Links every slot that has an attribute in `attributes` and is in the case. */
void ul_graph_link_all(ul_graph *g, const ulpian_problem *p, ul_node operation,
                       const ul_attribute attributes[UL_SLOTS], ul_node y);

/* A layernorm or RMSnorm that saves no statistic is inference. */
void ul_graph_set_phase(ul_graph *g, const ulpian_problem *p, ulpian_op op, ul_node node, ul_attribute name);

#endif
