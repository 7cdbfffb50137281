#include "lib/graph/foreign_op.h"

#include "lib/base/arguments.h"
#include "lib/graph/spec.h"

typedef struct {
    Op row;
    const Type *types;
    int count;
} ForeignOp;

static jit_status infer_foreign(Node *node) {
    const ForeignOp *foreign = (const ForeignOp *)node->op;
    Value *outputs = node_make_outputs(node, foreign->count);
    for (int i = 0; i < foreign->count; i++) outputs[i].type = foreign->types[i];
    return JIT_OK;
}

jit_status foreign_op_create(Graph *graph, const char *name, const jit_spec *outputs, size_t output_count,
                             const Op **op, jit_error *error) {
    REQUIRE(name, error);
    REQUIRE(outputs, error);
    if (!output_count || output_count > MAX_OPERATORS)
        return fail(error, JIT_ERR_ARGUMENT, "output_count must be 1 to %d", MAX_OPERATORS);
    Type *types = NEW(graph->arena, Type, output_count);
    for (size_t i = 0; i < output_count; i++) {
        jit_status status = make_type(outputs[i].dtype, outputs[i].rank, outputs[i].shape,
                                      JIT_DYNAMIC - graph->dim_names.count, &types[i], error);
        TRY(blame(error, status, "outputs[%zu]", i));
    }
    ForeignOp *foreign = NEW(graph->arena, ForeignOp, 1);
    *foreign = (ForeignOp){ops[OP_HOST], types, (int)output_count};
    foreign->row.name = arena_string(graph->arena, name, strlen(name));
    foreign->row.infer = infer_foreign;
    foreign->row.arity = 0;
    foreign->row.optional = MAX_OPERATORS;
    *op = &foreign->row;
    return JIT_OK;
}

jit_status refuse_foreign_ops(const Graph *graph, jit_error *error) {
    EACH_NODE (node, graph)
        if (node->op->infer == infer_foreign)
            return fail_at_origin(error, node->origin, JIT_ERR_UNSUPPORTED,
                                  "a foreign op cannot be compiled; partition the graph and compile its regions");
    return JIT_OK;
}
