// The folders that ONNX's test cases come in.
#include "lib/base/file.h"
#include "lib/formats/onnx.h"

#include <stdlib.h>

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

// Whether the name is ROLE_K.pb, for a K below `count`.
static bool is_port_file(Arena *arena, const char *name, const char *role, int count) {
    long index = strtol(name + strcspn(name, "0123456789"), NULL, 10);
    return index < count && !strcmp(name, arena_printf(arena, "%s_%ld.pb", role, index));
}

static jit_status read_data_set(Arena *owner, const Graph *graph, OnnxDataSet *set, jit_error *error) {
    FileNames names;
    TRY(list_folder(owner, set->path, &names, error));
    EACH (name, names)
        if (path_has_suffix(*name, ".pb") && !is_port_file(owner, *name, "input", graph->parameters.count) &&
            !is_port_file(owner, *name, "output", graph->results.count))
            return fail(error, JIT_ERR_FORMAT, "%s/%s: the model has no such input or output", set->path, *name);
    TRY(read_tensors(owner, set->path, "input", &graph->parameters, &set->inputs, error));
    return read_tensors(owner, set->path, "output", &graph->results, &set->outputs, error);
}

jit_status onnx_read_data_sets(Arena *owner, const char *folder, OnnxCase *test, jit_error *error) {
    FileNames names;
    TRY(list_folder(owner, folder, &names, error));
    EACH (name, names) {
        if (strncmp(*name, "test_data_", strlen("test_data_")) != 0) continue;
        if (path_has_suffix(*name, ".npz"))
            return fail(error, JIT_ERR_UNSUPPORTED, "%s/%s: a data set must be a folder of .pb files", folder, *name);
        OnnxDataSet set = {.path = arena_printf(owner, "%s/%s", folder, *name)};
        TRY(read_data_set(owner, test->graph, &set, error));
        PUSH(owner, &test->data_sets, set);
    }
    return test->data_sets.count ? JIT_OK : fail(error, JIT_ERR_IO, "%s/test_data_set_0 is missing", folder);
}
