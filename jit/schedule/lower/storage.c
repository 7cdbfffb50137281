// Decides, for each value, whether to store it in memory or to recompute it wherever it is used.
//
// Outputs, reductions, scans, scatters and matrix products are always stored. Any other value is evaluated in one or
// more *contexts*. A context is a stored value that needs it, together with the chain of views in between. A value with
// one context is computed there. A value with several is stored if recomputing it would cost more than one store and
// the loads. The decision is not final: if merge.c later fuses the producer and its users, the value stays in a
// register.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/lower/lower_steps.h"
#include "lib/graph/operands.h"

#include <math.h>

enum { MAX_COPIES = 27 }; // A limit on code size: a value that would be duplicated more often is stored.

typedef struct {
    int context;  // the id of the value that identifies the context
    double share; // how much of the value its context evaluates, from 0 to 1
    int copies;
    double redundancy;  // evaluations of each element beyond the first
    double cycles;      // of evaluating one element, back to the stored values
    int64_t shift_span; // the elements of the axes that slices shift, on the way to its contexts
    const Value *last_counted_for;
} Demand;

static bool is_computed_in_place(const Node *node) {
    OpClass class = node->op->fuses_as;
    return class == ELEMENTWISE || class == VIEW || class == GENERATOR || class == JOIN || class == GATHER ||
           class == STRUCTURAL;
}

static int64_t elements_from(const Type *type, int first_axis) {
    int64_t elements = 1;
    for (int axis = first_axis; axis < type->rank; axis++) elements *= size_at(type, axis);
    return elements;
}

static int64_t shift_span_of(const Node *slice) {
    const Type *whole = input_type(slice, 0);
    int axis = 0;
    while (axis < whole->rank && size_at(whole, axis) == size_at(&slice->outputs->type, axis)) axis++;
    return elements_from(whole, axis);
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
    if (asked.redundancy <= 0) total->shift_span = max64(total->shift_span, asked.shift_span);
    if (node_is(user, OP_SLICE)) total->shift_span = max64(total->shift_span, shift_span_of(user));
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

// Stages pass through one row of the reductions, or one tile of the products, at a time. Returns the elements of the
// longest row, or NONE if there are no such stages.
static int64_t longest_row(const Graph *body) {
    int64_t longest = NONE;
    EACH_NODE (node, body) {
        if (node->op->fuses_as == CONTRACTION) longest = max64(longest, 0);
        if (node->op->fuses_as == REDUCTION)
            longest = max64(longest, elements_from(input_type(node, 0), next_bit(reduced_axes(node), 0)));
    }
    return longest;
}

// The cycles to evaluate one element from the stored values, given those of the operands.
static double evaluation_cycles(const Target *target, const Node *node, const Demand *all, int lanes) {
    const Type *type = &node->outputs->type;
    bool computes = node->op->fuses_as == ELEMENTWISE || node->op->fuses_as == GATHER;
    double cycles = computes ? op_cycles(target, node->op->code, type->dtype, lanes) / lanes : 0;
    for (int i = 0; i < node->input_count; i++) {
        // A smaller, broadcast operand costs at most a load, because hoist.c moves its work out of the loop. A concat
        // evaluates only one operand for each element, so it costs as much as the most expensive one.
        double operand = all[node_input(node, i)->id].cycles;
        if (!computes)
            cycles = operand > cycles ? operand : cycles;
        else if (type_elements(input_type(node, i)) >= type_elements(type))
            cycles += operand;
        else if (type_elements(input_type(node, i)) > 1)
            cycles += target->machine->load / lanes;
    }
    return cycles;
}

static void weigh(Scheduler *s, const Node *node, Demand *all, int64_t row) {
    const Target *target = s->target;
    const Value *value = node->outputs;
    Demand *own = &all[value->id];
    ValueNotes *notes = notes_of(s, value);
    int size = dtype_size(value->type.dtype), lanes = target->vector_bytes / (int)max64(size, 4);
    // A row, or the part of a stencil's value that a chunk needs, shares the cache with its source and its result.
    double elements = (double)type_elements(&value->type), uses = own->redundancy + 1;
    double transfer =
        size * cycles_per_byte(target, 3 * fmin(elements, (double)(row == NONE ? own->shift_span : row)) * size);
    double load = target->machine->load / lanes + (row != NONE ? transfer : 0);
    own->cycles = evaluation_cycles(target, node, all, lanes);
    if (!notes->is_stored && own->redundancy > 0 && own->cycles > load) {
        // A stage hides half of the store behind its own loads. A stencil's value has to travel there and back, and
        // each of its rows may end in a masked store.
        const Machine *m = target->machine;
        double stored = own->cycles + uses * load + m->store / lanes / 2;
        int64_t last = value->type.rank ? size_at(&value->type, value->type.rank - 1) : 1;
        if (row == NONE)
            stored = overlapped(m, stored + m->store / lanes / 2 + (last % lanes ? m->masked_store / (double)last : 0),
                                2 * transfer);
        // Uses that are shifted along so short an axis are unrolled, and then share their work.
        if (row == NONE && own->shift_span > 1 && own->shift_span <= 2 * QUAD &&
            repays_own_code(target, type_elements(&value->type) / own->shift_span))
            uses = 1;
        notes->is_stored = choose_whether(s, "store", value->name ? value->name : node->op->name,
                                          to_nanoseconds(target, elements * uses * own->cycles),
                                          to_nanoseconds(target, elements * stored));
    }
    if (notes->is_stored || notes->place) own->cycles = load;
}

static void note_constants(Scheduler *s) {
    EACH_NODE (node, s->executor->body) {
        if (!node->output_count) continue;
        ValueNotes *notes = notes_of(s, node->outputs);
        notes->is_constant = !node_is(node, OP_PARAMETER) || buffer_at(s, notes->place->buffer)->is_constant;
        for (int i = 0; i < node->input_count; i++) notes->is_constant &= notes_of(s, node_input(node, i))->is_constant;
    }
}

void choose_stored_values(Scheduler *s) {
    const Graph *body = s->executor->body;
    Demand *all = NEW(s->arena, Demand, body->value_ids);
    note_constants(s);
    for (const Node *node = body->last; node; node = node->previous)
        if (node->output_count) find_contexts(s, node->outputs, all);
    int64_t row = longest_row(body);
    EACH_NODE (node, body)
        if (node->output_count && notes_of(s, node->outputs)->is_needed) weigh(s, node, all, row);
}
