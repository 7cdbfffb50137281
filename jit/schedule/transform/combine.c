#include "jit/schedule/transform/combine.h"

// Limits on the search.
enum {
    LOOK_BACK = 32,          // how many earlier groups are tried; the limit keeps the search linear
    LEAST_SPLIT_EXTENT = 16, // a vector or ACROSS loop is not split into pieces shorter than this
};

static void add_to_set(BufferSet *set, int buffer) {
    set->words[buffer / 64 % COUNT_OF(set->words)] |= bit(buffer % 64);
}

static bool intersect(const BufferSet *a, const BufferSet *b) {
    uint64_t common = 0;
    for (int i = 0; i < COUNT_OF(a->words); i++) common |= a->words[i] & b->words[i];
    return common;
}

// Collects the buffers that a group reads and writes. A scatter's update also counts as a read, so that it stays after
// the stores whose elements it changes.
static void note_buffers(Group *group) {
    group->reads = group->writes = (BufferSet){0};
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses) {
            if (access->buffer == NONE) continue;
            if (access->writes) add_to_set(&group->writes, access->buffer);
            if (!access->writes || access->is_indexed) add_to_set(&group->reads, access->buffer);
        }
}

static bool feeds(const Group *producer, const Group *consumer) {
    return intersect(&producer->writes, &consumer->reads);
}

static bool feeds_any(const Group *producer, Group *const *groups, int count) {
    for (int i = 0; i < count; i++)
        if (feeds(producer, groups[i])) return true;
    return false;
}

static void remove_group(GroupList *groups, int index) {
    groups->count--;
    memmove((void *)&groups->items[index], (void *)&groups->items[index + 1],
            (size_t)(groups->count - index) * sizeof(Group *));
}

// Tries to fuse the group at `index` with an earlier one. The two must become adjacent: the later group moves up if it
// depends on no group in between, or else the earlier one moves down if no group in between depends on it. Returns the
// index of the fused group, or NONE.
static int combine_with_earlier(Scheduler *s, GroupList *groups, int index, Combiner combine, bool with_siblings) {
    Group *later = groups->items[index];
    bool is_held_back = false;
    for (int i = index - 1; i >= 0 && i >= index - LOOK_BACK; i--) {
        Group *earlier = groups->items[i];
        bool is_producer = feeds(earlier, later);
        bool is_sibling = intersect(&earlier->reads, &later->reads) || intersect(&earlier->writes, &later->writes);
        if ((is_producer || (with_siblings && is_sibling)) &&
            !(is_held_back && feeds_any(earlier, &groups->items[i + 1], index - i - 1))) {
            const char *refusal = combine(s, earlier, later);
            if (!refusal) {
                note_buffers(earlier);
                groups->items[index] = earlier;
                remove_group(groups, is_held_back ? i : index);
                return is_held_back ? index - 1 : i;
            }
            if (is_producer && !is_held_back) later->reason = refusal;
        }
        is_held_back |= is_producer;
    }
    return NONE;
}

void combine_groups(Scheduler *s, Combiner combine) {
    EACH (group, s->groups) note_buffers(*group);
    for (int with_siblings = 0; with_siblings <= 1 && s->groups.count > 1; with_siblings++) {
        // The list is compacted in place. Writes never pass the group being read.
        GroupList combined = {s->groups.items, 0, s->groups.capacity};
        EACH (group, s->groups) {
            combined.items[combined.count++] = *group;
            for (int index = combined.count - 1; index != NONE;)
                index = combine_with_earlier(s, &combined, index, combine, with_siblings);
        }
        s->groups = combined;
    }
}

static int loops_in_common(AccessPair pair) {
    return (int)min64(__builtin_popcountll(affine_loops(pair.earlier_nest, &pair.earlier->at)),
                      __builtin_popcountll(affine_loops(pair.later_nest, &pair.later->at)));
}

// Stores to separate ranges, as of a concat's parts, share no cache line to speak of. Fusing those that happen to be of
// one size would only give a new kernel for each such coincidence.
static bool store_apart(AccessPair pair) {
    if (!pair.earlier->writes) return false;
    int64_t low[2], high[2];
    affine_range(pair.earlier_nest, &pair.earlier->at, &low[0], &high[0]);
    affine_range(pair.later_nest, &pair.later->at, &low[1], &high[1]);
    return high[0] < low[1] || high[1] < low[0];
}

static void collect_pairs(Arena *arena, const Nest *earlier, const Nest *later, AccessPairs *dependences,
                          AccessPair *best) {
    EACH (a, earlier->accesses)
        EACH (b, later->accesses) {
            if (a->buffer != b->buffer || a->buffer == NONE) continue;
            AccessPair pair = {earlier, later, a, b};
            if (is_dependence(pair))
                PUSH(arena, dependences, pair);
            else if ((!best->earlier || loops_in_common(pair) > loops_in_common(*best)) && !store_apart(pair))
                *best = pair;
        }
}

AccessPairs related_accesses(Arena *arena, const Group *earlier, const Group *later) {
    AccessPairs pairs = {0};
    AccessPair best = {0};
    EACH (a, earlier->nests)
        EACH (b, later->nests) collect_pairs(arena, *a, *b, &pairs, &best);
    if (!pairs.count && best.earlier) PUSH(arena, &pairs, best);
    return pairs;
}

static bool may_split(const Group *group, int loop, int64_t inner) {
    EACH (nest, group->nests) {
        LoopRole role = (*nest)->loops[loop].role;
        bool is_packed = role == LOOP_VECTOR && (*nest)->kind == STAGE_CONTRACT;
        if ((*nest)->loop_count >= MAX_SPLIT_LOOPS || is_packed ||
            (role != LOOP_PLAIN && !is_product_row(*nest, loop) && inner < LEAST_SPLIT_EXTENT))
            return false;
    }
    return true;
}

// Finds a shared loop whose range of strides in `access` strictly contains `boundary`, and splits it so that the outer
// part has the stride `boundary`.
static void split_at(Group *group, const Access *access, int64_t boundary) {
    for (int loop = 0; loop < group->shared; loop++) {
        int64_t low = abs64(access->at.stride[loop]), high = low * group->nests.items[0]->loops[loop].extent;
        if (boundary <= low || boundary >= high || boundary % low || high % boundary ||
            !may_split(group, loop, boundary / low))
            continue;
        EACH (nest, group->nests) nest_split_loop(*nest, loop, boundary / low);
        group->shared++;
        return;
    }
}

static void split_like(Group *group, const Access *access, const Group *model, const Access *model_access) {
    for (int loop = 0; loop < model->shared; loop++) {
        int64_t stride = abs64(model_access->at.stride[loop]);
        split_at(group, access, stride);
        split_at(group, access, stride * model->nests.items[0]->loops[loop].extent);
    }
}

void align_loops(Group *earlier, Group *later, AccessPair pair) {
    split_like(earlier, pair.earlier, later, pair.later);
    split_like(later, pair.later, earlier, pair.earlier);
}

int twin_loop(const Group *later, AccessPair pair, int loop) {
    int64_t stride = pair.earlier->at.stride[loop], extent = pair.earlier_nest->loops[loop].extent;
    for (int twin = 0; stride && twin < later->shared; twin++)
        if (pair.later->at.stride[twin] == stride && pair.later_nest->loops[twin].extent == extent) return twin;
    return NONE;
}

void coalesce_group(Group *group) {
    group->shared = coalesce_loops(group->nests.items, group->nests.count, 0, group->shared);
}

bool is_digit(const Nest *nest, const Access *access, int loop) {
    int64_t unit = access->at.stride[loop], period = unit * nest->loops[loop].extent;
    if (unit <= 0 || access->is_indexed) return false;
    Affine within = {.offset = access->at.offset - floor_div(access->at.offset, period) * period};
    for (int other = 0; other < nest->loop_count; other++)
        if (other != loop && access->at.stride[other] % period) within.stride[other] = access->at.stride[other];
    int64_t low = 0, high = 0;
    affine_range(nest, &within, &low, &high);
    return low >= 0 && high < unit;
}
