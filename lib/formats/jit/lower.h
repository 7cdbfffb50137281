// TextLowering: evaluating a syntax tree, as Python would, while recording the operators in a graph.
//
//   lower_function.c    functions, statements, types and executors      lower_call.c     ops and their arguments
//   lower_expression.c  names, operators and members                    lower_index.c    x[...]
//   lower_literal.c     arithmetic on literals, and constants
//
// Errors stay in the graph. After one, everything evaluates to None and every builder does nothing.
#pragma once

#include "lib/formats/jit.h"

typedef enum {
    ITEM_NONE,
    ITEM_BOOL,
    ITEM_INTEGER,
    ITEM_FLOAT,
    ITEM_STRING,
    ITEM_DTYPE,
    ITEM_LIST,
    ITEM_TENSOR,
    ITEM_DIM,  // an unknown size of `value`; it costs no operator until it is used
    ITEM_WEAK, // computed from dims and literals alone, so that, like them, it takes the other operand's dtype
} ItemKind;

// What an expression evaluates to.
typedef struct Item {
    ItemKind kind;
    Position at;
    union {
        __int128 integer; // also a bool; wide enough for both i64 and u64
        double number;
        const char *string;
        jit_dtype dtype;
        struct {
            Value *value;
            int axis;
        };
        struct {
            struct Item *items;
            int count;
        };
    };
} Item;

// What all the calls of one lowering share.
typedef struct {
    Arena *scratch;
    const SourceFile *module;
    int depth;
    const Graph **bodies;     // of executors, by the function's index
    Map loaded;               // from the real path of a .npy file to its Tensor, so that each is read once
    LIST(const char *) files; // those paths, in the graph's arena
} TextLowering;

// One call of a function.
typedef struct {
    TextLowering *lowering;
    Graph *graph;
    const Function *function;
    Arena *arena;  // of the two maps
    Map variables; // to Item
    Map originals; // from an identifier to the name that it stands for
    const Assignment *statement;
} Frame;

static inline bool has_failed(const Frame *frame) { return frame->graph->error.status != JIT_OK; }
static inline bool is_literal(const Item *item) { return item->kind >= ITEM_BOOL && item->kind <= ITEM_FLOAT; }
static inline bool is_computed(const Item *item) { return item->kind >= ITEM_TENSOR; }
static inline Item integer_item(__int128 integer, Position at) { return (Item){ITEM_INTEGER, at, .integer = integer}; }
static inline Item value_item(ItemKind kind, Value *value, Position at) {
    return (Item){value ? kind : ITEM_NONE, at, .value = value};
}

// ---- lower_function.c

// Records the graph's error and returns None.
__attribute__((format(printf, 4, 5))) Item refuse(Frame *frame, jit_status status, Position at, const char *format,
                                                  ...);
// The operators added from now on come from `op`, written at `expr`.
void begin_operator(Frame *frame, const Syntax *expr, const char *op);
const Function *earlier_function(const Frame *frame, const char *name);
Item lower_function_call(Frame *frame, const Syntax *call, const Function *function);
Item call_control(Frame *frame, const Syntax *call); // if_ and loop
Item call_executor(Frame *frame, const Syntax *call);
Type lower_type(Frame *frame, const Syntax *expr);

// ---- lower_expression.c

Item lower_expression(Frame *frame, const Syntax *expr);
Item lower_list(Frame *frame, const Syntax *first, int count, Position at);
const char *describe_item(const Item *item);
Item dim_item(Value *value, int axis, Position at);
// The tensor for an item. A literal or a weak item takes `dtype`, or if that is 0, bool, i64 or f64.
Value *to_tensor(Frame *frame, const Item *item, jit_dtype dtype);

// ---- lower_call.c

Item lower_call(Frame *frame, const Syntax *call);
Item apply_op(Frame *frame, const Op *op, const Item *operands, int operand_count, const Attr *attrs, int attr_count,
              Position at);
Attr to_attr(Frame *frame, const char *name, const Item *item);
Item results_of(Frame *frame, Node *node, Position at);

// ---- lower_index.c

Item lower_subscript(Frame *frame, const Syntax *subscript);

// ---- lower_literal.c

Item fold_unary(Frame *frame, const Syntax *expr, const Item *operand);
Item fold_binary(Frame *frame, const Syntax *expr, const Item *left, const Item *right);
// The dtype that an item has when no other operand gives it one.
jit_dtype natural_dtype(const Item *item);
// A literal, or nested lists of them, each of which must fit the dtype.
Value *literal_constant(Frame *frame, const Item *item, jit_dtype dtype);
// A call of load, frombytes or elided, the forms in which dumps hold constants. Returns false for any other call.
bool lower_stored_constant(Frame *frame, const Syntax *call, Item *constant);
