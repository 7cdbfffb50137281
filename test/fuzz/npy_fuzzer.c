// What parses becomes a constant that a kernel must read whole.
#include "lib/formats/npy.h"
#include "test/fuzz/exercise.h"
#include "tools/model.h"

jit_status fuzz(Arena *arena, Bytes bytes) {
    Tensor tensor;
    jit_error error;
    TRY(refusal(parse_npy(arena, "fuzzed.npy", blob_borrow(arena, bytes.data, bytes.size), &tensor, &error), &error));
    jit_graph *graph = jit_graph_create();
    jit_id operands[] = {jit_graph_input(graph, "x", tensor.type.dtype, 0, NULL),
                         jit_graph_constant(graph, as_public(arena, &tensor, 1))};
    jit_graph_output(graph, "y", jit_graph_apply(graph, "equal", operands, 2, NULL, 0));
    return exercise_graph(arena, graph);
}
