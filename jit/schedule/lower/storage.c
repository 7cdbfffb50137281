// Decides, for each value, whether to store it in memory or to recompute it wherever it is used.
//
// Outputs, reductions, scans, scatters and matrix products are always stored. Any other value is evaluated in one or
// more *contexts*. A context is a stored value that needs it, together with the chain of views in between. A value with
// one context is computed there. A value with several is stored if recomputing it would cost more than one store and
// the loads. The decision is not final: if merge.c later fuses the producer and its users, the value stays in a
// register.
#include "jit/schedule/lower/lower_steps.h"
#include "jit/schedule/nest/scheduler.h"
#include "lib/graph/operands.h"

enum {
    MAX_COPIES = 8,  // a value whose code would be duplicated more often than this is stored
    CACHED_COST = 1, // of a load, in vector instructions; a store counts twice
    UNCACHED_COST = 6,
};

typedef struct {
    int context;  // the id of the value that identifies the context
    double share; // how much of the value its context evaluates, from 0 to 1
    int copies;
    double redundancy; // evaluations of each element beyond the first
    double cost;       // of one evaluation, back to the stored values
    const Value *last_counted_for;
} Demand;

static bool is_computed_in_place(const Node *node) {
    OpClass class = node->op->fuses_as;
    return class == ELEMENTWISE || class == VIEW || class == GENERATOR || class == JOIN || class == GATHER ||
           class == STRUCTURAL;
}

// Adds one use's demand to its operand's total. Elementwise uses from the same context count once, since they share one
// evaluation.
static void count_use(Demand *all, const Use *use, Demand *total, int *contexts) {
    const Node *user = use->user;
    Demand asked = all[user->outputs->id];
    if (user->op->fuses_as == ELEMENTWISE) {
        if (all[asked.context].last_counted_for == use->value) return;
        all[asked.context].last_counted_for = use->value;
    } else {
        asked.context = use->value->id;
        double seen = (double)type_elements(&user->outputs->type) / (double)type_elements(&use->value->type);
        if (node_is(user, OP_SLICE) || (node_is(user, OP_GATHER) && use == user->inputs && picks_sparsely(user)))
            asked.share *= seen;
    }
    total->context = asked.context;
    total->share += asked.share;
    total->copies += asked.copies;
    ++*contexts;
}

// Windows that overlap would compute each element several times, and padding under them is not affine.
static bool is_under_overlapping_windows(const Value *value) {
    EACH_USE (use, value)
        if (node_is(use->user, OP_WINDOW) && type_elements(&use->user->outputs->type) > type_elements(&value->type))
            return true;
    return false;
}

static void find_contexts(Scheduler *s, const Value *value, Demand *all) {
    ValueNotes *notes = notes_of(s, value);
    Demand total = {0};
    int contexts = 0;
    if (!type_elements(&value->type)) return;
    EACH_USE (use, value)
        if (!node_is(use->user, OP_RESULT) && notes_of(s, use->user->outputs)->is_needed)
            count_use(all, use, &total, &contexts);
    notes->is_needed = contexts || notes->destination;
    bool has_code = value->producer->input_count > 0;
    notes->is_stored = notes->destination || (has_code && is_under_overlapping_windows(value)) ||
                       !is_computed_in_place(value->producer) || (has_code && total.copies > MAX_COPIES);
    if (contexts > 1) {
        total.context = value->id;
        total.redundancy = total.share - 1;
        total.share = total.share < 1 ? total.share : 1;
    }
    all[value->id] = notes->is_stored ? (Demand){value->id, .share = 1, .copies = 1} : total;
}

// Whether some reduction covers so many elements that the values computed before it leave the cache before they are
// reused.
static bool sweeps_memory(const Scheduler *s) {
    EACH_NODE (node, s->executor->body) {
        if (node->op->fuses_as != REDUCTION) continue;
        const Type *type = input_type(node, 0);
        int64_t span = 1;
        for (int axis = next_bit(reduced_axes(node), 0); axis < type->rank; axis++) span *= size_at(type, axis);
        if (span > cached_elements(s->target)) return true;
    }
    return false;
}

static void weigh(Scheduler *s, const Node *node, Demand *all, bool sweeps) {
    const Value *value = node->outputs;
    Demand *own = &all[value->id];
    int64_t elements = type_elements(&value->type);
    double load = sweeps && elements > cached_elements(s->target) ? UNCACHED_COST : CACHED_COST;
    bool computes = node->op->fuses_as == ELEMENTWISE || node->op->fuses_as == GATHER;
    own->cost = computes ? (double)max64(node->op->cost, 1) : 0;
    for (int i = 0; i < node->input_count; i++) {
        // A smaller, broadcast operand costs at most a load, because hoist.c moves its work out of the loop. A concat
        // evaluates only one operand for each element, so it costs as much as the most expensive one.
        double cost = all[node_input(node, i)->id].cost;
        if (!computes)
            own->cost = cost > own->cost ? cost : own->cost;
        else if (type_elements(input_type(node, i)) >= elements)
            own->cost += cost;
        else if (type_elements(input_type(node, i)) > 1)
            own->cost += CACHED_COST / 2.0;
    }
    ValueNotes *notes = notes_of(s, value);
    notes->is_stored |= own->redundancy * (own->cost - load) > 2 * load;
    if (notes->is_stored || notes->place) own->cost = load;
}

void choose_stored_values(Scheduler *s) {
    const Graph *body = s->executor->body;
    Demand *all = NEW(s->arena, Demand, body->value_ids);
    for (const Node *node = body->last; node; node = node->previous)
        if (node->output_count) find_contexts(s, node->outputs, all);
    bool sweeps = sweeps_memory(s);
    EACH_NODE (node, body)
        if (node->output_count && notes_of(s, node->outputs)->is_needed) weigh(s, node, all, sweeps);
}
