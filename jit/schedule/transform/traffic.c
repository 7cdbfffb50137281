// Adds prefetches and streaming stores to kernels that move more data than the caches hold. Smaller kernels are left
// alone, because both would only slow them down.
//
// The hardware prefetcher follows long sequential runs. It cannot predict the jumps between the rows of a tile, and it
// is idle while a stage works on cached data, so memory transfers and arithmetic would not overlap. We therefore make
// the stage with the most arithmetic prefetch what the next chunk will load. A plain run is prefetched a little ahead
// of its own loads, because the hardware starts anew on each page. Streaming (non-temporal) stores bypass the cache,
// which saves reading each line before it is overwritten.
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/transform/transforms.h"

// Limits.
enum {
    WIDEST_PREFETCHED_STRIDE = 16, // a limit: each cache line of a step takes an instruction
    MAX_PREFETCHES = 8,            // in one stage
    LEAST_RAGGED_STREAM = 8192,    // a row with a tail needs this many elements to use streaming stores
};

static bool is_callers(const Scheduler *s, const Access *access) {
    return access->buffer != NONE && !is_temporary(s, access->buffer);
}

static int64_t bytes_moved(const Scheduler *s, const Group *group) {
    int64_t *touched = NEW(s->arena, int64_t, s->executor->input_count + s->executor->output_count), total = 0;
    EACH (nest, group->nests)
        EACH (access, (*nest)->accesses) {
            if (!is_callers(s, access)) continue;
            int64_t more = max64(bytes_touched(s, *nest, access) - touched[access->buffer], 0);
            touched[access->buffer] += more;
            total = min64(total + more, MAX_ELEMENTS);
        }
    return total;
}

static int64_t arithmetic_of(const Nest *nest) {
    int64_t cost = 0;
    EACH (expr, nest->exprs) cost += expr->access == NONE ? expr_size(nest, expr, NONE) : 0;
    return cost;
}

static bool walk_alike(const Nest *a, const Nest *b) {
    if (a->kind != STAGE_GENERAL || b->kind != STAGE_GENERAL || a->loop_count != b->loop_count) return false;
    for (int loop = 0; loop < a->loop_count; loop++)
        if (a->loops[loop].extent != b->loops[loop].extent || a->loops[loop].role != b->loops[loop].role) return false;
    return true;
}

static int busiest_stage_like(const Group *group, int stage) {
    int busiest = stage;
    for (int i = 0; i < group->nests.count; i++)
        if (walk_alike(group->nests.items[i], group->nests.items[stage]) &&
            arithmetic_of(group->nests.items[i]) > arithmetic_of(group->nests.items[busiest]))
            busiest = i;
    return busiest;
}

// Whether the access walks an input or output in small steps, and never visits an element twice.
static bool is_stream(const Scheduler *s, const Nest *nest, const Access *access) {
    if (!is_callers(s, access) || access->is_indexed || access->is_ahead) return false;
    int along = nest_loop_with_role(nest, nest->kind == STAGE_TRANSPOSE && !access->writes ? LOOP_ACROSS : LOOP_VECTOR);
    if (along == NONE || affine_loops(nest, &access->at) != bit(nest->loop_count) - 1) return false;
    int64_t stride = access->at.stride[along];
    if (nest->kind != STAGE_GENERAL) return stride == 1;
    return access->writes ? stride >= 1 && stride <= MAX_SMALL_STRIDE
                          : stride >= -1 && stride <= WIDEST_PREFETCHED_STRIDE;
}

// The lead has the direction of the innermost loop that goes at least that far.
static int lead_of(const Target *target, const Nest *nest, const Access *access, jit_dtype dtype) {
    int loop = nest->loop_count - 1, lead = target->prefetch_bytes;
    while (loop && abs64(access->at.stride[loop]) * nest->loops[loop].extent * dtype_size(dtype) < lead) loop--;
    return access->at.stride[loop] < 0 ? -lead : lead;
}

static bool works_in_tiles(const Group *group) {
    EACH (nest, group->nests) {
        int vector = nest_loop_with_role(*nest, LOOP_VECTOR);
        if ((*nest)->kind == STAGE_TRANSPOSE || (vector != NONE && vector < (*nest)->loop_count - 1)) return true;
    }
    return false;
}

// The tail loop uses ordinary stores. A cache line that gets both ordinary and streaming stores costs several times
// what streaming saves, so a row must have no tail or be very long.
static bool may_stream_stores(const Nest *nest) {
    const Loop *row = &nest->loops[nest->loop_count - 1];
    if (nest->kind != STAGE_GENERAL || row->role != LOOP_VECTOR || !nest->parts) return false;
    return row->extent % ((int64_t)nest->lanes * nest->parts) == 0 || row->extent >= LEAST_RAGGED_STREAM;
}

// Arithmetic hides the reads that streaming would save. It also suffers most if an output lies a line or two after an
// input, modulo a page: each load then waits for the streaming store before it, and steps no longer overlap.
static bool is_bound_by_memory(const Scheduler *s, const Group *group, const Nest *nest) {
    const Machine *m = s->target->machine;
    return nest_cycles(s, nest) < m->streaming_arithmetic * m->memory_byte * (double)bytes_moved(s, group);
}

static void add_prefetch(Nest *nest, Access access, jit_dtype dtype) {
    int count = 0;
    EACH (expr, nest->exprs) count += expr->kind == EXPR_PREFETCH;
    if (count < MAX_PREFETCHES) nest_add(nest, (Expr){EXPR_PREFETCH, .dtype = dtype}, &access);
}

// Whether the load reaches what `other` has read a few steps earlier, give or take a cache line.
static bool follows(const Nest *nest, const Access *load, const Access *other, jit_dtype dtype) {
    Affine moved = other->at;
    int64_t distance = moved.offset - load->at.offset;
    moved.offset = load->at.offset;
    if (!distance || (distance < 0) != (load->at.stride[0] < 0) || !affine_equal(nest, &moved, &load->at)) return false;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t stride = abs64(load->at.stride[loop]), steps = (abs64(distance) + stride / 2) / stride;
        if (2 * steps < nest->loops[loop].extent) distance = abs64(distance) - steps * stride;
    }
    return abs64(distance) * dtype_size(dtype) < CACHE_LINE;
}

// Of a stencil's points, only the foremost brings anything from memory.
static bool is_foremost(const Nest *nest, const Access *load, jit_dtype dtype) {
    EACH (other, nest->accesses)
        if (other->buffer == load->buffer && !other->writes && !other->is_indexed && follows(nest, load, other, dtype))
            return false;
    return true;
}

static void plan_stage(Scheduler *s, const Group *group, int stage, bool *is_planned) {
    Nest *nest = group->nests.items[stage];
    int fetcher = busiest_stage_like(group, stage);
    const bool *was_planned = COPY(s->arena, bool, is_planned, s->buffers.count);
    for (int i = 0, count = nest->accesses.count; i < count; i++) {
        Access *access = &nest->accesses.items[i];
        if (!is_stream(s, nest, access) || (was_planned[access->buffer] && !access->writes)) continue;
        is_planned[access->buffer] = true;
        if (access->writes) {
            access->bypasses_cache = may_stream_stores(nest) && is_bound_by_memory(s, group, nest);
            continue;
        }
        jit_dtype dtype = buffer_at(s, access->buffer)->dtype;
        if (!is_foremost(nest, access, dtype)) continue;
        Access ahead = *access;
        ahead.is_ahead = true;
        ahead.leads_by_chunk = fetcher != stage || works_in_tiles(group);
        ahead.lead_bytes = ahead.leads_by_chunk ? 0 : lead_of(s->target, nest, access, dtype);
        add_prefetch(group->nests.items[fetcher], ahead, dtype);
    }
}

// Whether the rows of a product's left operand follow one another in memory, and only they tell its tiles apart.
static bool has_adjacent_rows(const Nest *product) {
    const int64_t *stride = product->accesses.items->at.stride;
    int rows = nest_first_reduced(product) - 1, last = product->loop_count - 1;
    const Loop *steps = &product->loops[last];
    int64_t depth = steps->tiled_by == NONE ? steps->extent : steps->total;
    return is_product_row(product, rows) && stride[rows] == depth * stride[last] && stride[last] > 0;
}

// A block of a product reads several rows side by side, which the hardware does not follow. Usually the right operand
// is the one to prefetch, but a small one stays in cache.
static void plan_product(const Scheduler *s, Nest *product) {
    Access ahead = product->accesses.items[0];
    if (!is_callers(s, &ahead) || !has_adjacent_rows(product) ||
        2 * bytes_touched(s, product, &product->accesses.items[1]) > s->target->l2_bytes)
        return;
    ahead.is_ahead = ahead.leads_by_chunk = true;
    add_prefetch(product, ahead, buffer_at(s, ahead.buffer)->dtype);
}

void plan_traffic(Scheduler *s) {
    EACH (each, s->groups) {
        const Group *group = *each;
        if (stays_in_caches(s->target, bytes_moved(s, group))) continue;
        bool *is_planned = NEW(s->arena, bool, s->buffers.count);
        for (int stage = 0; stage < group->nests.count; stage++) {
            Nest *nest = group->nests.items[stage];
            if (nest->kind == STAGE_CONTRACT)
                plan_product(s, nest);
            else if (!contracts(group))
                plan_stage(s, group, stage, is_planned);
        }
    }
}
