// Cuts sequences that are too large to compile quickly. A sequence is in dependency order, so cutting it into
// consecutive runs cannot form a cycle.
//
// Each run has between half and all of the maximum size. It ends where the fewest values cross the cut, and ties go to
// the smallest rolling hash of the preceding ops. The choice thus depends on content and not on position. A repetitive
// chain is cut at the same point of each period, so its pieces are equal and share one kernel.
#include "jit/passes/grouping.h"
#include "lib/base/digest.h"

typedef struct {
    int born, last_read; // positions in the value's own sequence, counting from 1
    int counted_in;      // the latest run whose size includes it
    bool is_spent;       // its last reader is in that run
} Span;

typedef struct {
    Grouping *grouping;
    Span *spans; // by value id
    int run;
} Splitter;

// A place to cut: after one operator.
typedef struct {
    Node *node;
    int crossing;
    uint64_t hash;
} Cut;

typedef struct {
    int nodes, operands;
} Size;

static bool fits(Size size) { return size.nodes <= MAX_GROUP_NODES && size.operands <= MAX_GROUP_OPERANDS; }

// A quick, conservative test: it counts an input again for each operator that reads it.
static bool surely_fits(const Grouping *grouping, const Sequence *sequence) {
    Size size = {0};
    EACH_MEMBER (member, sequence) {
        size.nodes += notes_of(grouping, member->node)->clone_size;
        size.operands += member->node->input_count + member->node->output_count;
    }
    return sequence->count == 1 || fits(size);
}

static Span *span_within(const Splitter *splitter, const Sequence *sequence, const Value *value) {
    bool is_inside = sequence_of(&splitter->grouping->sequences, value->producer) == sequence;
    return is_inside ? &splitter->spans[value->id] : NULL;
}

// By name, so that a new row in the op table moves no cut.
static uint64_t hash_of(const Op *op) { return short_hash_of(op->name, strlen(op->name)); }

// The places to cut, indexed by position.
static Cut *survey(const Splitter *splitter, const Sequence *sequence) {
    Cut *cuts = NEW(splitter->grouping->arena, Cut, sequence->count + 1);
    int at = 0;
    EACH_MEMBER (member, sequence) {
        Node *node = member->node;
        at++;
        cuts[at] = (Cut){node, 0, 4 * cuts[at - 1].hash + hash_of(node->op)}; // sees 32 ops
        for (int i = 0; i < node->output_count; i++) splitter->spans[node->outputs[i].id] = (Span){at, at, 0, false};
        EACH_READ (read, splitter->grouping, node) {
            Span *span = span_within(splitter, sequence, read->source);
            if (!span) continue;
            cuts[span->last_read].crossing++; // as differences: it now also crosses from there to here
            cuts[at].crossing--;
            span->last_read = at;
        }
    }
    for (at = 1; at <= sequence->count; at++) cuts[at].crossing += cuts[at - 1].crossing;
    return cuts;
}

static bool count_once(const Splitter *splitter, const Value *value) {
    Span *span = &splitter->spans[value->id];
    bool is_new = span->counted_in != splitter->run;
    span->counted_in = splitter->run;
    return is_new;
}

// Grows the size of the run that began at `start` by the operator at `at`.
static void grow(const Splitter *splitter, const Node *node, int start, int at, Size *size) {
    const Grouping *grouping = splitter->grouping;
    size->nodes++;
    for (int i = 0; i < node->input_count; i++) {
        const Notes *input = notes_of(grouping, node_input(node, i)->producer);
        if (input->role == ROLE_CLONED && count_once(splitter, node_input(node, i))) size->nodes += input->clone_size;
    }
    EACH_READ (read, grouping, node) {
        const Value *source = read->source;
        if (count_once(splitter, source)) size->operands++;
        Span *span = span_within(splitter, sequence_of(&grouping->sequences, node), source);
        if (!span || span->born < start || span->last_read != at || span->is_spent) continue;
        span->is_spent = true;
        size->operands -= !grouping->escapes[source->id];
    }
    for (int i = 0; i < node->output_count; i++) {
        splitter->spans[node->outputs[i].id].is_spent = false;
        size->operands += count_once(splitter, &node->outputs[i]);
    }
}

// The last position of the longest run from `start` that fits. One operator always does.
static int longest_run(Splitter *splitter, const Cut *cuts, int start, int count) {
    Size size = {0};
    splitter->run++;
    for (int at = start; at <= count; at++) {
        grow(splitter, cuts[at].node, start, at, &size);
        if (!fits(size) && at > start) return at - 1;
    }
    return count;
}

static int best_cut(const Cut *cuts, int start, int end) {
    int best = end;
    for (int at = end - 1; at > (start + end) / 2; at--)
        if (cuts[at].crossing < cuts[best].crossing ||
            (cuts[at].crossing == cuts[best].crossing && cuts[at].hash < cuts[best].hash))
            best = at;
    return best;
}

// Peels runs off the front until the rest fits.
static void split(Splitter *splitter, const Sequence *sequence) {
    const Cut *cuts = survey(splitter, sequence);
    for (int at = 1, count = sequence->count, end; (end = longest_run(splitter, cuts, at, count)) < count;) {
        at = best_cut(cuts, at, end) + 1;
        sequence_split(&splitter->grouping->sequences, cuts[at].node);
    }
}

void split_oversized(Grouping *grouping) {
    Splitter splitter = {.grouping = grouping};
    EACH_SEQUENCE (sequence, &grouping->sequences) {
        if (surely_fits(grouping, sequence)) continue;
        if (!splitter.spans) splitter.spans = NEW(grouping->arena, Span, grouping->graph->value_ids);
        split(&splitter, sequence);
    }
}
