// Turns each group into a kernel description and a launch. Extents, most strides and most constants become run-time
// arguments of the launch, so the description holds no sizes and its machine code can be reused for other shapes.
#include "jit/schedule/describe.h"
#include "codegen/abi.h"
#include "codegen/multipliers.h"
#include "jit/schedule/cost/cost.h"
#include "jit/schedule/nest/neighbours.h"
#include "jit/schedule/transform/shape.h"

typedef struct {
    Scheduler *scheduler;
    Schedule *schedule;
    bool contracts;
    Launch launch;
} Describer;

static int add_argument(Describer *d, int64_t value) {
    PUSH(d->scheduler->arena, &d->launch.arguments, value);
    return d->launch.arguments.count - 1;
}

static Quantity variable(Describer *d, int64_t value) { return (Quantity){add_argument(d, value), true}; }

static KernelLoop describe_loop(Describer *d, const Loop *loop) {
    KernelLoop described = {loop->role, loop->is_reduced, loop->tiled_by, .extent = variable(d, loop->extent)};
    if (loop->tiled_by != NONE) described.total = variable(d, loop->total);
    return described;
}

// Whether to compile the stride in as a constant. That ties the kernel to the stride, so we do it only where it gives
// better code, such as a contiguous load in place of a gather.
static bool is_fixed_stride(const Target *target, const Nest *nest, const Access *access, int loop) {
    LoopRole role = nest->loops[loop].role;
    int64_t stride = access->at.stride[loop];
    if (nest->kind == STAGE_CONTRACT && role == LOOP_VECTOR) return stride == 0 || stride == 1;
    if (nest->kind == STAGE_CONTRACT) // a step along a row of the left operand, or down a packed panel
        return loop == nest->loop_count - 1 &&
               stride == (int64_t)multipliers[nest->multiplier].group *
                             (access == nest->accesses.items ? 1 : nest->lanes * nest->parts);
    if (nest->kind == STAGE_TRANSPOSE) return stride == 1 && role != LOOP_PLAIN;
    if (role != LOOP_VECTOR) return stride == 0;
    if (access->is_ahead) return true; // it decides how many lines a step prefetches
    return (stride >= -1 && stride <= MAX_SMALL_STRIDE) ||
           (stride > 0 && stride <= MAX_BUILT_IN_STRIDE && repays_own_code(target, nest_work(nest)) &&
            is_quad_access(nest, access));
}

static int64_t locate(Describer *d, Buffer *buffer) {
    if (buffer->location != NONE) return buffer->location;
    const Scheduler *s = d->scheduler;
    int64_t bytes = round_up(buffer->elements * dtype_size(buffer->dtype), SCRATCH_ALIGNMENT);
    if (buffer->is_scratch) {
        d->launch.scratch_bytes += bytes;
        return buffer->location = d->launch.scratch_bytes - bytes;
    }
    PUSH(s->arena, &d->schedule->temporary_bytes, bytes);
    return buffer->location =
               s->executor->input_count + s->executor->output_count + d->schedule->temporary_bytes.count - 1;
}

// The distance in elements that the access advances between consecutive chunks, except where an outer loop wraps.
static int64_t chunk_stride(const Nest *nest, const Access *access, int shared) {
    int loop = shared - 1;
    while (loop >= 0 && nest->loops[loop].extent == 1) loop--;
    return loop < 0 ? 0 : access->at.stride[loop];
}

// An index that is computed at run time may pick a new element in every iteration.
static int64_t bytes_reached(const Scheduler *s, const Nest *nest, const Access *access) {
    const Buffer *buffer = buffer_at(s, access->buffer);
    if (!access->is_indexed) return bytes_touched(s, nest, access);
    return min64(nest_work(nest), buffer->elements) * dtype_size(buffer->dtype);
}

// An earlier access that walks the same buffer in the same way, a few elements away.
static int find_leader(const Nest *nest, const Access *access) {
    if (nest->kind != STAGE_GENERAL || access->buffer == NONE || access->is_ahead) return NONE;
    for (const Access *other = nest->accesses.items; other < access; other++) {
        Affine moved = other->at;
        moved.offset = access->at.offset;
        if (other->buffer != access->buffer || other->is_ahead || !affine_equal(nest, &moved, &access->at)) continue;
        if (abs64(access->at.offset - other->at.offset) <= MAX_SMALL_STRIDE) return (int)(other - nest->accesses.items);
    }
    return NONE;
}

static KernelAccess describe_access(Describer *d, const Nest *nest, const Access *access, int shared) {
    KernelAccess described = {IN_NUMBERS, JIT_I64, .base = d->launch.arguments.count, .streams = access->bypasses_cache,
                              .leader = find_leader(nest, access)};
    if (access->buffer == NONE) {
        add_argument(d, access->at.offset);
    } else {
        Buffer *buffer = buffer_at(d->scheduler, access->buffer);
        int64_t location = locate(d, buffer), size = dtype_size(buffer->dtype), offset = access->at.offset * size;
        offset += access->leads_by_chunk ? chunk_stride(nest, access, shared) * size : access->lead_bytes;
        described.dtype = buffer->dtype;
        described.space = buffer->is_scratch ? IN_SCRATCH : IN_BUFFER;
        if (!buffer->is_scratch)
            PUSH(d->scheduler->arena, &d->launch.bindings,
                 (Binding){(int)location, add_argument(d, 0), access->writes,
                           bytes_reached(d->scheduler, nest, access)});
        add_argument(d, buffer->is_scratch ? location + offset : offset);
    }
    if (described.leader != NONE)
        described.distance = (int32_t)(access->at.offset - nest->accesses.items[described.leader].at.offset);
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t stride = access->at.stride[loop];
        described.stride[loop] = is_fixed_stride(d->scheduler->target, nest, access, loop)
                                     ? (Quantity){(int32_t)stride, false}
                                     : variable(d, stride);
    }
    return described;
}

// Most constants are passed as arguments, so that a new epsilon or a mean over a new length needs no new kernel. The
// ops here are the exception: they compile to much cheaper code when an operand is a known constant.
static bool gains_from_constant(const Expr *user) {
    if (user->kind != EXPR_APPLY) return false;
    switch (user->op) {
    case OP_MAXIMUM:
    case OP_MINIMUM: return dtype_in(user->dtype, FLOATS);
    case OP_FLOOR_DIVIDE:
    case OP_TRUNC_DIVIDE:
    case OP_REMAINDER:
    case OP_FMOD:
    case OP_BITWISE_LEFT_SHIFT:
    case OP_BITWISE_RIGHT_SHIFT: return dtype_in(user->dtype, INTEGERS);
    default: return false;
    }
}

static void note_origin(Describer *d, const Origin *origin) {
    for (int i = d->launch.origins.count - 1; i >= 0; i--)
        if (d->launch.origins.items[i] == origin) return;
    if (origin) PUSH(d->scheduler->arena, &d->launch.origins, origin);
}

static void describe_exprs(Describer *d, Stage *stage) {
    Arena *arena = d->scheduler->arena;
    bool *stays_constant = NEW(arena, bool, stage->expr_count);
    for (const Expr *expr = stage->exprs; expr < stage->exprs + stage->expr_count; expr++)
        for (int i = 0; gains_from_constant(expr) && i < expr->operand_count; i++)
            stays_constant[expr->operand[i]] = true;
    for (int i = 0, accumulators = 0; i < stage->expr_count; i++) {
        Expr *expr = &stage->exprs[i];
        note_origin(d, expr->origin);
        if (expr->kind == EXPR_CONSTANT && !stays_constant[i]) {
            int64_t bytes = 0;
            scalar_store(expr->dtype, &bytes, expr->value);
            expr->kind = EXPR_ARGUMENT;
            expr->argument = add_argument(d, bytes);
        } else if (expr->kind == EXPR_CALL) {
            expr->argument = add_argument(d, (int64_t)(intptr_t)expr->function->address);
        } else if (expr->kind == EXPR_ACCUMULATE) {
            expr->argument = accumulators++;
        } else if (expr->kind == EXPR_INDEX) {
            expr->argument = d->launch.checks.count;
            PUSH(arena, &d->launch.checks, (IndexCheck){expr->origin, expr->value.i});
        }
    }
}

// The elements of one block of a weight format, say. Its size never varies, and a loop around one step would take as
// long as the step.
static bool is_one_step_of_a_sum(const Nest *nest, int vector) {
    return nest->kind == STAGE_GENERAL && vector > nest_first_reduced(nest) && nest->loops[vector].tiled_by == NONE &&
           nest->loops[vector].extent == (int64_t)nest->lanes * nest->parts;
}

static bool touches(const Nest *nest, int buffer) {
    EACH (access, nest->accesses)
        if (access->buffer == buffer) return true;
    return false;
}

static bool may_overwrite_its_input(const Scheduler *s, const Nest *nest) {
    EACH (pair, s->safe_within_group)
        if (touches(nest, pair->input) && touches(nest, pair->output)) return true;
    return false;
}

// Only AVX-512 masks every access for free. Elsewhere we shift the tail if every row fills a vector, unless that would
// change the order of a sum or repeat an effect. A choice that often changes with the sizes would cost compiles, which
// rules out the rows of a product, and the last tile of a chunk's few values in scratch.
static TailKind choose_tail(const Describer *d, const Nest *nest, int vector, int shared) {
    const Scheduler *s = d->scheduler;
    if (nest->kind != STAGE_GENERAL || vector == NONE || s->target->narrowest_masked_bytes == 1 || d->contracts)
        return TAIL_MASKED;
    const Loop *row = &nest->loops[vector];
    int64_t last = row->tiled_by == NONE ? row->extent : (row->total - 1) % row->extent + 1;
    if (last < nest->lanes || last <= QUAD || (row->is_reduced && nest_is_sequential(nest))) return TAIL_MASKED;
    bool overwrites = may_overwrite_its_input(s, nest);
    EACH (expr, nest->exprs) {
        const Access *access = expr_access(nest, expr);
        if (expr->kind == EXPR_CALL || expr->kind == EXPR_STORE_UPDATE || (row->is_reduced && rounds_by_order(expr)))
            return TAIL_MASKED;
        if (!access || access->buffer == NONE) continue;
        if (overwrites && access->writes && abs64(access->at.stride[vector]) > 1) return TAIL_MASKED;
        if (buffer_at(s, access->buffer)->is_scratch && row->tiled_by != NONE && vector == shared &&
            vector == nest->loop_count - 1)
            return TAIL_MASKED;
    }
    return overwrites ? TAIL_BLENDED : TAIL_SHIFTED;
}

// Whether the nest is a map over a reduction's totals, such as a norm's square root. It has a small share of the work,
// so interleaving its vectors would only take time to compile.
static bool maps_totals(const Group *group, const Nest *nest) {
    if (nest_first_reduced(nest) < nest->loop_count || nest->kind != STAGE_GENERAL) return false;
    EACH (finishing, group->finish)
        if (*finishing == nest) return true;
    EACH (other, group->nests)
        if (nest_row_loops(*other) && nest->loop_count <= nest_first_reduced(*other) &&
            2 * nest_work(nest) <= nest_work(*other)) // a long row has a loop over segments, which is not reduced
            return true;
    return false;
}

static Stage describe_stage(Describer *d, Nest *nest, const KernelLoop *shared_loops, int shared) {
    Arena *arena = d->scheduler->arena;
    int vector = nest_loop_with_role(nest, LOOP_VECTOR);
    TailKind tail = choose_tail(d, nest, vector, shared);
    if (vector != NONE) join_neighbours(nest, vector);
    Stage stage = {
        nest->kind, nest->lanes, nest->parts,      nest->block_rows,     nest->multiplier,  nest->fields,
        false,      tail,        nest->loop_count, nest->accesses.count, nest->exprs.count, .exprs = nest->exprs.items};
    stage.is_short = has_many_short_rows(d->scheduler->target, nest);
    if (stage.is_short) stage.parts = (int32_t)((nest->loops[vector].extent - 1) / nest->lanes);
    stage.loops = NEW(arena, KernelLoop, stage.loop_count);
    stage.accesses = NEW(arena, KernelAccess, stage.access_count);
    for (int loop = 0; loop < stage.loop_count; loop++)
        stage.loops[loop] = loop < shared ? shared_loops[loop] : describe_loop(d, &nest->loops[loop]);
    if (stage.loop_count && is_row_across_lanes(nest, stage.loop_count - 1))
        stage.loops[stage.loop_count - 1].as_lanes = row_lanes(d->scheduler->target, nest);
    if (is_one_step_of_a_sum(nest, vector)) stage.loops[vector].extent = (Quantity){nest->lanes * nest->parts, false};
    for (int i = 0; i < stage.access_count; i++)
        stage.accesses[i] = describe_access(d, nest, &nest->accesses.items[i], shared);
    describe_exprs(d, &stage);
    return stage;
}

static bool is_plain_copy(const Scheduler *s, const Group *group) {
    const Nest *nest = group->nests.items[0];
    if (group->nests.count > 1 || group->finish.count || !nest_is_copy(nest)) return false;
    const Access *from = &nest->accesses.items[0], *to = &nest->accesses.items[1];
    return is_input(s, from->buffer) && is_output(s, to->buffer) && affine_equal(nest, &from->at, &to->at);
}

static Launch describe_group(Scheduler *s, Schedule *schedule, const Group *group) {
    EACH (nest, group->nests) (*nest)->parts *= !maps_totals(group, *nest);
    EACH (nest, group->finish) (*nest)->parts *= !maps_totals(group, *nest);
    Describer d = {s, schedule, contracts(group), .launch = {.chunks = 1, .is_plain_copy = is_plain_copy(s, group)}};
    d.launch.nanoseconds = estimate_kernel(s, group, (int64_t[MAX_LOOPS]){0}).nanoseconds;
    EACH (nest, group->nests)
        if ((*nest)->kind == STAGE_CONTRACT)
            d.launch.multiply_adds += (double)nest_work(*nest) * nest_filled_share(*nest);
    KernelLoop shared[MAX_LOOPS];
    for (int loop = 0; loop < group->shared; loop++) {
        shared[loop] = describe_loop(&d, &group->nests.items[0]->loops[loop]);
        d.launch.chunks *= group->nests.items[0]->loops[loop].extent;
    }
    Kernel *kernel = NEW(s->arena, Kernel, 1);
    *kernel = (Kernel){group->shared, .finishing_from = group->nests.count,
                       .stages = NEW(s->arena, Stage, group->nests.count + group->finish.count)};
    EACH (nest, group->nests) kernel->stages[kernel->stage_count++] = describe_stage(&d, *nest, shared, group->shared);
    EACH (nest, group->finish) kernel->stages[kernel->stage_count++] = describe_stage(&d, *nest, NULL, 0);
    if (group->finish.count) kernel->chunks = variable(&d, d.launch.chunks);
    d.launch.kernel = kernel;
    if (schedule->launches.count)
        d.launch.reason = group->reason ? group->reason : "it shares no loop with the kernels before it";
    return d.launch;
}

void describe_groups(Scheduler *s, Schedule *schedule) {
    EACH (group, s->groups) PUSH(s->arena, &schedule->launches, describe_group(s, schedule, *group));
}
