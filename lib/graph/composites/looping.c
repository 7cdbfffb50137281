#include "lib/graph/composites/looping.h"

#include "lib/graph/control.h"

Looping looping_begin(Graph *around, Value *count) {
    Looping loop = {around, .body = graph_create_like(around->arena, around)};
    loop.body->name = "step";
    loop.body->origin = around->origin;
    loop.index = loop_input(&loop, count);
    return loop;
}

Looping looping_begin_for(Graph *around, Dim count) {
    return looping_begin(around, graph_sizes(around, &(Type){.dtype = JIT_I64}, &count));
}

Value *loop_input(Looping *loop, Value *value) {
    PUSH(loop->body->arena, &loop->inputs, value);
    return value ? graph_parameter(loop->body, NULL, &value->type) : NULL;
}

Value *row_at(Value *x, Value *index) {
    Value *row = formula_apply(OP_DYNAMIC_SLICE, VALUES(x, index), ATTRS(INT_ATTR("sizes", 1)));
    return DO_WITH(SQUEEZE, row, INT_ATTR("axis", 0));
}

void looping_end(Looping *loop, Value **results, int carried, int stacked) {
    int count = carried + stacked;
    graph_add_static_loop(loop->around, loop->body, (Control){.stacked = stacked}, loop->inputs,
                          (ValueList){results, count, count});
    for (int i = 0; loop->around->error.status && i < count; i++) results[i] = NULL;
}
