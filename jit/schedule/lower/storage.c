// Decides, for each value, whether to store it in memory or to recompute it wherever it is used.
//
// Outputs, reductions, scans, scatters and matrix products are always stored. Any other value is evaluated in one or
// more *contexts*. A context is a stored value that needs it, together with the chain of views in between. A value with
// one context is computed there. A value with several is stored if recomputing it would cost more than one store and
// the loads. The decision is not final: if merge.c later fuses the producer and its users, the value stays in a
// register. A scatter takes one element at a time, so it also pays to store what it would have to compute without
// vectors.
#include "jit/schedule/cost/choice.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/lower/lower_steps.h"
#include "jit/schedule/nest/neighbours.h"
#include "lib/graph/operands.h"

enum { MAX_COPIES = 27 }; // A limit on code size: a value that would be duplicated more often is stored.

enum { MAX_TRIALS = 3 }; // A limit on the search: this many choices may schedule the whole executor both ways.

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

typedef struct {
    Demand *all;
    int64_t row; // see longest_row
    FinishTrial *finish;
    int trials_left;
} Weighing;

static void weigh_from(Scheduler *s, const Node *first, Weighing *w);

// A row, or the part of a stencil's value that a chunk needs, shares the cache with its source and its result.
static double transfer_cycles(const Target *target, const Value *value, const Weighing *w) {
    int64_t held = min64(type_elements(&value->type), w->row == NONE ? w->all[value->id].shift_span : w->row);
    int size = dtype_size(value->type.dtype);
    return size * cycles_per_byte(target, 3.0 * (double)held * size);
}

static int lanes_for(const Target *target, const Value *value) {
    return target->vector_bytes / (int)max64(dtype_size(value->type.dtype), 4);
}

// Between stages, a load fetches its element again. A stencil finds it where its neighbour left it.
static double load_cycles(const Target *target, const Value *value, const Weighing *w) {
    return target->machine->load / lanes_for(target, value) + (w->row == NONE ? 0 : transfer_cycles(target, value, w));
}

static double estimate_by_trial(const Scheduler *s, const Value *value, const Weighing *w, bool is_stored) {
    int values = s->executor->body->value_ids;
    Scheduler trial = begin_trial(s);
    Weighing rest = {COPY(trial.arena, Demand, w->all, values), .row = w->row};
    trial.notes = COPY(trial.arena, ValueNotes, s->notes, values);
    notes_of(&trial, value)->is_stored = is_stored;
    if (is_stored) rest.all[value->id].cycles = load_cycles(s->target, value, w);
    weigh_from(&trial, value->producer->next, &rest);
    return end_trial(&trial, w->finish(&trial));
}

static bool should_store(const Scheduler *s, const Value *value, Weighing *w) {
    const Target *target = s->target;
    const Demand *own = &w->all[value->id];
    const char *name = name_of(value);
    int lanes = lanes_for(target, value);
    // In a stencil over many short rows, all depends on which loops the later steps can collapse, unroll and share.
    int64_t elements = type_elements(&value->type),
            last = value->type.rank ? size_at(&value->type, value->type.rank - 1) : 1;
    if (w->row == NONE && w->trials_left && last <= MAX_BUILT_IN_STRIDE && own->shift_span > 1 &&
        repays_own_code(target, elements / 4)) {
        w->trials_left--;
        return choose_whether(s, "store", name, estimate_by_trial(s, value, w, false),
                              estimate_by_trial(s, value, w, true));
    }
    // A stage hides half of the store behind its own loads. A stencil's value has to travel there and back.
    double uses = own->redundancy + 1, store = target->machine->store / lanes;
    double stored = own->cycles + uses * load_cycles(target, value, w);
    stored = w->row == NONE ? overlapped(target->machine, stored + store, 2 * transfer_cycles(target, value, w))
                            : stored + store / 2;
    return choose_whether(s, "store", name, to_nanoseconds(target, (double)elements * uses * own->cycles),
                          to_nanoseconds(target, (double)elements * stored));
}

// Whether a scatter of single elements is all that reads the value, perhaps reshaped or widened.
static bool is_scattered_singly(const Value *value) {
    if (!has_one_use(value)) return false;
    const Node *user = value->uses->user;
    if (node_is(user, OP_SCATTER_ND))
        return value->uses != user->inputs && elements_from(input_type(user, 2), input_type(user, 1)->rank - 1) == 1;
    bool widens = node_is(user, OP_ASTYPE) && dtype_size(user->outputs->type.dtype) > dtype_size(value->type.dtype);
    return (widens || node_is(user, OP_RESHAPE)) && is_scattered_singly(user->outputs);
}

// Inside the scatter, each element takes the cycles of a whole vector. Stored, all of them travel there and back.
static bool should_store_for_scatter(const Scheduler *s, const Value *value, const Weighing *w) {
    const Target *target = s->target;
    double cycles = w->all[value->id].cycles, elements = (double)type_elements(&value->type);
    double transfer = dtype_size(value->type.dtype) * cycles_per_byte(target, 2.0 * (double)type_bytes(&value->type));
    double stored = cycles + 2 * transfer + target->machine->store + target->machine->load;
    return choose_whether(s, "store", name_of(value),
                          to_nanoseconds(target, elements * cycles * lanes_for(target, value)),
                          to_nanoseconds(target, elements * stored));
}

static void weigh_from(Scheduler *s, const Node *first, Weighing *w) {
    for (const Node *node = first; node; node = node->next) {
        const Value *value = node->outputs;
        if (!node->output_count || !notes_of(s, value)->is_needed) continue;
        Demand *own = &w->all[value->id];
        ValueNotes *notes = notes_of(s, value);
        double load = load_cycles(s->target, value, w);
        own->cycles = evaluation_cycles(s->target, node, w->all, lanes_for(s->target, value));
        if (!notes->is_stored && own->redundancy > 0 && own->cycles > load)
            notes->is_stored = should_store(s, value, w);
        else if (!notes->is_stored && node->op->fuses_as == ELEMENTWISE && is_scattered_singly(value))
            notes->is_stored = should_store_for_scatter(s, value, w);
        if (notes->is_stored || notes->place) own->cycles = load;
    }
}

static void note_constants(Scheduler *s) {
    EACH_NODE (node, s->executor->body) {
        if (!node->output_count) continue;
        ValueNotes *notes = notes_of(s, node->outputs);
        notes->is_constant = !node_is(node, OP_PARAMETER) || buffer_at(s, notes->place->buffer)->is_constant;
        for (int i = 0; i < node->input_count; i++) notes->is_constant &= notes_of(s, node_input(node, i))->is_constant;
    }
}

void choose_stored_values(Scheduler *s, FinishTrial *finish) {
    const Graph *body = s->executor->body;
    Weighing w = {NEW(s->arena, Demand, body->value_ids), longest_row(body), finish, MAX_TRIALS};
    note_constants(s);
    for (const Node *node = body->last; node; node = node->previous)
        if (node->output_count) find_contexts(s, node->outputs, w.all);
    weigh_from(s, body->first, &w);
}
