// The folders that ONNX's test cases come in.
#include "lib/formats/onnx.h"

#include <unistd.h>

static jit_status read_tensors(Arena *owner, const char *folder, const char *role, int count, Tensor **tensors,
                               jit_error *error) {
    *tensors = NEW(owner, Tensor, count);
    for (int i = 0; i < count; i++)
        TRY(onnx_read_tensor(owner, arena_printf(owner, "%s/%s_%d.pb", folder, role, i), &(*tensors)[i], NULL, error));
    return JIT_OK;
}

jit_status onnx_read_case(Arena *owner, const char *folder, OnnxCase *test, jit_error *error) {
    *test = (OnnxCase){.graph = graph_create(owner, "model")};
    TRY(onnx_load(test->graph, arena_printf(owner, "%s/model.onnx", folder), error));
    for (;;) {
        OnnxDataSet set = {.path = arena_printf(owner, "%s/test_data_set_%d", folder, test->data_sets.count)};
        if (access(set.path, F_OK))
            return test->data_sets.count ? JIT_OK : fail(error, JIT_ERR_IO, "%s is missing", set.path);
        TRY(read_tensors(owner, set.path, "input", test->graph->parameters.count, &set.inputs, error));
        TRY(read_tensors(owner, set.path, "output", test->graph->results.count, &set.outputs, error));
        PUSH(owner, &test->data_sets, set);
    }
}
