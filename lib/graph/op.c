// The op table, expanded from ops.def, and look-up by name.
#include "lib/graph/op.h"

#include "lib/base/arithmetic.h"
#include "lib/graph/composites/composites.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/registry.h"
#include "lib/graph/routines/routine.h"
#include "lib/graph/scalar_ops.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

// clang-format off
#define TAKES(...) .attrs = (const AttrSpec[]){__VA_ARGS__}, .attr_count = COUNT_OF(((const AttrSpec[]){__VA_ARGS__}))
#define NEEDS(key, type) {.name = #key, .kind = ATTR_##type, .required = true}
#define MAYBE(key, type) {.name = #key, .kind = ATTR_##type}
#define FLAG(key, value) {.name = #key, .kind = ATTR_BOOL, .fallback = {.kind = ATTR_BOOL, .i = (value)}}
#define INTEGER(key, value) {.name = #key, .kind = ATTR_INT, .fallback = {.kind = ATTR_INT, .i = (value)}}
#define REAL(key, value) {.name = #key, .kind = ATTR_FLOAT, .fallback = {.kind = ATTR_FLOAT, .f = (value)}}
#define NUMBER(key, value) \
    {.name = #key, .kind = ATTR_FLOAT, .keeps_integers = true, .takes_dims = true, \
     .fallback = {.kind = ATTR_INT, .i = (value)}}
#define NEEDS_NUMBER(key) {.name = #key, .kind = ATTR_FLOAT, .keeps_integers = true, .takes_dims = true, .required = true}
#define NEEDS_DIMS(key) {.name = #key, .kind = ATTR_INTS, .takes_dims = true, .required = true}
#define MAYBE_DIMS(key) {.name = #key, .kind = ATTR_INTS, .takes_dims = true}
#define NEEDS_DIM(key) {.name = #key, .kind = ATTR_INT, .takes_dims = true, .required = true}
#define MAYBE_DIM(key) {.name = #key, .kind = ATTR_INT, .takes_dims = true}
#define A_DIM(key, value) \
    {.name = #key, .kind = ATTR_INT, .takes_dims = true, .fallback = {.kind = ATTR_INT, .i = (value)}}
#define A_DTYPE(key, value) {.name = #key, .kind = ATTR_DTYPE, .fallback = {.kind = ATTR_DTYPE, .i = (value)}}
#define CHOICE(key, value, all) \
    {.name = #key, .kind = ATTR_STRING, .fallback = {.kind = ATTR_STRING, .string = (value)}, .choices = (all)}
// clang-format on
#define OVER_AXES MAYBE(axis, INTS), FLAG(keepdims, false)
#define SEARCH MAYBE(axis, INT), FLAG(keepdims, false), FLAG(last, false)
#define EPSILON REAL(eps, 1e-5)
#define QUANTIZATION INTEGER(axis, 1), INTEGER(block_size, 0), MAYBE(dtype, DTYPE)
#define SLIDING                                                                                                        \
    MAYBE(strides, INTS), MAYBE(pads, INTS), MAYBE(dilations, INTS),                                                   \
        CHOICE(auto_pad, "none", "none|valid|same_upper|same_lower")
#define RECURRENCE                                                                                                     \
    CHOICE(direction, "forward", "forward|reverse|bidirectional"), FLAG(batch_first, false), MAYBE(hidden_size, INT),  \
        MAYBE(clip, FLOAT), MAYBE(activations, STRING), MAYBE(activation_alpha, FLOATS),                               \
        MAYBE(activation_beta, FLOATS)
#define POOLING NEEDS(kernel_shape, INTS), SLIDING, FLAG(ceil_mode, false)

#define BACK(rule) .gradient = gradient_##rule
#define ROW(op, class, count, set) .name = #op, .fuses_as = (class), .arity = (count), .dtypes = (set)
#define ELEMENTWISE_OP(op, count, set) ROW(op, ELEMENTWISE, count, set), .reference = scalar_##op
#define MAP(op, count, set) ELEMENTWISE_OP(op, count, set), .infer = infer_elementwise
#define PREDICATE(op, count, set) ELEMENTWISE_OP(op, count, set), .infer = infer_predicate
#define PRIMITIVE(op, class, count, set) ROW(op, class, count, set), .infer = infer_##op
#define IN_C(op, count, set) PRIMITIVE(op, ROUTINE, count, set), .routine = op##_job
#define REDUCES(op, set) ROW(op, REDUCTION, 1, set), .infer = infer_reduction, TAKES(OVER_AXES)
#define SCANS(op, set) ROW(op, SCAN, 1, set), .infer = infer_along_axis, TAKES(INTEGER(axis, -1))
#define LIKE(rule, op, count, set) ROW(op, COMPOSITE, count, set), .infer = infer_##rule, .expand = expand_##op
#define DEFINED(op, count, set) LIKE(op, op, count, set)
#define ACTIVATION(op) LIKE(elementwise, op, 1, FLOATS)
#define STATISTIC(rule, op) LIKE(rule, op, 1, FLOATS), .approximates = true
#define RECURRENT(op, count, more)                                                                                     \
    ROW(op, COMPOSITE, count, FLOATS), .optional = (more), .approximates = true, .infer = infer_recurrence,            \
        .expand = expand_recurrence
#define RESHAPES(op) ROW(op, COMPOSITE, 1, ALL_DTYPES), .infer = infer_##op, .expand = expand_as_reshape

const Op ops[OP_COUNT] = {
#define OP(id, emitter, ...) [OP_##id] = {.code = OP_##id, __VA_ARGS__},
#include "lib/graph/ops.def"
#undef OP
};

bool op_is_public(const Op *op) { return op->doc != NULL; }

static OpCode by_name[OP_COUNT];

static int compare_name(const void *name, const void *code) { return strcmp(name, ops[*(const OpCode *)code].name); }
static int compare_codes(const void *a, const void *b) { return compare_name(ops[*(const OpCode *)a].name, b); }

static void sort_by_name(void) {
    for (int code = 0; code < OP_COUNT; code++) by_name[code] = (OpCode)code;
    qsort(by_name, OP_COUNT, sizeof *by_name, compare_codes);
}

const Op *op_named(const Registry *registry, const char *name) {
    static pthread_once_t sorted = PTHREAD_ONCE_INIT;
    pthread_once(&sorted, sort_by_name);
    const OpCode *code = bsearch(name, by_name, OP_COUNT, sizeof *by_name, compare_name);
    return code && op_is_public(&ops[*code]) ? &ops[*code] : registry_find(registry, name);
}

enum { LONGEST_COMPARED = 32 };

// Levenshtein's distance, ignoring case.
static int64_t edit_distance(const char *a, const char *b) {
    int64_t row[LONGEST_COMPARED + 1];
    int length = (int)strnlen(b, LONGEST_COMPARED);
    for (int j = 0; j <= length; j++) row[j] = j;
    for (int i = 0; i < LONGEST_COMPARED && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int64_t replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = min64(replaced, min64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

// An abbreviation, such as "mul", is as near as one slip of the finger.
static void keep_nearer(const char *name, const Op *op, const Op **nearest, int64_t *distance) {
    int64_t edits = strncasecmp(name, op->name, strlen(name)) ? 2 * edit_distance(name, op->name) : 1;
    if (edits >= *distance) return;
    *nearest = op;
    *distance = edits;
}

const char *op_unknown_message(Arena *arena, const Registry *registry, const char *name) {
    const Op *nearest = NULL;
    int64_t distance = INT64_MAX;
    for (const Op *op = ops; op < ops + OP_COUNT; op++)
        if (op_is_public(op)) keep_nearer(name, op, &nearest, &distance);
    for (const Registered *entry = registry_newest(registry); entry; entry = entry->older)
        keep_nearer(name, &entry->op, &nearest, &distance);
    return arena_printf(arena, "unknown op '%.100s'; the nearest is %s, and docs/ops.md lists all that are accepted",
                        name, nearest->name);
}
