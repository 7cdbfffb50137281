// Sorts the tensors by address, so that the exact overlap test runs only on those whose byte ranges intersect.
#include "jit/run/aliasing.h"

// A Shell sort: it allocates nothing, and for a few tensors it is an insertion sort.
static void sort_extents(Extent *extents, int count) {
    for (int gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int i = gap; i < count; i++) {
            Extent moved = extents[i];
            int at = i;
            for (; at >= gap && extents[at - gap].begin > moved.begin; at -= gap) extents[at] = extents[at - gap];
            extents[at] = moved;
        }
        if (gap == 1) return;
    }
}

static bool is_safe_to_overwrite(const Plan *plan, void *const *data, int input, int output) {
    const Port *read = &plan->ports[input], *written = &plan->ports[output];
    if (written->extends == input && data[input] == data[output]) return true;
    if (read->turn != written->turn) return read->turn < written->turn;
    EACH (allowed, written->in_place_inputs)
        if (*allowed == input) return data[input] == data[output];
    return false;
}

static bool overlap(const Plan *plan, void *const *data, int a, int b) {
    return operands_overlap(&plan->ports[a].operand, data[a], &plan->ports[b].operand, data[b]);
}

jit_status find_endangered_inputs(const Planner *planner, const Plan *plan, void *const *data, Extent *extents,
                                  bool *is_endangered, int *found, jit_error *error) {
    int count = 0, inputs = planner->input_count;
    for (int i = 0; i < port_count(planner); i++) {
        const Operand *operand = &plan->ports[i].operand;
        uintptr_t address = (uintptr_t)data[i];
        if (address && operand->high && !(i < inputs && is_endangered[i]))
            extents[count++] = (Extent){address + (uintptr_t)operand->low, address + (uintptr_t)operand->high, i};
    }
    sort_extents(extents, count);
    *found = 0;
    for (int i = 0; i < count; i++)
        for (int j = i + 1; j < count && extents[j].begin < extents[i].end; j++) {
            int first = extents[i].port < extents[j].port ? extents[i].port : extents[j].port;
            int second = extents[i].port + extents[j].port - first;
            if (second < inputs) continue;
            if (first < inputs && (is_endangered[first] || is_safe_to_overwrite(plan, data, first, second))) continue;
            if (!overlap(plan, data, first, second)) continue;
            if (first >= inputs)
                return fail(error, JIT_ERR_ARGUMENT, "outputs '%s' and '%s' overlap", planner->ports[first].name,
                            planner->ports[second].name);
            is_endangered[first] = true;
            ++*found;
        }
    return JIT_OK;
}
