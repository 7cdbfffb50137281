// A partition is fusion's own grouping, made for the host and told in the host's ids.
#include "jit/api/builder.h"
#include "jit/passes/outline.h"
#include "lib/base/arguments.h"
#include "lib/base/map.h"

#include <jitfuse/partition.h>

struct jit_partition {
    Arena *arena;
    LIST(jit_region) regions;
    jit_id first_id; // of the partitioned graph, whose other ids follow it
    size_t id_count;
    size_t *region_of; // by id
};

typedef struct {
    Arena *scratch;
    const jit_graph *graph;
    jit_partition *partition;
    Outliner outliner;
    jit_id *id_of;        // by value id
    Map region_by_origin; // one op of the caller's may be several nodes, and some of them dead
} Partitioner;

static const jit_id *ids_of(const Partitioner *p, ValueList values) {
    jit_id *ids = NEW(p->partition->arena, jit_id, values.count);
    for (int i = 0; i < values.count; i++) ids[i] = p->id_of[values.items[i]->id];
    return ids;
}

static void destroy_graph(void *graph) { jit_graph_destroy(graph); }

static jit_status add_region(Partitioner *p, const Sequence *sequence, jit_error *error) {
    jit_partition *partition = p->partition;
    jit_graph *graph = graph_handle_create(p->scratch, p->graph->engine);
    arena_hold(graph->arena, p->graph->arena);
    Outline outline = outline_sequence(&p->outliner, graph->arena, sequence);
    TRY(graph_status(outline.graph, error));
    if (!outline.outputs.count) return JIT_OK; // a random key that nothing reads
    graph->graph = outline.graph;
    arena_detach(graph->arena); // programs hold it, and may outlive the partition
    arena_defer(partition->arena, destroy_graph, graph);
    size_t *index = COPY(p->scratch, size_t, &(size_t){(size_t)partition->regions.count}, 1);
    EACH_MEMBER (member, sequence)
        *map_slot(p->scratch, &p->region_by_origin, &member->node->origin, sizeof(Origin *)) = index;
    PUSH(partition->arena, &partition->regions,
         (jit_region){graph, ids_of(p, outline.inputs), ids_of(p, outline.outputs), (size_t)outline.inputs.count,
                      (size_t)outline.outputs.count});
    return JIT_OK;
}

static jit_status create(Arena *scratch, const jit_graph *graph, jit_partition **created, jit_error *error) {
    if (graph->is_parsed)
        return fail(error, JIT_ERR_ARGUMENT, "graph was read from text or a model, so its values have no ids");
    Arena *arena = arena_create(scratch);
    jit_partition *partition = NEW(arena, jit_partition, 1);
    size_t id_count = (size_t)graph->values.count;
    *partition = (jit_partition){.arena = arena,
                                 .first_id = graph_handle_id(graph, 0),
                                 .id_count = id_count,
                                 .region_of = NEW(arena, size_t, id_count)};
    Grouping grouping = group_operators(scratch, graph->graph, GROUP_FOR_HOST);
    Partitioner p = {scratch, graph, partition, outliner_create(&grouping),
                     .id_of = NEW(scratch, jit_id, graph->graph->value_ids)};
    for (int i = graph->values.count - 1; i >= 0; i--)
        p.id_of[graph->values.items[i].value->id] = graph_handle_id(graph, i);
    EACH_SEQUENCE (sequence, &grouping.sequences)
        if (notes_of(&grouping, sequence->first->node)->role == ROLE_MEMBER) TRY(add_region(&p, sequence, error));
    for (size_t i = 0; i < id_count; i++) {
        const Origin *origin = graph->values.items[i].value->producer->origin;
        const size_t *index = map_get(&p.region_by_origin, &origin, sizeof(Origin *));
        partition->region_of[i] = index ? *index : JIT_NO_REGION;
    }
    arena_detach(arena);
    *created = partition;
    return JIT_OK;
}

jit_status jit_partition_create(const jit_graph *graph, jit_partition **partition, jit_error *error) {
    REQUIRE(partition, error);
    *partition = NULL;
    TRY(graph_handle_can_be_held(graph, error));
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, create(scratch, graph, partition, error));
}

void jit_partition_destroy(jit_partition *partition) {
    if (partition) arena_release(partition->arena);
}

size_t jit_partition_region_count(const jit_partition *partition) {
    return partition ? (size_t)partition->regions.count : 0;
}

const jit_region *jit_partition_region(const jit_partition *partition, size_t index) {
    return index < jit_partition_region_count(partition) ? &partition->regions.items[index] : NULL;
}

jit_status jit_partition_region_of(const jit_partition *partition, jit_id result, size_t *index, jit_error *error) {
    REQUIRE(index, error);
    *index = JIT_NO_REGION;
    REQUIRE(partition, error);
    if (result - partition->first_id >= partition->id_count)
        return fail(error, JIT_ERR_ARGUMENT, "result is not an id that the graph had when it was partitioned");
    *index = partition->region_of[result - partition->first_id];
    return JIT_OK;
}
