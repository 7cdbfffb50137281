// The folders that ONNX's test cases come in.
#include "lib/formats/onnx.h"

#include <unistd.h>

static jit_status read_tensors(Arena *owner, const char *folder, const char *role, const NodeList *nodes,
                               Tensor **tensors, jit_error *error) {
    *tensors = NEW(owner, Tensor, nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        Tensor *tensor = &(*tensors)[i];
        TRY(onnx_read_tensor(owner, arena_printf(owner, "%s/%s_%d.pb", folder, role, i), tensor, NULL, error));
        // Older cases store bf16 as u16, for want of a NumPy dtype.
        const Node *node = nodes->items[i];
        const Value *value = node_is(node, OP_RESULT) ? node_input(node, 0) : node->outputs;
        if (value->type.dtype == JIT_BF16 && tensor->type.dtype == JIT_U16) tensor->type.dtype = JIT_BF16;
    }
    return JIT_OK;
}

jit_status onnx_read_case(Arena *owner, const char *folder, OnnxCase *test, jit_error *error) {
    *test = (OnnxCase){.graph = graph_create(owner, "model")};
    TRY(onnx_load(test->graph, arena_printf(owner, "%s/model.onnx", folder), error));
    for (;;) {
        OnnxDataSet set = {.path = arena_printf(owner, "%s/test_data_set_%d", folder, test->data_sets.count)};
        if (access(set.path, F_OK))
            return test->data_sets.count ? JIT_OK : fail(error, JIT_ERR_IO, "%s is missing", set.path);
        TRY(read_tensors(owner, set.path, "input", &test->graph->parameters, &set.inputs, error));
        TRY(read_tensors(owner, set.path, "output", &test->graph->results, &set.outputs, error));
        PUSH(owner, &test->data_sets, set);
    }
}
