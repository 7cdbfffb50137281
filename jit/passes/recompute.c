// Finds the values that a later group should compute again rather than load.
//
// The way back through an activation reads most of what the way there computed, long after. Storing all of that would
// move several times the bytes that it takes to store the activation's input. So once the groups are known, each
// elementwise value that passes between them is weighed against its own sources, which are often stored anyway.
#include "jit/passes/grouping.h"

enum {
    INSTRUCTIONS_PER_BYTE = 2, // moving a vector of f32 to or from the last cache takes about as long as 8 instructions
    MAX_RECOMPUTED = 24,       // a limit on the operators that are visited, and so cloned, for one value
};

typedef struct {
    LIST(const Sequence *) readers; // outside its own sequence
    bool is_stored;                 // for now
    bool must_be_stored;
} Traffic;

typedef struct {
    Grouping *grouping;
    Traffic *traffic; // by value id
    const Sequence *home, *reader;
    double elements; // of the value that is being weighed
    int visits;
} Balance;

static bool is_read_by(const Traffic *traffic, const Sequence *reader) {
    EACH (known, traffic->readers)
        if (*known == reader) return true;
    return false;
}

static void add_reader(const Grouping *grouping, Traffic *traffic, const Sequence *reader) {
    traffic->is_stored = true;
    if (traffic->readers.count > MAX_RECOMPUTED)
        traffic->must_be_stored = true;
    else if (!is_read_by(traffic, reader))
        PUSH(grouping->arena, &traffic->readers, reader);
}

static Traffic *find_traffic(const Grouping *grouping) {
    Traffic *all = NEW(grouping->arena, Traffic, grouping->graph->value_ids);
    EACH (result, grouping->graph->results)
        all[node_input(*result, 0)->id] = (Traffic){.is_stored = true, .must_be_stored = true};
    EACH (node, grouping->operators) {
        const Notes *to = notes_of(grouping, *node);
        const Sequence *reader = sequence_of(&grouping->sequences, *node);
        OpClass kind = (*node)->op->fuses_as;
        bool reads_once = !to->is_stencil && (kind == ELEMENTWISE || kind == REDUCTION);
        EACH (read, to->reads) {
            const Node *producer = read->source->producer;
            Traffic *traffic = &all[read->source->id];
            traffic->must_be_stored |= kind == CONTRACTION;
            if (sequence_of(&grouping->sequences, producer) == reader) continue;
            add_reader(grouping, traffic, reader);
            traffic->must_be_stored |=
                !reads_once || notes_of(grouping, producer)->level == to->level || to->role == ROLE_BARRIER;
        }
    }
    return all;
}

static bool may_recompute(const Balance *b, const Value *value) {
    const Node *node = value->producer;
    const Notes *notes = notes_of(b->grouping, node);
    return node->op->fuses_as == ELEMENTWISE && !node_is(node, OP_USER) && type_is_static(&value->type) &&
           sequence_of(&b->grouping->sequences, node) == b->home && !notes->is_constant && !notes->is_stencil &&
           !notes->is_mask && !b->traffic[value->id].must_be_stored;
}

// Costs are in vector instructions for each vector of the value that is being weighed.
static double share_of(const Balance *b, const Value *value) {
    double elements = type_is_static(&value->type) ? type_typical_elements(&value->type) : b->elements;
    return elements < b->elements ? elements / b->elements : 1;
}

static double cost_of_moving(const Balance *b, const Value *value) {
    return INSTRUCTIONS_PER_BYTE * dtype_size(value->type.dtype) * share_of(b, value);
}

// A value that is stored stays so. Any other is stored or computed again, whichever costs less. With `commits`, that is
// also noted.
static double cost_of_source(Balance *b, const Value *value, bool commits);

static double cost_of_recomputing(Balance *b, const Value *value, bool commits) {
    const Node *node = value->producer;
    double cost = (node->op->cost ? node->op->cost : 1) * share_of(b, value);
    b->visits++;
    EACH_READ (read, b->grouping, node) cost += cost_of_source(b, read->source, commits);
    b->grouping->is_recomputed[node->id] |= commits;
    return cost;
}

static double cost_of_source(Balance *b, const Value *value, bool commits) {
    Traffic *traffic = &b->traffic[value->id];
    if (b->grouping->is_recomputed[value->producer->id])
        return b->visits > MAX_RECOMPUTED ? 0 : cost_of_recomputing(b, value, commits);
    bool is_stored = traffic->is_stored || sequence_of(&b->grouping->sequences, value->producer) != b->home;
    double moved = is_read_by(traffic, b->reader) ? 0 : (2 - is_stored) * cost_of_moving(b, value);
    if (!is_stored && may_recompute(b, value) && b->visits <= MAX_RECOMPUTED) {
        int visits = b->visits;
        double redone = cost_of_recomputing(b, value, false);
        bool is_cheaper = redone < moved && b->visits <= MAX_RECOMPUTED;
        if (commits && is_cheaper) b->visits = visits;
        if (is_cheaper) return commits ? cost_of_recomputing(b, value, true) : redone;
    }
    if (commits) add_reader(b->grouping, traffic, b->reader);
    return moved;
}

static bool weigh(Balance *b, const Value *value) {
    const Traffic *traffic = &b->traffic[value->id];
    b->home = sequence_of(&b->grouping->sequences, value->producer);
    if (!traffic->readers.count || !may_recompute(b, value)) return false;
    b->elements = type_typical_elements(&value->type);
    double gain = cost_of_moving(b, value);
    EACH (reader, traffic->readers) {
        b->reader = *reader;
        b->visits = 0;
        gain += cost_of_moving(b, value) - cost_of_recomputing(b, value, false);
        if (b->visits > MAX_RECOMPUTED) return false;
    }
    if (gain <= 0) return false;
    EACH (reader, traffic->readers) {
        b->reader = *reader;
        b->visits = 0;
        cost_of_recomputing(b, value, true);
    }
    return true;
}

bool choose_recomputed(Grouping *grouping) {
    Balance balance = {grouping, .traffic = find_traffic(grouping)};
    bool has_chosen = false;
    EACH (node, grouping->operators) has_chosen |= (*node)->output_count == 1 && weigh(&balance, (*node)->outputs);
    return has_chosen;
}
