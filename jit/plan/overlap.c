// Decides exactly whether strided tensors share memory. The question reduces to a bounded linear Diophantine equation:
// can a sum of terms step * k, with 0 <= k <= most, equal a goal? That is NP-hard in general. For slices of one array,
// though, a depth-first search from the largest step down has almost no choices to make.
#include "jit/plan/operand.h"

#include "lib/base/arithmetic.h"

enum { SEARCH_BUDGET = 100000 };

typedef struct {
    int64_t step, most;
    int64_t reach, divisor; // the largest sum and the gcd of this term and all smaller ones
} Term;

typedef struct {
    Term terms[2 * JIT_MAX_RANK + 1]; // by falling step, and then a zeroed one
    int count, budget;
    int64_t slack; // a sum may fall this far short of the goal
} Search;

static void add_term(Search *search, int64_t step, int64_t most) {
    if (!step || !most) return;
    int at = 0;
    while (search->terms[at].step > step) at++;
    if (search->terms[at].step != step) {
        memmove(&search->terms[at + 1], &search->terms[at], (size_t)(search->count++ - at) * sizeof(Term));
        search->terms[at] = (Term){.step = step};
    }
    search->terms[at].most += most;
}

static bool reaches_from(Search *search, const Term *term, int64_t goal) {
    if (!term->step) return goal >= 0 && goal <= search->slack;
    if (--search->budget < 0) return true;
    if (goal < 0 || goal % term->divisor > search->slack) return false;
    int64_t fewest = max64(0, ceil_div(goal - term[1].reach - search->slack, term->step));
    for (int64_t k = min64(term->most, goal / term->step); k >= fewest; k--)
        if (reaches_from(search, term + 1, goal - k * term->step)) return true;
    return false;
}

static bool reaches(Search *search, int64_t goal) {
    for (int i = search->count - 1; i >= 0; i--) {
        Term *term = &search->terms[i];
        term->reach = term->step * term->most + term[1].reach;
        term->divisor = gcd64(term->step, term[1].divisor);
    }
    search->budget = SEARCH_BUDGET;
    return reaches_from(search, search->terms, goal);
}

static void add_axes(Search *search, const Operand *operand) {
    int size = dtype_size(operand->type.dtype);
    for (int i = 0; i < operand->type.rank; i++)
        add_term(search, abs64(operand->layout.stride[i]) * size, size_at(&operand->type, i) - 1);
    search->slack += size - 1;
}

// The tensors overlap if some steps up from a's first byte and some steps down from b's last byte cover the distance
// between them.
bool operands_overlap(const Operand *a, const void *a_data, const Operand *b, const void *b_data) {
    if (!a->high || !b->high) return false;
    Search search = {0};
    add_axes(&search, a);
    add_axes(&search, b);
    return reaches(&search, (int64_t)((uintptr_t)b_data - (uintptr_t)a_data) + b->high - 1 - a->low);
}

// Two indices alias if their difference moves the address by 0. That difference is at least 1 on the first axis where
// they differ, and has either sign on later axes. Shifting those ranges to start at 0 gives the equation's goal.
bool operand_overlaps_itself(const Operand *operand) {
    const Type *type = &operand->type;
    for (int first = 0; first < type->rank && !operand->is_row_major; first++) {
        if (size_at(type, first) == 1) continue;
        Search search = {0};
        int64_t goal = -abs64(operand->layout.stride[first]);
        add_term(&search, -goal, size_at(type, first) - 2);
        for (int i = first + 1; i < type->rank; i++) {
            add_term(&search, abs64(operand->layout.stride[i]), 2 * (size_at(type, i) - 1));
            goal += abs64(operand->layout.stride[i]) * (size_at(type, i) - 1);
        }
        if (reaches(&search, goal)) return true;
    }
    return false;
}
