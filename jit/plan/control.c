// Drafting `if` and `loop`. A body's placeholders and results lie in the buffers of the node's inputs and outputs.
#include "lib/graph/control.h"
#include "jit/passes/in_place.h"
#include "jit/plan/region.h"

// Where in a body's order its memory is last read, through any slice or update.
typedef struct {
    int *position;  // by node id
    Value **whole;  // by value id: the first value in its buffer
    int *last_read; // by the id of such a value
} Lifetimes;

static Lifetimes find_lifetimes(Arena *arena, const Graph *body) {
    Lifetimes l = {NEW(arena, int, body->node_ids), NEW(arena, Value *, body->value_ids),
                   NEW(arena, int, body->value_ids)};
    int position = 0;
    EACH_NODE (node, body) {
        l.position[node->id] = ++position;
        for (int i = 0; i < node->input_count; i++) l.last_read[l.whole[node_input(node, i)->id]->id] = position;
        for (Value *value = node->outputs; value < node->outputs + node->output_count; value++) {
            const Value *source = node_is(node, OP_DYNAMIC_SLICE) ? node_input(node, 0) : overwritten_by(value);
            l.whole[value->id] = source ? l.whole[source->id] : value;
        }
    }
    return l;
}

// Whether an executor computes `next` and is the last to read `old`, which it reads as a whole only.
static bool is_successor(const Lifetimes *l, const Value *next, const Value *old) {
    const Node *writer = next->producer;
    if (!node_is(writer, OP_EXECUTOR) || l->last_read[old->id] != l->position[writer->id]) return false;
    int reads = 0;
    for (int i = 0; i < writer->input_count; i++) reads += l->whole[node_input(writer, i)->id] == old;
    return reads == 1;
}

// The schedule is for a new, row-major output, so it holds for a carried buffer that is row-major too.
jit_status overwrite_carried_values(Draft *draft, const Region *body, const Node *node, jit_error *error) {
    for (int output = 0; output < node->output_count; output++)
        for (int input = 0; body->successor_of[node->outputs[output].id] && input < node->input_count; input++) {
            const Value *old = node_input(node, input);
            if (old != body->successor_of[node->outputs[output].id]) continue;
            if (!buffer_operand(draft, body->of_value[old->id]).is_row_major) continue;
            PlanBuffer **operands = NEW(draft->arena, PlanBuffer *, node->input_count + node->output_count);
            for (int i = 0; i < node->input_count; i++)
                operands[i] = buffer_for(draft, body->of_value, node_input(node, i));
            for (int i = 0; i < node->output_count; i++)
                operands[node->input_count + i] = buffer_for(draft, body->of_value, &node->outputs[i]);
            const Schedule *schedule = NULL;
            TRY(schedule_for(draft, node, operands, &schedule, error));
            if (schedule_allows_in_place(schedule, input, output))
                body->of_value[node->outputs[output].id] = operands[input];
        }
    return JIT_OK;
}

// A carried value is computed straight into its buffer if the old value is dead by then. Otherwise it is computed
// elsewhere, and copied at the end of the turn; overwrite_carried_values may yet make that copy needless.
static void carry_in_place(Draft *draft, const Node *loop, Region *region) {
    const Graph *body = region->graph;
    Lifetimes l = find_lifetimes(draft->arena, body);
    region->successor_of = NEW(draft->arena, const Value *, body->value_ids);
    ValueList late = {0};
    for (int i = 0; i < loop->output_count; i++) {
        Value *next = result_value(body, i), *first = l.whole[next->id], *old = placeholder_of(loop, body, 1 + i);
        bool is_in_place = first == old || (!node_is(first->producer, OP_PARAMETER) &&
                                            l.last_read[old->id] < l.position[first->producer->id]);
        if (is_successor(&l, next, old)) region->successor_of[next->id] = old;
        // One that lies in another's buffer must leave it before that is written.
        if (!is_in_place && node_is(first->producer, OP_PARAMETER))
            next = add_copy(next, body->results.items[0], loop->origin);
        PUSH(draft->arena, &late, is_in_place ? NULL : next);
    }
    for (int i = 0; i < late.count; i++)
        if (late.items[i])
            node_replace_input(body->results.items[i], 0,
                               add_copy(late.items[i], body->results.items[0], loop->origin));
}

static void add_mark(Draft *draft, const Node *node, Mark mark, PlanBuffer **buffers, int count) {
    add_plain_task(draft, node, buffers, count, count)->mark = mark;
    find_varying_tasks(draft, draft->tasks.count - 1);
}

// `inputs` has the index of a loop in place of its count.
static jit_status add_body(Draft *draft, Node *node, int index, PlanBuffer *const *inputs, PlanBuffer *const *outputs,
                           jit_error *error) {
    Region body = put_in_numbers(draft, body_at(node, index));
    node_replace_body(node, index, body.graph);
    copy_for_host_ops(body.graph, NULL);
    copy_thin_slices(body.graph);
    if (node_is(node, OP_LOOP)) carry_in_place(draft, node, &body);
    body.of_value = NEW(draft->arena, PlanBuffer *, body.graph->value_ids);
    for (int i = node_is(node, OP_IF); i < node->input_count; i++)
        body.of_value[placeholder_of(node, body.graph, i)->id] = inputs[i];
    for (int i = 0; i < node->output_count; i++) body.of_value[result_value(body.graph, i)->id] = outputs[i];
    return add_region(draft, &body, error);
}

// The first mark binds what steers the node: a condition; or a count, an index and any carried condition. The last
// binds all that must stay in the block from one turn to the next.
jit_status add_control(Draft *draft, PlanBuffer **of_value, Node *node, jit_error *error) {
    int count = node->input_count + node->output_count;
    PlanBuffer **inputs = NEW(draft->arena, PlanBuffer *, count), **outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++) inputs[i] = buffer_for(draft, of_value, node_input(node, i));
    for (int i = 0; i < node->output_count; i++)
        mark_varying(outputs[i] = buffer_for(draft, of_value, &node->outputs[i]));
    note_turn(draft, inputs[0], false, ++draft->turn);
    LIST(PlanBuffer *) steering = {0}, lasting = {0};
    PUSH(draft->arena, &steering, inputs[0]);
    if (node_is(node, OP_LOOP)) {
        mark_varying(inputs[0] = draft_add_buffer(draft, placeholder_of(node, body_at(node, 0), 0), sizeof(int64_t)));
        PUSH(draft->arena, &steering, inputs[0]);
        if (node->control->conditional) PUSH(draft->arena, &steering, inputs[1]);
    }
    for (int i = 0; i < body_count(node); i++) {
        add_mark(draft, node, i ? BEGINS_ELSE : BEGINS_CONTROL, steering.items, i ? 0 : steering.count);
        TRY(add_body(draft, node, i, inputs, outputs, error));
    }
    for (int i = 0; node_is(node, OP_LOOP) && i < count; i++)
        if (whole_buffer(inputs[i])->storage == IN_BLOCK) PUSH(draft->arena, &lasting, inputs[i]);
    add_mark(draft, node, ENDS_CONTROL, lasting.items, lasting.count);
    return JIT_OK;
}
