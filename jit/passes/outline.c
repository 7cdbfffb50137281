#include "jit/passes/outline.h"

Outliner outliner_create(const Grouping *grouping) {
    return (Outliner){grouping, NEW(grouping->arena, Value *, grouping->graph->value_ids)};
}

static Value *copy_in(const Outliner *outliner, const Graph *graph, const Value *value) {
    Value *copy = outliner->copy_of[value->id];
    return copy && copy->producer->graph == graph ? copy : NULL;
}

static void add_parameters(const Outliner *outliner, const Sequence *sequence, Outline *outline) {
    const Grouping *grouping = outliner->grouping;
    EACH_MEMBER (member, sequence)
        EACH_READ (read, grouping, member->node) {
            Value *source = read->source;
            if (sequence_of(&grouping->sequences, source->producer) == sequence) continue;
            if (copy_in(outliner, outline->graph, source)) continue;
            outliner->copy_of[source->id] = graph_parameter(outline->graph, source->name, &source->type);
            PUSH(grouping->arena, &outline->inputs, source);
        }
}

// Any input that has not been copied yet is a cloned node, so the size limit on clones bounds this recursion.
static void copy_node(const Outliner *outliner, Graph *graph, const Node *node) {
    for (int i = 0; i < node->input_count && !graph->error.status; i++)
        if (!copy_in(outliner, graph, node_input(node, i))) copy_node(outliner, graph, node_input(node, i)->producer);
    graph_add_mapped(graph, node, outliner->copy_of);
}

static void add_results(const Outliner *outliner, const Node *node, Outline *outline) {
    for (Value *value = node->outputs; value < node->outputs + node->output_count; value++) {
        if (!outliner->grouping->escapes[value->id]) continue;
        graph_result(outline->graph, value->name, outliner->copy_of[value->id]);
        PUSH(outliner->grouping->arena, &outline->outputs, value);
    }
}

Outline outline_sequence(const Outliner *outliner, Arena *arena, const Sequence *sequence) {
    Outline outline = {.graph = graph_create_like(arena, outliner->grouping->graph)};
    add_parameters(outliner, sequence, &outline);
    EACH_MEMBER (member, sequence) copy_node(outliner, outline.graph, member->node);
    EACH_MEMBER (member, sequence) add_results(outliner, member->node, &outline);
    return outline;
}
