/* Cases: one line of text that names a problem and its data. docs/cases.md describes the language. */
#ifndef ULPIAN_CASE_H
#define ULPIAN_CASE_H

#include <ulpian/device.h>
#include <ulpian/problem.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ULPIAN_CASE_TEXT 8192  /* a line, with its terminator */
#define ULPIAN_CASE_NAMES 4096 /* all the paths and tensor names of one case */

typedef enum {
    ULPIAN_DATA_USUAL, /* of a case: uniform. Of a tensor: what suits its role and the case's data. */
    ULPIAN_DATA_UNIFORM,
    ULPIAN_DATA_NORMAL,
    ULPIAN_DATA_POSITIVE,
    ULPIAN_DATA_OFFSET,
    ULPIAN_DATA_TINY,
    ULPIAN_DATA_LARGE,
    ULPIAN_DATA_OUTLIERS,
    ULPIAN_DATA_CONSTANT,
    ULPIAN_DATA_EXACT,
    ULPIAN_DATA_SUBNORMAL,
    ULPIAN_DATA_SPECIAL,
    ULPIAN_DATA_SORTED,
    ULPIAN_DATA_SPIKE,
    ULPIAN_DATA_RELU,
    ULPIAN_DATA_SOFTMAX,
    ULPIAN_DATA_PERIODIC,
    ULPIAN_DATA_GRAM,
    ULPIAN_DATA_KINDS
} ulpian_data_kind;

/* "offset", or with its parameter "offset:30". */
typedef struct {
    ulpian_data_kind kind;
    bool has_parameter;
    double parameter;
} ulpian_data;

ULPIAN_API const char *ulpian_data_name(ulpian_data_kind kind);

typedef enum { ULPIAN_USUAL, ULPIAN_PRESENT, ULPIAN_ABSENT } ulpian_presence;

/* What a case says about one tensor. Zero means "not stated" in every field. */
typedef struct {
    ulpian_presence presence; /* ULPIAN_ABSENT overrides the rest; stating anything else implies presence */
    bool has_shape;           /* x and the factors need one; the others are derived */
    int rank;
    int64_t dims[ULPIAN_MAX_RANK];
    ulpian_dtype dtype;
    bool has_layout;
    ulpian_layout layout;
    int64_t pad;      /* elements after each innermost row of the layout */
    int stride_count; /* above 0, `strides` replaces the layout and the padding */
    int64_t strides[ULPIAN_MAX_RANK];
    int64_t offset; /* elements between an aligned address and the lowest element */
    ulpian_data data;
    bool in_place; /* an output that overwrites the input `over`, and takes its type and strides */
    ulpian_role over;
    uint16_t file, name; /* where a path and a name start in ulpian_case.names */
} ulpian_case_tensor;

/* Plain data: copy it and edit it freely, and ulpian_case_resolve says whether it is still valid. */
typedef struct {
    ulpian_op op;
    ulpian_dtype dtype; /* ULPIAN_NONE is f32 */
    ulpian_case_tensor t[ULPIAN_ROLES];
    int64_t pad; /* of x, y, dy, dx and a contraction's tensors */
    ulpian_data data;
    ulpian_layout layout;
    bool has_seed;
    uint64_t seed;

    /* As in ulpian_desc, except that an RMSnorm's eps is NaN for "eps=none". */
    double eps, momentum, low, high, alpha, beta;
    int axis;
    ulpian_mode mode;
    ulpian_act act;
    ulpian_running running;
    char eq[ULPIAN_MAX_EQ];

    char names[ULPIAN_CASE_NAMES];
} ulpian_case;

/* Nothing stated but the operation. */
ULPIAN_API void ulpian_case_init(ulpian_case *c, ulpian_op op);

/* Checks keys and values, each on its own. */
ULPIAN_API ulpian_status ulpian_case_parse(const char *line, ulpian_case *c, ulpian_error *error);

/* Lays a line of the same operation over `c`: keys that the line leaves out keep their values. */
ULPIAN_API ulpian_status ulpian_case_amend(const char *line, ulpian_case *c, ulpian_error *error);

/* The memory of one tensor: `data` is `origin` bytes into a block of `bytes` that is aligned to 256. */
typedef struct {
    size_t bytes, origin;
    ulpian_role owner; /* the tensor's own role, or the input whose block it shares when in place */
} ulpian_block;

/* A valid case, with all that follows from it. */
typedef struct {
    char line[ULPIAN_CASE_TEXT]; /* the canonical spelling; parsing it gives the case's simplest form */
    ulpian_case source;
    ulpian_problem problem; /* every `data` is NULL, and is the caller's to set */
    ulpian_block blocks[ULPIAN_ROLES];
    size_t bytes; /* of all blocks, a shared one once; SIZE_MAX if that overflows */
    /* What the generated data vouches for, as in ulpian_options. */
    bool integer_data, random_data;
} ulpian_plan;

/* Derives, validates and spells. `c` may be &plan->source. */
ULPIAN_API ulpian_status ulpian_case_resolve(const ulpian_case *c, ulpian_plan *plan, ulpian_error *error);

/* Parses and resolves. */
ULPIAN_API ulpian_status ulpian_plan_from_line(const char *line, ulpian_plan *plan, ulpian_error *error);

/* The case's own seed, or else a hash of `run_seed` and its spelling. */
ULPIAN_API uint64_t ulpian_plan_seed(const ulpian_plan *plan, uint64_t run_seed);

/*
 * Writes every input of `problem`, which is the plan's with addresses on `device`, and nothing between their
 * elements. With beta = 0, c is NaN. On a GPU the work is queued on the stream.
 */
ULPIAN_API ulpian_status ulpian_plan_fill(const ulpian_plan *plan, const ulpian_problem *problem,
                                          uint64_t seed, const ulpian_device *device, ulpian_error *error);

/* Number `index` of an endless series of valid, mostly small cases, each with its own seed. */
ULPIAN_API void ulpian_case_random(uint64_t seed, uint64_t index, ulpian_case *c);

/* Canonical lines in the order first added, without duplicates. */
typedef struct ulpian_case_list ulpian_case_list;

#define ULPIAN_MAX_TAGS 64

ULPIAN_API ulpian_case_list *ulpian_list_new(void); /* NULL without memory */
ULPIAN_API void ulpian_list_free(ulpian_case_list *list);

/*
 * Each adds all its cases or fails, naming the file and the line; after a failure, only free the list.
 * `line` may hold {a,b} products and @tags. The path "-" is standard input.
 */
ULPIAN_API ulpian_status ulpian_list_add_line(ulpian_case_list *list, const char *line, ulpian_error *error);
ULPIAN_API ulpian_status ulpian_list_add_file(ulpian_case_list *list, const char *path, ulpian_error *error);
/* Reads cases/NAME.txt below ulpian_home(). */
ULPIAN_API ulpian_status ulpian_list_add_tier(ulpian_case_list *list, const char *name, ulpian_error *error);

ULPIAN_API size_t ulpian_list_count(const ulpian_case_list *list);
/* Valid until the list is freed. */
ULPIAN_API const char *ulpian_list_line(const ulpian_case_list *list, size_t index);
/* Bit i is set if the case carries the tag ulpian_list_tag_name(list, i), which is NULL past the last. */
ULPIAN_API uint64_t ulpian_list_tags(const ulpian_case_list *list, size_t index);
ULPIAN_API const char *ulpian_list_tag_name(const ulpian_case_list *list, int tag);

/*
 * Reads the MIOpenDriver command in a line of a log, which may run one case or a forward and a backward one.
 * `count` is 0 if the line holds no command. ULPIAN_UNSUPPORTED names one for another operation.
 */
ULPIAN_API ulpian_status ulpian_case_from_miopen(const char *line, ulpian_case cases[2], int *count,
                                                 ulpian_error *error);

#define ULPIAN_MIOPEN_TEXT 256

/* The MIOpenDriver command that runs the same problem. ULPIAN_UNSUPPORTED says why there is none. */
ULPIAN_API ulpian_status ulpian_plan_to_miopen(const ulpian_plan *plan, char command[ULPIAN_MIOPEN_TEXT],
                                               ulpian_error *error);

#ifdef __cplusplus
}
#endif
#endif
