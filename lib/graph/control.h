// `if` and `loop`: operators that own graphs with placeholders, as the executor does.
//
//     if(condition, values...)   Each of two bodies takes the values. The outputs are the results of one of them.
//     loop(count, values...)     The body takes the turn's index and the values. Its first results are *carried*: they
//                                replace the first values in the next turn. The last `stacked` ones are gathered along
//                                a new first axis. A `conditional` loop also ends once its first value is false.
//
// So output k of a loop follows input 1 + k, and each input after the first has a placeholder. `gradient` owns a graph
// in the same way: see gradients/gradient.h.
#pragma once

#include "lib/graph/graph.h"

enum { MAX_CONTROL_NESTING = 8 }; // each level infers all those within it again

// Immutable, and shared with copies of the node.
struct Control {
    const Graph *bodies[2]; // a loop's one; or for a true condition, and for a false one
    int stacked;
    bool conditional;
    int variables; // of a gradient

    // Filled in by graph_add_control, over all that the bodies hold.
    int nesting;
    int64_t operators;
    bool has_effects;
};

static inline bool node_is_control(const Node *node) {
    return node_is(node, OP_IF) || node_is(node, OP_LOOP) || node_is(node, OP_GRADIENT);
}
static inline int carried_count(const Node *node) {
    return node_is(node, OP_LOOP) ? node->output_count - node->control->stacked : 0;
}

// The graphs that any node owns, an executor too.
static inline int body_count(const Node *node) {
    return node_is(node, OP_IF) ? 2 : node_is_control(node) || node_is(node, OP_EXECUTOR);
}
static inline const Graph *body_at(const Node *node, int index) {
    return node_is(node, OP_EXECUTOR) ? node->body : node->control->bodies[index];
}

// The placeholder of a control node's input, from 1 on. For input 0 of a loop, it is the index.
static inline Value *placeholder_of(const Node *node, const Graph *body, int input) {
    return body->parameters.items[input - node_is(node, OP_IF)]->outputs;
}
static inline Value *result_value(const Graph *graph, int index) { return node_input(graph->results.items[index], 0); }

// Adds OP_IF, OP_LOOP or OP_GRADIENT, and infers its outputs from these inputs. Of a placeholder's type, only the dtype
// binds.
Node *graph_add_control(Graph *graph, OpCode code, Control control, Value *const *inputs, int input_count);
// Gives the node another body that does the same.
void node_replace_body(Node *node, int index, const Graph *body);

// Records an error in `graph` unless the result of a gradient's body is one float, as far as is known.
jit_status check_gradient_result(Graph *graph, const Node *node, const Type *type);

// A carried value keeps its shape, unless it *grows*: the body's result is a concat of the value itself and others.
// Returns that concat, or NULL.
const Node *growth_of(const Node *node, int carried);
bool has_growing_value(const Node *node);
// For those who run a loop turn by turn: a value that does not grow, or a stacked row, has one type in all of them.
jit_status check_turns_agree(const Node *loop, Type before, Type after, jit_error *error);
Type empty_stack_type(const Type *stack); // what a stacked result has after no turns

// The turns that a count stands for, if it is a constant or sizes. Otherwise JIT_DYNAMIC.
Dim known_turns(const Value *count);

// Adds a loop of static types in the form that the planner takes, where a stacked result is a carried tensor that each
// turn updates. `body` has no results yet: `values` holds them, and is then filled with the loop's outputs.
void graph_add_static_loop(Graph *graph, Graph *body, Control control, ValueList inputs, ValueList values);
