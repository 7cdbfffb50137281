// Cuts sequences over many sizes that change independently, such as a mean of each of ten inputs. The scheduler tells
// a few classes of each size apart, so one kernel for all of them would come in a version for each combination, and
// compiling would never end. Apart, the versions only add up, and equal parts share them.
//
// The cuts depend on the symbols and not on their values, so the graph is the same whichever sizes come first.
#include "jit/passes/grouping.h"

enum { MOST_INDEPENDENT_PARTS = 2 };

static uint64_t symbols_of(const Type *type) {
    uint64_t symbols = 0;
    for (int axis = 0; axis < type->rank; axis++) symbols |= dim_symbols(type->dim[axis]);
    return symbols;
}

// Adds the node's symbols to those of the current part. It starts a new part if each has a symbol that the other lacks.
static bool starts_part(const Node *node, uint64_t *part) {
    uint64_t own = 0;
    for (int i = 0; i < node->input_count; i++) own |= symbols_of(input_type(node, i));
    for (int i = 0; i < node->output_count; i++) own |= symbols_of(&node->outputs[i].type);
    bool starts = (own & ~*part) && (*part & ~own);
    *part = starts ? own : *part | own;
    return starts;
}

static int count_parts(const Sequence *sequence) {
    uint64_t part = 0;
    int count = 1;
    EACH_MEMBER (member, sequence) count += starts_part(member->node, &part);
    return count;
}

// Peels parts off the front, and leaves the last in the sequence.
static void split_parts(Grouping *grouping, const Sequence *sequence) {
    uint64_t part = 0;
    EACH_MEMBER (member, sequence) {
        if (!starts_part(member->node, &part)) continue;
        const Sequence *front = sequence_split(&grouping->sequences, member->node);
        EACH_MEMBER (moved, front) notes_of(grouping, moved->node)->is_ragged = true;
    }
}

void split_ragged(Grouping *grouping) {
    EACH_SEQUENCE (sequence, &grouping->sequences)
        if (count_parts(sequence) > MOST_INDEPENDENT_PARTS) split_parts(grouping, sequence);
}
