// A Root (materialize.h) is a recipe for the nests of one stored value, and this file builds them.
//
// It tries to lower the body, and when lowering reports an obstacle (see lower.h), it
// splits a loop, cuts the iteration domain in two or stores a value, and tries again.
#include "jit/schedule/lower/materialize.h"

// Limits on code size. Each piece duplicates the code that follows the concat. Beyond this many, it is better to store
// the concat.
enum { MAX_PIECES = 16, MAX_UNROLLED_TERMS = 8 };

// An iteration domain is represented as a nest with no expressions. Its access i gives the position on the root's axis
// i. Once a reduced loop is unrolled, each of its steps has such a set of accesses.
typedef LIST(Nest *) NestList;

void add_nest(Scheduler *s, Nest *nest) {
    coalesce_loops(&nest, 1, 0, nest->loop_count);
    PUSH(s->arena, &s->groups, group_of(nest));
}

static Nest *whole_domain(Scheduler *s, const Root *root) {
    Nest *domain = nest_create(s->arena);
    for (int axis = 0; axis < root->rank; axis++) {
        PUSH(s->arena, &domain->accesses, (Access){.buffer = NONE});
        if (root->shape[axis] == 1) continue;
        int loop = nest_add_loop(domain, root->shape[axis], root->reduced_axes & bit(axis));
        domain->accesses.items[axis].at.stride[loop] = 1;
    }
    return domain;
}

static Nest *part_of_domain(const Nest *domain, int loop, int64_t first, int64_t last) {
    Nest *part = nest_with_loops_of(domain);
    EACH (access, domain->accesses) PUSH(part->arena, &part->accesses, *access);
    EACH (access, part->accesses) access->at.offset += first * access->at.stride[loop];
    part->loops[loop].extent = last - first;
    if (last - first == 1) nest_keep_loops(part, ~bit(loop));
    return part;
}

// A reduced loop cannot be cut into two nests. If a concat divides it into equal pieces, a dot product takes
// one term from each piece in every iteration.
static bool unroll_pieces(const Root *root, Nest *domain, int loop, int64_t length) {
    int64_t extent = domain->loops[loop].extent, pieces = extent / length;
    int count = domain->accesses.count;
    if (!root->sums_pieces || extent % length || pieces * count > (int64_t)MAX_UNROLLED_TERMS * root->rank)
        return false;
    for (int i = count; i < pieces * count; i++) {
        Access step = domain->accesses.items[i % count];
        step.at.offset += i / count * length * step.at.stride[loop];
        PUSH(domain->arena, &domain->accesses, step);
    }
    domain->loops[loop].extent = length;
    if (length == 1) nest_keep_loops(domain, ~bit(loop));
    return true;
}

static Lowering lower_domain(Scheduler *s, const Root *root, const Nest *domain) {
    Lowering l = {s, nest_with_loops_of(domain), .attempt = ++s->attempts,
                  .unrolled = root->rank ? domain->accesses.count / root->rank : 1};
    Index *indices = NEW(s->arena, Index, l.unrolled);
    for (int i = 0; i < l.unrolled; i++) {
        indices[i] = *index_create(s->arena, root->rank);
        for (int axis = 0; axis < root->rank; axis++)
            indices[i].axis[axis] = domain->accesses.items[i * root->rank + axis].at;
    }
    root->build(&l, root, indices);
    return l;
}

// Returns NULL, or a value that must be stored first.
static const Value *lower_pieces(Scheduler *s, const Root *root, NestList *pieces) {
    NestList waiting = {0};
    PUSH(s->arena, &waiting, whole_domain(s, root));
    while (waiting.count) {
        Nest *domain = waiting.items[--waiting.count];
        Lowering l = lower_domain(s, root, domain);
        Obstacle obstacle = l.obstacle;
        switch (obstacle.kind) {
        case NO_OBSTACLE: PUSH(s->arena, pieces, l.nest); break;
        case MUST_STORE: return obstacle.value;
        case MUST_SPLIT:
            nest_split_loop(domain, obstacle.loop, obstacle.at);
            PUSH(s->arena, &waiting, domain);
            break;
        case MUST_CUT:
            if (domain->loops[obstacle.loop].is_reduced) {
                if (!unroll_pieces(root, domain, obstacle.loop, obstacle.at)) return obstacle.value;
                PUSH(s->arena, &waiting, domain);
                break;
            }
            if (pieces->count + waiting.count + 2 > MAX_PIECES) return obstacle.value;
            PUSH(s->arena, &waiting,
                 part_of_domain(domain, obstacle.loop, obstacle.at, domain->loops[obstacle.loop].extent));
            PUSH(s->arena, &waiting, part_of_domain(domain, obstacle.loop, 0, obstacle.at));
        }
    }
    return NULL;
}

void add_root(Scheduler *s, const Root *root) {
    NestList pieces = {0};
    for (const Value *blocker; (blocker = lower_pieces(s, root, &pieces)); pieces.count = 0)
        store_in_temporary(s, blocker);
    EACH (piece, pieces) {
        nest_prune(*piece);
        if (root->finish) root->finish(s, *piece);
        add_nest(s, *piece);
    }
}
