// Merges operators into op sequences, and records the reason for each boundary between two sequences.
#include "jit/passes/grouping.h"

#include "lib/graph/control.h"

// Readers of a tensor this large merge even with no edge between them, to read it once.
enum { SHARED_READ_BYTES = 4096 };

static bool is_worth_sharing(const Node *reader, const Value *source) {
    if (reader->op->fuses_as == CONTRACTION) return false; // it has its own access order
    return !type_is_static(&source->type) ||
           type_typical_elements(&source->type) * dtype_size(source->type.dtype) >= SHARED_READ_BYTES;
}

static bool can_merge(const Grouping *grouping, const Node *earlier, const Node *node) {
    const Notes *notes = notes_of(grouping, earlier);
    return earlier != node && notes->role == ROLE_MEMBER && notes->level == notes_of(grouping, node)->level;
}

static void join(Sequences *all, const Node *earlier, Sequence **joined) {
    Sequence *sequence = sequence_of(all, earlier);
    *joined = *joined ? sequence_merge(all, *joined, sequence) : sequence;
}

// Merges the sequences at the node's level that feed it or share a read with it. Returns NULL if there are none.
static Sequence *merge_neighbours(Grouping *grouping, const Node *node, const Node **last_reader) {
    const Node *tied_to = notes_of(grouping, node)->tied_to;
    Sequence *joined = tied_to ? sequence_of(&grouping->sequences, tied_to) : NULL;
    EACH_READ (read, grouping, node) {
        const Value *source = read->source;
        if (can_merge(grouping, source->producer, node)) {
            join(&grouping->sequences, source->producer, &joined);
        } else if (is_worth_sharing(node, source)) {
            const Node *sibling = last_reader[source->id];
            if (sibling && can_merge(grouping, sibling, node)) join(&grouping->sequences, sibling, &joined);
            last_reader[source->id] = node;
        }
    }
    return joined;
}

static void add_to(Sequences *all, Sequence *sequence, Node *node) {
    if (sequence)
        sequence_append(all, sequence, node);
    else
        sequence_begin(all, node, NULL);
}

static void merge_within_levels(Grouping *grouping) {
    const Node **last_reader = NEW(grouping->arena, const Node *, grouping->graph->value_ids);
    EACH (node, grouping->operators) {
        bool is_member = notes_of(grouping, *node)->role == ROLE_MEMBER;
        add_to(&grouping->sequences, is_member ? merge_neighbours(grouping, *node, last_reader) : NULL, *node);
    }
}

// A rewrite puts its new nodes where the old ones were, so the nodes that came from one user's op are still
// consecutive.
static void merge_by_origin(Grouping *grouping) {
    const Origin *open = NULL;
    EACH_NODE (node, grouping->graph) {
        Role role = notes_of(grouping, node)->role;
        if (role != ROLE_MEMBER && role != ROLE_BARRIER) continue;
        bool continues = role == ROLE_MEMBER && node->origin == open;
        add_to(&grouping->sequences, continues ? grouping->sequences.last : NULL, node);
        open = role == ROLE_MEMBER ? node->origin : NULL;
    }
}

static void find_escapes(Grouping *grouping) {
    const Sequences *all = &grouping->sequences;
    grouping->escapes = NEW(grouping->arena, bool, grouping->graph->value_ids);
    EACH (result, grouping->graph->results) grouping->escapes[node_input(*result, 0)->id] = true;
    EACH (node, grouping->operators)
        EACH_READ (read, grouping, *node)
            grouping->escapes[read->source->id] |= sequence_of(all, read->source->producer) != sequence_of(all, *node);
}

static void form_sequences(Grouping *grouping) {
    grouping->operators.count = 0;
    grouping->sequences = sequences_create(grouping->arena, grouping->graph);
    assign_roles(grouping);
    if (grouping->goal == GROUP_BY_ORIGIN) {
        merge_by_origin(grouping);
    } else {
        assign_levels(grouping);
        merge_within_levels(grouping);
    }
}

Grouping group_operators(Arena *arena, const Graph *graph, GroupingGoal goal) {
    Grouping grouping = {
        .arena = arena, .graph = graph, .goal = goal, .is_recomputed = NEW(arena, bool, graph->node_ids)};
    form_sequences(&grouping);
    if (goal == GROUP_FOR_KERNELS && choose_recomputed(&grouping)) form_sequences(&grouping);
    if (goal == GROUP_FOR_KERNELS) split_ragged(&grouping);
    find_escapes(&grouping);
    int unsplit = grouping.sequences.ids;
    if (goal != GROUP_FOR_HOST) split_oversized(&grouping);
    if (grouping.sequences.ids != unsplit) find_escapes(&grouping);
    return grouping;
}

static const char *why_apart(const Grouping *grouping, const Node *producer, const Node *consumer) {
    const Notes *from = notes_of(grouping, producer), *to = notes_of(grouping, consumer);
    if (producer->op->fuses_as == AT_OFFSETS || consumer->op->fuses_as == AT_OFFSETS)
        return "a run-time offset moves a pointer between kernels";
    if (node_is_control(producer) || node_is_control(consumer)) return "control flow runs between kernels";
    if (producer->op->routine || consumer->op->routine) return "one of them is a C routine, not a loop nest";
    if (node_is(producer, OP_RANDOM_KEY)) return "a key is drawn once, before the kernel";
    if (from->role == ROLE_BARRIER || to->role == ROLE_BARRIER) return "the host runs one of them";
    if (grouping->goal == GROUP_BY_ORIGIN && producer->origin != consumer->origin) return "fusion is off";
    if (from->level == to->level && from->is_ragged) return "too many sizes change independently for one kernel";
    if (from->level == to->level) return "together they are too large for one kernel";
    if (from->is_constant && !to->is_constant) return "it depends only on constants, and is computed once";
    if (consumer->op->fuses_as == CONTRACTION) return "a matrix product reads each operand many times";
    if (to->is_stencil) return "windows read each element several times";
    if (from->is_mask) return "it is shared by many of attention's scores, so it is computed once";
    return "the reader also waits for a matrix product or a host op, so one group could wait for itself";
}

void explain_boundaries(const Grouping *grouping, PassContext *context) {
    const Sequence **last_told = NEW(grouping->arena, const Sequence *, grouping->graph->value_ids);
    EACH_SEQUENCE (sequence, &grouping->sequences)
        EACH_MEMBER (member, sequence) {
            const Node *node = member->node;
            EACH_READ (read, grouping, node) {
                const Value *source = read->source;
                const Sequence *from = sequence_of(&grouping->sequences, source->producer);
                if (!from || from == sequence || last_told[source->id] == sequence) continue;
                last_told[source->id] = sequence;
                Remark remark = {source->producer->origin, node->origin, source,
                                 why_apart(grouping, source->producer, node)};
                PUSH(grouping->graph->arena, &context->remarks, remark);
            }
        }
}
