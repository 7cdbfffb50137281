// The tensor graph: operators (nodes) in a topological list, joined by values that know their uses.
//
// A graph keeps its first error. After it, or given a NULL operand, every builder does nothing and returns NULL, so a
// formula needs no check per line. Names, origins, attribute lists and executors' bodies are immutable and shared with
// copies: the arena of the original must outlive them (see arena_hold).
#pragma once

#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/map.h"
#include "lib/graph/op.h"
#include "lib/graph/type.h"

enum { MAX_OPERATORS = 1000000 };

// The op that the user wrote. Whatever is made from it shares this record, so its address is its identity.
typedef struct {
    const char *op;    // "softmax", or "LayerNormalization" in an ONNX model
    const char *name;  // of its first result; may be NULL
    const char *place; // "model.jit:4:14"; may be NULL
} Origin;

// An edge: one input of `user`, and a link in the list of uses of `value`.
typedef struct Use {
    Value *value;
    Node *user;
    struct Use *next, **link;
} Use;

struct Value {
    Type type;
    Node *producer;
    Use *uses;
    const char *name; // the user's own; may be NULL, and need not be unique
    int id;           // below graph->value_ids and never reused, so passes keep their notes in plain arrays
};

typedef struct Control Control;

struct Node {
    const Op *op;
    Graph *graph;
    const Origin *origin;
    Use *inputs; // the operands, then the tensors of late attributes
    Value *outputs;
    int input_count, operand_count, output_count;
    int id;            // below graph->node_ids and never reused
    const Attr *attrs; // one for each of op->attrs, in that order
    union {
        const Tensor *constant;     // of OP_CONSTANT; and of OP_SIZES, with the hints of its dims
        const Graph *body;          // of OP_EXECUTOR
        const char *label;          // of OP_RESULT: the name of the graph's output
        const Control *control;     // of OP_IF, OP_LOOP and OP_GRADIENT
        struct {                    // of OP_PARAMETER; the planner sets them
            bool is_constant_input; // it seldom changes
            bool is_carried;        // by a loop, whose body may overwrite it
        };
    };
    Node *previous, *next;
};

typedef LIST(Node *) NodeList;
typedef LIST(Value *) ValueList;

typedef struct {
    const char *name, *value;
} Setting;

typedef LIST(Setting) Settings;

struct Graph {
    Arena *arena;
    const char *name;
    const Registry *registry; // may be NULL
    Node *first, *last;
    NodeList parameters, results; // in an executor's body, the parameters are its placeholders
    LIST(const char *) dim_names;
    Symbols *symbols;                // behind the dims of a specialized graph; NULL if they are all numbers
    Map dim_indices;                 // by name
    bool dim_names_are_labels;       // so that dims of one name need not be equal
    Settings metadata;               // what the model says of itself; copies share it
    LIST(const char *) weight_files; // that were read beside the model's own file; copies do not list them
    int node_count, node_ids, value_ids;
    const Origin *latest_origin; // of the node that was added last,
    int expansion;               // and how many nodes in a row have had it
    Node *cursor;                // new nodes go before this one, or at the end if it is NULL
    const Origin *origin;        // of new nodes; if NULL, each gets one of its own
    jit_error error;
};

#define EACH_NODE(node, graph) for (Node * (node) = (graph)->first; (node); (node) = (node)->next)
#define EACH_USE(use, value) for (Use * (use) = (value)->uses; (use); (use) = (use)->next)

static inline Value *node_input(const Node *node, int index) { return node->inputs[index].value; }
static inline const Type *input_type(const Node *node, int index) { return &node_input(node, index)->type; }
static inline bool node_is(const Node *node, OpCode code) { return node->op->code == code; }
static inline int value_index(const Value *value) { return (int)(value - value->producer->outputs); }
static inline bool has_one_use(const Value *value) { return value->uses && !value->uses->next; }
static inline const Tensor *value_constant(const Value *value) {
    return node_is(value->producer, OP_CONSTANT) ? value->producer->constant : NULL;
}

// OP_SIZES is a small constant whose elements are symbolic dims, converted to its dtype. Shapes are computed in these.
static inline const Dim *value_sizes(const Value *value) {
    return node_is(value->producer, OP_SIZES) ? value->producer->attrs->dims : NULL;
}
static inline bool node_holds_elements(const Node *node) {
    return node_is(node, OP_CONSTANT) || node_is(node, OP_SIZES);
}
// Whether sizes of this dtype are their dims exactly.
static inline bool holds_dims_exactly(jit_dtype dtype) { return dtype == JIT_I64 || dtype == JIT_I32; }
// The elements of a constant or of sizes, which asks for their numbers. NULL for any other value.
const Tensor *ask_for_elements(const Value *value);

// ---- Building. Strings and attributes are copied.

const char *copy_name(Arena *arena, const char *name); // NULL stays NULL

Graph *graph_create(Arena *arena, const char *name);
// Hands on the graph's first error, or returns JIT_OK.
jit_status graph_status(const Graph *graph, jit_error *error);
// The dim that stands for `name`: JIT_DYNAMIC - 1 - its index in dim_names.
int64_t graph_named_dim(Graph *graph, const char *name);
const char *graph_dim_name(const Graph *graph, int64_t dim); // NULL for a size or JIT_DYNAMIC

Value *graph_parameter(Graph *graph, const char *name, const Type *type);
Value *graph_constant(Graph *graph, const Tensor *tensor); // holds the blob
Value *graph_scalar(Graph *graph, jit_dtype dtype, Scalar value);
Value *graph_number(Graph *graph, jit_dtype dtype, double value);        // converted as by astype
Value *graph_integer(Graph *graph, int64_t value);                       // an i64
Value *graph_sizes(Graph *graph, const Type *type, const Dim *elements); // a constant if they are all numbers
Node *graph_result(Graph *graph, const char *label, Value *value);
// Adds an operator and infers its outputs. A late attribute whose tensor is a constant is read at once.
Node *graph_add(Graph *graph, const Op *op, Value *const *operands, int operand_count, const Attr *attrs,
                int attr_count);
// Adds an executor that shares `body`, and infers its outputs from these inputs.
Node *graph_add_executor(Graph *graph, const Graph *body, Value *const *inputs, int input_count);
// A shallow copy of a constant or an operator, of any graph, onto node->input_count new inputs. It keeps the origin
// and the names, and infers shapes anew.
Node *graph_add_copy(Graph *graph, const Node *node, Value *const *inputs);
// The same, with the inputs taken from `copy_of`, by the ids of the originals. Notes the outputs there too.
Node *graph_add_mapped(Graph *graph, const Node *node, Value **copy_of);

static inline Value *first_output(Node *node) { return node ? node->outputs : NULL; }

#define VALUES(...) (Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__}))
#define ATTRS(...) (const Attr[]){__VA_ARGS__}, COUNT_OF(((const Attr[]){__VA_ARGS__}))
// APPLY(g, OP_ADD, x, y), and APPLY_WITH(g, OP_SUM, VALUES(x), ATTRS(INT_ATTR("axis", -1))).
#define APPLY(graph, code, ...) first_output(graph_add(graph, &ops[code], VALUES(__VA_ARGS__), NULL, 0))
#define APPLY_WITH(graph, code, ...) first_output(graph_add(graph, &ops[code], __VA_ARGS__))

// The node's op and attributes on other operands, in its own graph. No attribute is late.
static inline Value *apply_like(const Node *node, Value *const *operands, int count) {
    return first_output(graph_add(node->graph, node->op, operands, count, node->attrs, node->op->attr_count));
}

// ---- For inference functions.

// Gives the node `count` outputs, whose types the caller fills in.
Value *node_make_outputs(Node *node, int count);
// Records the graph's error as "model.jit:4:14: scores = matmul: <cause>".
__attribute__((format(printf, 3, 4))) jit_status fail_at(const Node *node, jit_status status, const char *format, ...);
// The same words, for an error that arises away from the graph.
jit_status fail_at_origin(jit_error *error, const Origin *origin, jit_status status, const char *cause);

const Attr *node_attr(const Node *node, const char *name); // the op must declare it
Attr ask_for_attr(const Node *node, int index);            // with numbers in place of any dims
static inline bool has_late_attr(const Node *node) { return node->input_count > node->operand_count; }

// ---- Editing. Each keeps both directions of every edge true.

void node_replace_input(Node *node, int index, Value *value);
// Moves every use to `replacement`, which takes over the name if it has none.
void value_replace_uses(Value *value, Value *replacement);
// Unlinks a node that has no uses. Its `previous` and `next` stay valid, so a walk may go on from it.
void graph_remove(Node *node);
void graph_move_to_end(Node *node);
void graph_move_before(Node *node, Node *next);

// ---- Whole graphs.

// Copies every node of `source` but its parameters and results into `graph`, with `arguments` for the parameters.
void graph_inline(Graph *graph, const Graph *source, Value *const *arguments, Value **results);
// The types of the body's results for arguments of these types, which use the named dims of `around`. NULL, with the
// cause in `error`, if the body cannot take them.
const Type *body_result_types(Arena *scratch, const Graph *around, const Graph *body, const Type *arguments,
                              jit_error *error);
// An empty graph with the name, registry and named dims of `source`.
Graph *graph_create_like(Arena *arena, const Graph *source);
Graph *graph_copy(Arena *arena, const Graph *source);
// A copy in which every dim is a number, from the `values` that symbols_evaluate gave. Nothing is inferred again. The
// nodes keep their order, and executors keep their bodies. It borrows the constants, so `source` must outlive it.
Graph *graph_with_numbers(Arena *arena, const Graph *source, const int64_t *values);
// Replaces every executor, nested ones too, by the nodes of its body.
void graph_inline_executors(Graph *graph);
