// The named settings of an operator, such as an axis or a shape.
//
// Any attribute that holds numbers may be given by a tensor of the graph instead. It is then *late*: the tensor becomes
// an input after the operands, and the outputs' shapes stay unknown until specializing the graph reads its value.
// That is all there is to computed shapes, so no op has a second, dynamic form.
//
// An attribute whose spec `takes_dims` may hold symbolic dims, so read it with attr_dim. Any other asks for the
// numbers.
#pragma once

#include "lib/graph/dim.h"
#include "lib/graph/dtype.h"

typedef enum {
    ATTR_ABSENT, // optional and not given
    ATTR_INT,
    ATTR_BOOL,
    ATTR_FLOAT,
    ATTR_INTS,
    ATTR_FLOATS,
    ATTR_DTYPE,
    ATTR_STRING,
    ATTR_LATE,
    ATTR_DIMS, // an integer or a list of them; on a node, at least one is symbolic
} AttrKind;

typedef struct {
    const char *name;
    AttrKind kind;
    int count; // of `ints`, `floats` or `dims`
    union {
        int64_t i; // also a bool, a dtype and, once a late attribute is on a node, the index of its input
        double f;
        const int64_t *ints;
        const double *floats;
        const Dim *dims;
        const char *string;
        struct Value *tensor; // a late attribute on its way into graph_add
    };
} Attr;

#define INT_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_INT, .i = (value)})
#define BOOL_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_BOOL, .i = (value)})
#define FLOAT_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_FLOAT, .f = (value)})
#define INTS_ATTR(key, values, n) ((Attr){.name = (key), .kind = ATTR_INTS, .count = (n), .ints = (values)})
#define FLOATS_ATTR(key, values, n) ((Attr){.name = (key), .kind = ATTR_FLOATS, .count = (n), .floats = (values)})
#define DIMS_ATTR(key, values, n) ((Attr){.name = (key), .kind = ATTR_DIMS, .count = (n), .dims = (values)})
#define DIM_ATTR(key, value) DIMS_ATTR(key, ((Dim[]){DIM(value)}), 1)
#define DTYPE_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_DTYPE, .i = (value)})
#define STRING_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_STRING, .string = (value)})
#define LATE_ATTR(key, value) ((Attr){.name = (key), .kind = ATTR_LATE, .tensor = (value)})

// Entry `index` of an attribute that holds an integer or a list of them.
static inline Dim attr_dim(const Attr *attr, int index) {
    return attr->kind == ATTR_DIMS ? attr->dims[index] : dim_of(attr->kind == ATTR_INTS ? attr->ints[index] : attr->i);
}

// What an op accepts under one name. graph_add converts what it is given: an int to a list of one, a float or a bool.
typedef struct {
    const char *name;
    AttrKind kind;
    bool required;
    bool keeps_integers; // for a float: an integer stays one, since a double would round it past 2^53
    Attr fallback;       // when it is not given; ATTR_ABSENT if there is no default
    const char *choices; // for a string: "constant|edge|reflect"
    bool takes_dims;
} AttrSpec;
