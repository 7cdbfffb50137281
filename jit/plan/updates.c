// Drafting `x[box] = f(x[box], ...)`. The passes have the executor write a temporary, which a copy then puts in the
// box, since they cannot know in which order a kernel reads. The schedule does know. Where it reads each element in the
// iteration that replaces it, the executor writes to the box itself, and the copy has nothing left to do.
#include "jit/passes/in_place.h"
#include "jit/plan/region.h"
#include "lib/graph/offsets.h"

enum { FARTHEST_UPDATE = 64 }; // a limit on the search from an executor to its update, in nodes

static const Value *sliced_from(const Value *value) {
    while (node_is(value->producer, OP_DYNAMIC_SLICE)) value = node_input(value->producer, 0);
    return value;
}

static int reads_of(const Node *node, const Value *x) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++) count += sliced_from(node_input(node, i)) == x;
    return count;
}

// ---- Rows and columns that are read beside the box

static bool is_thin(const Value *value, const Value *box) {
    enum { SMALLEST_BOX = 1024, SHARE = 8 }; // limits: below them, the step that copies costs more than it saves
    int64_t elements = type_elements(&box->type);
    return node_is(value->producer, OP_DYNAMIC_SLICE) && elements >= SMALLEST_BOX &&
           type_elements(&value->type) <= elements / SHARE;
}

void copy_thin_slices(const Graph *body) {
    EACH_NODE (node, body)
        for (int i = 0; node_is(node, OP_EXECUTOR) && i < node->input_count; i++) {
            const Value *box = node_input(node, i), *x = sliced_from(box);
            int thin = 0;
            for (int j = 0; j < node->input_count; j++)
                thin += sliced_from(node_input(node, j)) == x && is_thin(node_input(node, j), box);
            if (thin + 1 != reads_of(node, x) || type_elements(&node->outputs->type) != type_elements(&box->type))
                continue;
            for (int j = 0; j < node->input_count; j++)
                if (sliced_from(node_input(node, j)) == x && is_thin(node_input(node, j), box))
                    node_replace_input(node, j, add_copy(node_input(node, j), node, node->origin));
        }
}

// ---- The box

static bool is_copy(const Node *executor) {
    const Node *last = node_input(executor->body->results.items[0], 0)->producer;
    return executor->output_count == 1 && node_is(last, OP_IDENTITY) &&
           node_is(node_input(last, 0)->producer, OP_PARAMETER);
}

// The update that copies this output into an operand of its executor, if nothing reads that operand in between.
static const Node *update_after(const Region *region, const Value *output) {
    const Node *writer = output->producer, *copy = has_one_use(output) ? output->uses->user : NULL;
    const Node *update = copy && node_is(copy, OP_EXECUTOR) ? copy->next : NULL;
    if (!update || !node_is(update, OP_UPDATE_SLICE) || !is_copy(copy) || node_input(update, 1) != copy->outputs ||
        region->of_value[output->id])
        return NULL;
    const Value *x = node_input(update, 0);
    int distance = 0;
    for (const Node *node = writer; node != update; node = node->next) {
        if (reads_of(node, x) != (node == writer) || ++distance > FARTHEST_UPDATE) return NULL;
        for (int i = first_offset(update); i < update->input_count; i++)
            if (node_input(update, i)->producer == node && !node_holds_elements(node)) return NULL;
    }
    return update;
}

static const Value *offset_along(const Node *node, int axis) {
    for (int i = 0; node && i < offset_count(node); i++)
        if (offset_axis(node, i) == axis) return node_input(node, first_offset(node) + i);
    return NULL;
}

// False too for one that counts from the end, or is out of range.
static bool read_known(const Value *offset, int64_t size, int64_t *known) {
    *known = offset && value_constant(offset) ? tensor_get(value_constant(offset), 0).i : 0;
    return !offset || (value_constant(offset) && *known >= 0 && *known <= size);
}

// How many elements the update's box starts after the start of `read`, if that is the same in every run.
static bool find_shift(const Node *update, const Value *read, const Layout *layout, int64_t *shift) {
    const Node *slice = read == node_input(update, 0) ? NULL : read->producer;
    if (slice && (node_input(slice, 0) != node_input(update, 0) || node_attr(slice, "from_end")->i)) return false;
    *shift = 0;
    for (int axis = 0; axis < read->type.rank; axis++) {
        const Value *to = offset_along(update, axis), *from = offset_along(slice, axis);
        int64_t start = 0, origin = 0, size = size_at(input_type(update, 0), axis);
        if (to != from && !(read_known(to, size, &start) && read_known(from, size, &origin))) return false;
        *shift += (start - origin) * layout->stride[axis];
    }
    return !node_attr(update, "from_end")->i;
}

// What the output's buffer would be. NULL if it cannot lie in the box.
static PlanBuffer *propose_box(Draft *draft, const Region *region, const Value *output, const Node *update) {
    const Node *writer = output->producer;
    int input = 0;
    while (sliced_from(node_input(writer, input)) != node_input(update, 0)) input++;
    PlanBuffer *read = buffer_for(draft, region->of_value, node_input(writer, input));
    PlanBuffer box = {.storage = IN_SLICE, .value = output, .port = -1, .whole = whole_buffer(read), .within = read};
    Operand whole = buffer_operand(draft, box.whole);
    bool is_found =
        type_elements(&output->type) && find_shift(update, node_input(writer, input), &whole.layout, &box.shift);
    return is_found ? COPY(draft->arena, PlanBuffer, &box, 1) : NULL;
}

// Giving up one box changes the schedule, so the others are checked again.
static jit_status keep_safe_boxes(Draft *draft, const Region *region, const Node *node, PlanBuffer **boxes,
                                  jit_error *error) {
    PlanBuffer **operands = NEW(draft->arena, PlanBuffer *, node->input_count + node->output_count);
    for (int i = 0; i < node->input_count; i++) operands[i] = buffer_for(draft, region->of_value, node_input(node, i));
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = 0; i < node->output_count; i++)
            operands[node->input_count + i] =
                boxes[i] ? boxes[i] : buffer_for(draft, region->of_value, &node->outputs[i]);
        const Schedule *schedule = NULL;
        TRY(schedule_for(draft, node, operands, &schedule, error));
        for (int output = 0; output < node->output_count; output++)
            for (int input = 0; boxes[output] && input < node->input_count; input++)
                if (operands[input] == boxes[output]->within && !schedule_allows_in_place(schedule, input, output))
                    boxes[output] = NULL, has_changed = true;
    }
    return JIT_OK;
}

jit_status overwrite_boxes(Draft *draft, const Region *region, const Node *node, jit_error *error) {
    PlanBuffer **boxes = NULL;
    for (int i = 0; i < node->output_count; i++) {
        const Node *update = update_after(region, &node->outputs[i]);
        if (!update) continue;
        if (!boxes) boxes = NEW(draft->arena, PlanBuffer *, node->output_count);
        boxes[i] = propose_box(draft, region, &node->outputs[i], update);
    }
    if (boxes) TRY(keep_safe_boxes(draft, region, node, boxes, error));
    for (int i = 0; boxes && i < node->output_count; i++) {
        if (!boxes[i]) continue;
        const Node *copy = node->outputs[i].uses->user;
        add_slice(draft, region->of_value, copy->next, copy->outputs, ++draft->turn);
        PlanBuffer *box = region->of_value[node->outputs[i].id] = region->of_value[copy->outputs->id];
        box->within = boxes[i]->within;
        box->shift = boxes[i]->shift;
    }
    return JIT_OK;
}
