// The op table. ops.def declares each op once, and each layer reads the columns that it needs.
#pragma once

#include "lib/base/arena.h"
#include "lib/graph/attribute.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Value Value;
typedef struct Pullback Pullback;

typedef enum {
#define OP(id, ...) OP_##id,
#include "lib/graph/ops.def"
#undef OP
    OP_COUNT
} OpCode;

typedef enum {
    STRUCTURAL,  // parameters, constants, results, executors and control flow
    ELEMENTWISE, // operands broadcast against each other; the only attribute is a conversion's dtype
    VIEW,        // moves no data
    GENERATOR,   // computes an element from its position alone
    JOIN,
    REDUCTION,
    SCAN,
    GATHER,
    SCATTER,
    CONTRACTION,
    AT_OFFSETS, // a slice at run-time offsets: the planner moves a pointer, and no kernel computes it
    ROUTINE,    // a C function of ours computes it, between kernels: see routines/routine.h
    COMPOSITE,  // defined by `expand`
    OPAQUE,     // has effects: an op that the host runs, or random_key
} OpClass;

enum { MAX_C_ARGUMENTS = 8, VARIADIC = -1 };

// A user's scalar C function, which kernels call directly.
typedef struct {
    void (*address)(void);
    jit_dtype result, arguments[MAX_C_ARGUMENTS];
    int argument_count;
} ScalarFunction;

// Users' ops are rows too, made at run time as copies of the rows OP_USER and OP_HOST.
typedef struct Op {
    OpCode code;
    const char *name; // public and permanent
    const char *doc;
    OpClass fuses_as;
    int arity;    // the operands that must be given, or VARIADIC for one or more
    int optional; // how many more may follow
    DtypeSet dtypes;
    const AttrSpec *attrs;
    int attr_count;
    int cost; // of an elementwise op on one vector of f32, in vector instructions; 0 counts as 1

    // Checks the operands and attributes, and makes the outputs.
    jit_status (*infer)(Node *node);
    // Builds a composite's definition from simpler ops. Every shape is static and no attribute is late.
    // It may use other composites. Errors are left in the graph.
    void (*expand)(const Node *node, Value **results);
    // An elementwise op on one element of each operand. `dtype` is the last operand's; the caller rounds the result.
    Scalar (*reference)(const Scalar *x, jit_dtype dtype);
    // One operand's share of the gradient: see gradients/rules.h. A composite without one is differentiated through its
    // definition. Any other op from floats to floats has one, or says why not.
    Value *(*gradient)(Pullback *pullback);
    const char *no_gradient;
    OpCode combiner;   // the elementwise op that a reduction or a scan folds with, from reduction_identity()
    bool approximates; // a composite that stands for a real function, so that more precision is more right

    struct RoutineJob (*routine)(const Node *node);
    // Builds the attribute "size" from the first operand, where it is not given. The size then depends on data.
    Value *(*default_size)(Value *operand);

    const ScalarFunction *function; // of OP_USER
    const struct HostOp *host;      // of OP_HOST
} Op;

extern const Op ops[OP_COUNT];

// Users' ops by name; owned by an engine.
typedef struct Registry Registry;

// A built-in op, or one of `registry`, which may be NULL. Returns NULL if there is none.
const Op *op_named(const Registry *registry, const char *name);
// Whether users may apply this row of `ops` by name.
bool op_is_public(const Op *op);
// The cause to report when op_named finds nothing: "unknown op 'sofmax'; did you mean softmax? ...".
const char *op_unknown_message(Arena *arena, const Registry *registry, const char *name);
