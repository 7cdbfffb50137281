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
} Scales;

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

static bool may_recompute(const Scales *s, const Value *value) {
    const Node *node = value->producer;
    const Notes *notes = notes_of(s->grouping, node);
    return node->op->fuses_as == ELEMENTWISE && !node_is(node, OP_USER) && type_is_static(&value->type) &&
           sequence_of(&s->grouping->sequences, node) == s->home && !notes->is_constant && !notes->is_stencil &&
           !notes->is_mask && !s->traffic[value->id].must_be_stored;
}

// Costs are in vector instructions for each vector of the value that is being weighed.
static double share_of(const Scales *s, const Value *value) {
    double elements = type_is_static(&value->type) ? type_typical_elements(&value->type) : s->elements;
    return elements < s->elements ? elements / s->elements : 1;
}

static double cost_of_moving(const Scales *s, const Value *value) {
    return INSTRUCTIONS_PER_BYTE * dtype_size(value->type.dtype) * share_of(s, value);
}

// A value that is stored stays so. Any other is stored or computed again, whichever costs less. With `commits`, that is
// also noted.
static double cost_of_source(Scales *s, const Value *value, bool commits);

static double cost_of_recomputing(Scales *s, const Value *value, bool commits) {
    const Node *node = value->producer;
    double cost = (node->op->cost ? node->op->cost : 1) * share_of(s, value);
    s->visits++;
    EACH_READ(read, s->grouping, node) cost += cost_of_source(s, read->source, commits);
    s->grouping->is_recomputed[node->id] |= commits;
    return cost;
}

static double cost_of_source(Scales *s, const Value *value, bool commits) {
    Traffic *traffic = &s->traffic[value->id];
    if (s->grouping->is_recomputed[value->producer->id])
        return s->visits > MAX_RECOMPUTED ? 0 : cost_of_recomputing(s, value, commits);
    bool is_stored = traffic->is_stored || sequence_of(&s->grouping->sequences, value->producer) != s->home;
    double moved = is_read_by(traffic, s->reader) ? 0 : (2 - is_stored) * cost_of_moving(s, value);
    if (!is_stored && may_recompute(s, value) && s->visits <= MAX_RECOMPUTED) {
        int visits = s->visits;
        double redone = cost_of_recomputing(s, value, false);
        bool is_cheaper = redone < moved && s->visits <= MAX_RECOMPUTED;
        if (commits && is_cheaper) s->visits = visits;
        if (is_cheaper) return commits ? cost_of_recomputing(s, value, true) : redone;
    }
    if (commits) add_reader(s->grouping, traffic, s->reader);
    return moved;
}

static bool weigh(Scales *s, const Value *value) {
    const Traffic *traffic = &s->traffic[value->id];
    s->home = sequence_of(&s->grouping->sequences, value->producer);
    if (!traffic->readers.count || !may_recompute(s, value)) return false;
    s->elements = type_typical_elements(&value->type);
    double gain = cost_of_moving(s, value);
    EACH (reader, traffic->readers) {
        s->reader = *reader;
        s->visits = 0;
        gain += cost_of_moving(s, value) - cost_of_recomputing(s, value, false);
        if (s->visits > MAX_RECOMPUTED) return false;
    }
    if (gain <= 0) return false;
    EACH (reader, traffic->readers) {
        s->reader = *reader;
        s->visits = 0;
        cost_of_recomputing(s, value, true);
    }
    return true;
}

bool choose_recomputed(Grouping *grouping) {
    Scales scales = {grouping, .traffic = find_traffic(grouping)};
    bool has_chosen = false;
    EACH (node, grouping->operators) has_chosen |= (*node)->output_count == 1 && weigh(&scales, (*node)->outputs);
    return has_chosen;
}
