// For a runtime that keeps its own executor: which of its operators to hand over together, and the graph for each
// group.
//
// The operators of a graph, as the caller added them, are grouped into disjoint regions. Host ops and foreign ops lie
// between regions. There is no cycle among regions and those ops, so the runtime can treat each region as one operator.
// No dim need be known. A region may compile to several kernels.
//
// Owner: the caller; it does not need the graph that it came from. Threads: any.
#ifndef JITFUSE_PARTITION_H
#define JITFUSE_PARTITION_H

#include <jitfuse/graph.h>

typedef struct jit_partition jit_partition;

// Adds an operator that stays with the runtime, and returns its first result. Any dim or rank of `outputs` may be
// JIT_DYNAMIC. A graph that has one can be partitioned, but not compiled.
JIT_API jit_id jit_graph_apply_foreign(jit_graph *graph, const char *name, const jit_id *operands, size_t operand_count,
                                       const jit_spec *outputs, size_t output_count);

// The graph must have been built by calls, since the answers are in its ids.
JIT_API jit_status jit_partition_create(const jit_graph *graph, jit_partition **partition, jit_error *error);
JIT_API void jit_partition_destroy(jit_partition *partition);

// The partition owns it, and later versions may add fields at the end.
typedef struct jit_region {
    const jit_graph *graph;         // to compile; it includes the constants that the region reads
    const jit_id *inputs, *outputs; // the partitioned graph's values, in the order of `graph`'s inputs and outputs
    size_t input_count, output_count;
} jit_region;

// Each region comes after those that it depends on.
JIT_API size_t jit_partition_region_count(const jit_partition *partition);
JIT_API const jit_region *jit_partition_region(const jit_partition *partition, size_t index); // NULL past the end

// The index of the region that the operator with this result joined. It is JIT_NO_REGION for an input, a constant, a
// host or foreign op, and an operator that nothing needs.
#define JIT_NO_REGION SIZE_MAX
JIT_API jit_status jit_partition_region_of(const jit_partition *partition, jit_id result, size_t *index,
                                           jit_error *error);

#endif
