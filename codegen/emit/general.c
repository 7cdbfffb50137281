// Emits a general stage, which may have any expressions in any loops.
//
// Each expression is emitted just inside the innermost loop that it depends on, which hoists loop-invariant work. The
// same code emits the vector loop twice: a main loop of interleaved vectors, and a tail loop of one vector per step,
// masked or shifted back. A reduction along the vector loop keeps one partial total per lane, and folds the lanes at
// the end. In a reduction along another loop, each lane holds a separate result.
#include "codegen/abi.h"
#include "codegen/elementwise.h"
#include "codegen/emit/fold.h"
#include "codegen/emit/memory.h"
#include "codegen/lanes.h"
#include "lib/base/arithmetic.h"

typedef struct {
    Emitter *e;
    const Stage *stage;
    int vector_loop, first_reduced; // NONE and loop_count if there is none
    uint64_t *loops_of;             // for each expression, the loops that it depends on
    Vec *values;                    // of one part, if they are the same in every lane
    VectorStep step;
    LLVMValueRef overwrites; // with a blended tail: whether this launch stores over what it loads
    LLVMValueRef *totals;    // the parts of each accumulator in turn
    int total_count, total_parts;
} StageEmitter;

static void emit_loops(StageEmitter *s, int depth, Addresses addresses);

static uint64_t loops_of_expr(const StageEmitter *s, const Expr *expr) {
    if (is_store(expr) || expr->kind == EXPR_ACCUMULATE) return bit(s->stage->loop_count) - 1;
    uint64_t loops = 0;
    for (int i = 0; i < expr->operand_count; i++) loops |= s->loops_of[expr->operand[i]];
    for (int loop = 0; expr->access != NONE && loop < s->stage->loop_count; loop++)
        if (!quantity_is(s->stage->accesses[expr->access].stride[loop], 0)) loops |= bit(loop);
    return loops;
}

static bool varies(const StageEmitter *s, int expr) {
    return s->vector_loop != NONE && s->loops_of[expr] & bit(s->vector_loop);
}

static VectorStep uniform_step(const StageEmitter *s) { return (VectorStep){s->stage->lanes, .parts = 1}; }
static bool is_tail(VectorStep step) { return step.live || step.repeated; }

static Vec repeat(Vec x, int parts) {
    while (x.parts < parts) x.part[x.parts++] = x.part[0];
    return x;
}

static Vec one_part(const StageEmitter *s, jit_dtype dtype, LLVMValueRef part) {
    return (Vec){s->e->module, dtype, s->stage->lanes, 1, {part}};
}

static Vec combine(OpCode op, Vec a, Vec b) { return emit_elementwise(op, a.dtype, (Vec[]){a, b}); }

static Run run_of(const StageEmitter *s, const Expr *expr, Addresses addresses) {
    const KernelAccess *access = &s->stage->accesses[expr->access];
    Quantity stride = s->vector_loop == NONE ? (Quantity){0} : access->stride[s->vector_loop];
    return (Run){access->dtype, addresses[expr->access], stride, .streams = access->streams};
}

// If all lanes have the same offset, as in an embedding look-up, we add it to the base address and need no gather.
static Run offset_run(const StageEmitter *s, Run run, int offset, const Vec *offsets) {
    if (varies(s, offset))
        run.offsets = offsets;
    else
        run.first = element_at(s->e, run.dtype, run.first, lane_of(s->e, offsets->part[0], 0));
    return run;
}

static Vec emit_indexed_load(const StageEmitter *s, const Expr *expr, Run run, Vec offsets, VectorStep step) {
    if (varies(s, expr->operand[0]) && permutes_table(s->e->module->target, expr, quantity_is(run.stride, 0)))
        return emit_table_load(s->e, run, expr->argument, offsets);
    if (offsets.dtype != JIT_I64) offsets = vec_cast(LLVMZExt, offsets, JIT_I64);
    return emit_load(s->e, offset_run(s, run, expr->operand[0], &offsets), step);
}

static Vec emit_argument(const StageEmitter *s, const Expr *expr) {
    LLVMValueRef value = argument(s->e, memory_type(s->e, expr->dtype), expr->argument);
    if (expr->dtype == JIT_BOOL) value = LLVMBuildIsNotNull(s->e->builder, value, "");
    return one_part(s, expr->dtype, fill_lanes(s->e, value, s->stage->lanes));
}

static Vec emit_position(const StageEmitter *s, Run run, VectorStep step) {
    const Emitter *e = s->e;
    Vec position = {e->module, JIT_I64, step.lanes, step.parts, {0}};
    LLVMValueRef first = fill_lanes(e, run.first, step.lanes);
    LLVMValueRef stride = fill_lanes(e, quantity(e, run.stride), step.lanes);
    for (int part = 0; part < step.parts; part++)
        position.part[part] =
            index_add(e, first, index_mul(e, lane_numbers(e->i64, part * step.lanes, step.lanes), stride));
    return position;
}

static Vec emit_call(const StageEmitter *s, int index, const Vec *operands) {
    const Emitter *e = s->e;
    const Expr *expr = &s->stage->exprs[index];
    LLVMValueRef address = argument(e, e->pointer, expr->argument);
    if (varies(s, index)) return emit_user_call(expr->function, address, operands, s->step.live);
    Vec once = emit_user_call(expr->function, address, operands, integer(e, 1));
    return one_part(s, expr->dtype, fill_lanes(e, lane_of(e, once.part[0], 0), once.lanes));
}

static LLVMValueRef status_slot(Emitter *e) {
    if (e->status) return e->status;
    e->status = stack_slot(e->module, e->i32);
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilder(e->builder, LLVMGetInstructionParent(e->status), LLVMGetNextInstruction(e->status));
    LLVMBuildStore(e->builder, LLVMConstNull(e->i32), e->status);
    LLVMPositionBuilderAtEnd(e->builder, here);
    return e->status;
}

static void report_bad_lane(Emitter *e, int check, LLVMValueRef indices, LLVMValueRef is_bad, int lanes) {
    LLVMTypeRef bits_type = LLVMIntTypeInContext(e->module->context, (unsigned)lanes);
    LLVMValueRef bits = LLVMBuildBitCast(e->builder, is_bad, bits_type, "");
    LLVMBasicBlockRef in_range = add_block(e->module, ""), out_of_range = add_block(e->module, "bad_index");
    branch_rarely(e->module, LLVMBuildIsNotNull(e->builder, bits, ""), out_of_range, in_range);
    LLVMPositionBuilderAtEnd(e->builder, out_of_range);
    LLVMValueRef zero_is_poison = LLVMConstInt(element_type(e->module, JIT_BOOL), 1, false);
    LLVMValueRef lane =
        call_intrinsic(e->module, "llvm.cttz", &bits_type, 1, (LLVMValueRef[]){bits, zero_is_poison}, 2);
    LLVMValueRef index = LLVMBuildExtractElement(e->builder, indices, lane, "");
    store_to(e, index, frame_field(e, offsetof(KernelFrame, bad_index)));
    LLVMBuildStore(e->builder, LLVMConstInt(e->i32, (unsigned)check + 1, false), status_slot(e));
    LLVMBuildBr(e->builder, in_range);
    LLVMPositionBuilderAtEnd(e->builder, in_range);
}

// An index that counts from the end takes the detour too. A bad one is reported and replaced by 0, so the kernel runs
// on with no wild access.
static Vec emit_checked_index(const StageEmitter *s, int check, Vec index, Vec size, VectorStep step) {
    Detour detour = detour_begin(vec_compare_integers(LLVMIntUGE, index, size));
    Vec zero = vec_constant(s->e->module, JIT_I64, step.lanes, step.parts, (Scalar){0});
    Vec is_negative = vec_compare_integers(LLVMIntSLT, index, zero);
    Vec position = vec_binary(LLVMAdd, index, vec_select(is_negative, size, zero));
    Vec is_outside = vec_compare_integers(LLVMIntUGE, position, size);
    Vec is_bad = is_tail(step) ? vec_binary(LLVMAnd, is_outside, live_mask(s->e, step)) : is_outside;
    for (int part = 0; part < step.parts; part++)
        report_bad_lane(s->e, check, index.part[part], is_bad.part[part], step.lanes);
    position = vec_select(is_outside, zero, position);
    detour_end(detour, &index, &position, 1);
    return index;
}

// Accumulators are numbered in their `argument`.
static LLVMValueRef *total_parts(const StageEmitter *s, const Expr *accumulator) {
    return &s->totals[(ptrdiff_t)accumulator->argument * s->total_parts];
}

static Vec total_of(const StageEmitter *s, const Expr *accumulator, int parts) {
    Vec total = {s->e->module, accumulator->dtype, s->stage->lanes, parts, {0}};
    for (int part = 0; part < parts; part++) total.part[part] = total_parts(s, accumulator)[part];
    return total;
}

static void set_total(const StageEmitter *s, const Expr *accumulator, Vec total) {
    for (int part = 0; part < total.parts; part++) total_parts(s, accumulator)[part] = total.part[part];
}

static bool reduces_along_lanes(const StageEmitter *s) { return s->vector_loop >= s->first_reduced; }

static bool is_scan(const Stage *stage, int accumulator) {
    for (const Expr *expr = stage->exprs; expr < stage->exprs + stage->expr_count; expr++)
        if (expr->kind == EXPR_STORE_TOTAL && expr->operand[0] == accumulator) return false;
    return true;
}

// The vector loop is the only reduced one, so nothing reads the total that a tail's idle lanes spoil.
static Vec emit_scan_along_lanes(const StageEmitter *s, const Expr *expr, Vec terms) {
    Vec total = total_of(s, expr, 1);
    for (int part = 0; part < terms.parts; part++)
        terms.part[part] = scan_lanes(s->e, expr->op, &total, one_part(s, terms.dtype, terms.part[part])).part[0];
    total_parts(s, expr)[0] = total.part[0];
    return terms;
}

// In a reduction along the vector loop, the parts are combined with each other before they are added to the one
// accumulator. That shortens the loop-carried dependence, and brings a sum closer to pairwise summation.
static Vec emit_accumulate(const StageEmitter *s, const Expr *expr, Vec term) {
    if (reduces_along_lanes(s) && is_scan(s->stage, (int)(expr - s->stage->exprs)))
        return emit_scan_along_lanes(s, expr, term);
    Vec before = total_of(s, expr, reduces_along_lanes(s) ? 1 : term.parts);
    Vec after = reduces_along_lanes(s) ? fold_parts(expr->op, before, term) : combine(expr->op, before, term);
    if (is_tail(s->step) && reduces_along_lanes(s)) after = vec_select(live_mask(s->e, s->step), after, before);
    set_total(s, expr, after);
    return after;
}

// An output may share an input's memory only if each element is stored in the iteration that loads it.
static LLVMValueRef overwrites_an_input(const StageEmitter *s, Addresses addresses) {
    const Expr *exprs = s->stage->exprs, *end = exprs + s->stage->expr_count;
    const KernelAccess *accesses = s->stage->accesses;
    LLVMValueRef overwrites = LLVMConstNull(element_type(s->e->module, JIT_BOOL));
    for (const Expr *store = exprs; store < end; store++)
        for (const Expr *load = exprs; is_store(store) && load < end; load++) {
            if (load->kind != EXPR_LOAD || accesses[load->access].dtype != accesses[store->access].dtype) continue;
            LLVMValueRef is_same =
                LLVMBuildICmp(s->e->builder, LLVMIntEQ, addresses[load->access], addresses[store->access], "");
            overwrites = LLVMBuildOr(s->e->builder, is_same, overwrites, "");
        }
    return overwrites;
}

// A blend must wait for the store before it to reach the cache, so only a launch that runs in place takes one.
static void store_values(const StageEmitter *s, Run run, VectorStep step, Vec *values, int count) {
    if (!step.repeated || s->stage->tail != TAIL_BLENDED) {
        emit_store(s->e, run, step, values, count);
        return;
    }
    Branch in_place = branch_if(s->e, s->overwrites, "blend");
    Vec blended[MAX_EXPR_OPERANDS];
    for (int i = 0; i < count; i++) {
        Run own = {run.dtype, element_at(s->e, run.dtype, run.first, integer(s->e, i)), .stride = run.stride};
        Vec stored = emit_load(s->e, own, step);
        blended[i] = vec_select(live_mask(s->e, step), values[i], stored);
    }
    emit_store(s->e, run, step, blended, count);
    branch_otherwise(s->e, &in_place);
    emit_store(s->e, run, step, values, count);
    branch_end(s->e, &in_place);
}

static void emit_update(const StageEmitter *s, const Expr *expr, Run run, Vec update) {
    if (expr->op != OP_IDENTITY) update = combine(expr->op, emit_load(s->e, run, s->step), update);
    emit_store(s->e, run, s->step, &update, 1);
}

// Such as the two bytes of a block's scale, put together. LLVM would widen a byte that is in every lane by inserting it
// into each lane in turn.
static bool is_scalar_work(const StageEmitter *s, int index, const Vec *operands) {
    const Expr *expr = &s->stage->exprs[index];
    return s->vector_loop != NONE && !varies(s, index) && dtype_in(expr->dtype, INTEGERS) &&
           dtype_in(operands->dtype, INTEGERS) && dtype_size(operands->dtype) < 4;
}

static Vec emit_in_one_lane(const Emitter *e, const Expr *expr, Vec *operands) {
    int lanes = operands->lanes;
    for (Vec *x = operands; x < operands + expr->operand_count; x++) {
        x->part[0] = fill_lanes(e, LLVMBuildExtractElement(e->builder, x->part[0], integer(e, 0), ""), 1);
        x->lanes = 1;
    }
    Vec result = emit_elementwise(expr->op, expr->dtype, operands);
    result.part[0] = fill_lanes(e, LLVMBuildExtractElement(e->builder, result.part[0], integer(e, 0), ""), lanes);
    result.lanes = lanes;
    return result;
}

static Vec emit_expr(const StageEmitter *s, int index, Addresses addresses) {
    const Expr *expr = &s->stage->exprs[index];
    VectorStep step = varies(s, index) ? s->step : uniform_step(s);
    Vec operands[MAX_EXPR_OPERANDS] = {0};
    for (int i = 0; i < expr->operand_count; i++) operands[i] = repeat(s->values[expr->operand[i]], step.parts);
    Run run = expr->access == NONE ? (Run){0} : run_of(s, expr, addresses);
    switch (expr->kind) {
    case EXPR_CONSTANT: return vec_constant(s->e->module, expr->dtype, step.lanes, 1, expr->value);
    case EXPR_ARGUMENT: return emit_argument(s, expr);
    case EXPR_POSITION: return emit_position(s, run, step);
    case EXPR_LOAD:
        return expr->operand_count ? emit_indexed_load(s, expr, run, operands[0], step) : emit_load(s->e, run, step);
    case EXPR_LOAD_QUAD: return emit_quad_load(s->e, run, step);
    case EXPR_MEMBER: return one_part(s, expr->dtype, operands[0].part[expr->argument]);
    case EXPR_APPLY:
        return is_scalar_work(s, index, operands) ? emit_in_one_lane(s->e, expr, operands)
                                                  : emit_elementwise(expr->op, expr->dtype, operands);
    case EXPR_CALL: return emit_call(s, index, operands);
    case EXPR_INDEX: return emit_checked_index(s, expr->argument, operands[0], operands[1], step);
    case EXPR_ACCUMULATE: return emit_accumulate(s, expr, operands[0]);
    case EXPR_PREFETCH:
        prefetch(s->e, run.first, (int64_t)step.lanes * step.parts * abs64(run.stride.value) * dtype_size(run.dtype),
                 INTO_FIRST_LEVEL);
        break;
    case EXPR_STORE: store_values(s, run, step, operands, expr->operand_count); break;
    case EXPR_STORE_UPDATE:
        emit_update(s, expr, offset_run(s, run, expr->operand[1], &operands[1]), operands[0]);
        break;
    case EXPR_STORE_TOTAL: break; // waits for the reduced loops to end
    }
    return (Vec){0};
}

// Names a value in dumps as the user did, or else after its op and the composite that it came from: "softmax.exp".
// An op that emits nothing returns its operand, which keeps the name that it has.
static void name_value(Arena *arena, Vec value, const Expr *expr) {
    const char *name = expr->name;
    if (!name && (expr->kind == EXPR_APPLY || expr->kind == EXPR_ACCUMULATE)) {
        name = ops[expr->op].name;
        if (expr->origin && strcmp(expr->origin->op, name) != 0)
            name = arena_printf(arena, "%s.%s", expr->origin->op, name);
    }
    for (int part = 0; name && part < value.parts; part++) {
        if (!LLVMIsAInstruction(value.part[part])) continue;
        size_t old_length = 0;
        LLVMGetValueName2(value.part[part], &old_length);
        if (expr->name || !old_length) LLVMSetValueName2(value.part[part], name, strlen(name));
    }
}

// Emits the expressions whose innermost loop is from `first` up to `last`; those with none count as loop -1.
static void emit_exprs(StageEmitter *s, int first, int last, Addresses addresses) {
    for (int stores = 0; stores <= 1; stores++)
        for (int i = 0; i < s->stage->expr_count; i++) {
            int innermost = s->loops_of[i] ? 63 - __builtin_clzll(s->loops_of[i]) : -1;
            if (innermost < first || innermost >= last || is_store(&s->stage->exprs[i]) != stores) continue;
            s->values[i] = emit_expr(s, i, addresses);
            name_value(s->e->module->arena, s->values[i], &s->stage->exprs[i]);
        }
}

// Sets the step of the tail loop, and returns the index of its first lane.
static LLVMValueRef begin_tail_step(StageEmitter *s, const CountedLoop *loop) {
    const Emitter *e = s->e;
    LLVMValueRef lanes = integer(e, loop->step);
    if (s->stage->tail == TAIL_MASKED) {
        s->step.live = index_sub(e, loop->limit, loop->index);
        if (!loop->runs_once) s->step.live = lesser(e, s->step.live, lanes);
        return loop->index;
    }
    LLVMValueRef first = lesser(e, loop->index, index_sub(e, loop->limit, lanes));
    s->step.repeated = index_sub(e, loop->index, first);
    return first;
}

static LLVMValueRef emit_counted(StageEmitter *s, int depth, CountedLoop loop, bool ends_row, Addresses outside) {
    if (depth >= s->first_reduced) {
        loop.carried = s->totals;
        loop.carried_count = s->total_count * s->total_parts;
    }
    loop.runs_once |= depth == s->vector_loop && s->stage->is_short;
    s->e->index[depth] = loop_begin(s->e, &loop);
    if (ends_row) s->e->index[depth] = begin_tail_step(s, &loop);
    Addresses inside = enter_loop(s->e, s->stage, outside, depth);
    emit_exprs(s, depth, depth + 1, inside);
    emit_loops(s, depth + 1, inside);
    return loop_end(s->e, &loop);
}

static void emit_loop(StageEmitter *s, int depth, Addresses addresses) {
    LLVMValueRef trips = trip_count(s->e, &s->stage->loops[depth]), done = NULL;
    if (depth != s->vector_loop) {
        emit_counted(s, depth, (CountedLoop){"loop", .limit = trips, .step = 1}, false, addresses);
        return;
    }
    int lanes = s->stage->lanes, parts = s->stage->parts, width = lanes * parts;
    if (quantity_is(s->stage->loops[depth].extent, width)) {
        s->step = (VectorStep){lanes, .parts = parts};
        emit_counted(s, depth, (CountedLoop){"main", .step = width, .runs_once = true}, false, addresses);
        s->step = uniform_step(s);
        return;
    }
    if (parts) {
        s->step = (VectorStep){lanes, .parts = parts};
        LLVMValueRef limit = index_sub(s->e, trips, integer(s->e, width - 1));
        done =
            emit_counted(s, depth, (CountedLoop){"main", NULL, limit, width, .may_be_empty = true}, false, addresses);
    }
    s->step = uniform_step(s);
    emit_counted(s, depth, (CountedLoop){"tail", done, trips, lanes, .may_be_empty = parts > 0}, true, addresses);
    s->step = uniform_step(s);
}

#define EACH_EXPR(expr, stage, wanted)                                                                                 \
    for (const Expr *(expr) = (stage)->exprs; (expr) < (stage)->exprs + (stage)->expr_count; (expr)++)                 \
        if ((expr)->kind == (wanted))

static void start_totals(const StageEmitter *s) {
    EACH_EXPR (expr, s->stage, EXPR_ACCUMULATE)
        for (int part = 0; part < s->total_parts; part++)
            total_parts(s, expr)[part] =
                vec_constant(s->e->module, expr->dtype, s->stage->lanes, 1, expr->value).part[0];
}

// ---- A row that is not the vector loop
//
// Its terms are added in the tree that a vector loop would make, so that its sum has the same bits in any layout. From
// the root down, the levels are the halves of the lanes, one lane's steps, and the halves of a step's parts. Each level
// is a loop, so the body is emitted only twice.

typedef struct {
    Addresses addresses;
    int lanes;
    LLVMValueRef length, in_whole_steps;
} Row;

typedef void Subtree(StageEmitter *s, const Row *row, LLVMValueRef first, int gap);

static CountedLoop pair_of(const Emitter *e, LLVMValueRef first, int gap) {
    return (CountedLoop){"pair", first, index_add(e, first, integer(e, gap + 1)), .step = gap};
}

// In each turn, the subtree starts from nothing, and its subtotals are then added to the totals.
static void emit_subtotals(StageEmitter *s, const Row *row, CountedLoop loop, Subtree *subtree, int gap) {
    loop.carried = s->totals;
    loop.carried_count = s->total_count * s->total_parts;
    LLVMValueRef first = loop_begin(s->e, &loop);
    StageEmitter outside = *s;
    outside.totals = COPY(s->e->module->arena, LLVMValueRef, s->totals, loop.carried_count);
    start_totals(s);
    subtree(s, row, first, gap);
    EACH_EXPR (expr, s->stage, EXPR_ACCUMULATE)
        set_total(s, expr,
                  combine(expr->op, total_of(&outside, expr, s->total_parts), total_of(s, expr, s->total_parts)));
    loop_end(s->e, &loop);
}

static void emit_parts_of_step(StageEmitter *s, const Row *row, LLVMValueRef first, int gap) {
    if (gap > row->lanes)
        emit_subtotals(s, row, pair_of(s->e, first, gap), emit_parts_of_step, gap / 2);
    else
        emit_counted(s, s->first_reduced, pair_of(s->e, first, gap), false, row->addresses);
}

static void emit_lanes_of_row(StageEmitter *s, const Row *row, LLVMValueRef first, int gap) {
    if (gap < row->lanes) {
        emit_subtotals(s, row, pair_of(s->e, first, gap), emit_lanes_of_row, 2 * gap);
        return;
    }
    int width = row->lanes * ROW_PARTS;
    emit_subtotals(s, row, (CountedLoop){"steps", first, row->in_whole_steps, width, .may_be_empty = true},
                   emit_parts_of_step, width / 2);
    CountedLoop rest = {"rest", index_add(s->e, row->in_whole_steps, first), row->length, row->lanes,
                        .may_be_empty = true};
    emit_counted(s, s->first_reduced, rest, false, row->addresses);
}

static void emit_row(StageEmitter *s, const KernelLoop *loop, Addresses addresses) {
    Row row = {addresses, loop->as_lanes, .length = trip_count(s->e, loop)};
    row.in_whole_steps = LLVMBuildAnd(s->e->builder, row.length, integer(s->e, -row.lanes * ROW_PARTS), "");
    emit_lanes_of_row(s, &row, integer(s->e, 0), 1);
}

// ---- The stage

static void emit_reduced_loops(StageEmitter *s, Addresses addresses) {
    s->total_parts = reduces_along_lanes(s) ? 1 : s->step.parts;
    start_totals(s);
    if (s->stage->loops[s->first_reduced].as_lanes)
        emit_row(s, &s->stage->loops[s->first_reduced], addresses);
    else
        emit_loop(s, s->first_reduced, addresses);
    EACH_EXPR (store, s->stage, EXPR_STORE_TOTAL) {
        const Expr *accumulator = &s->stage->exprs[store->operand[0]];
        Vec total = total_of(s, accumulator, s->total_parts);
        if (reduces_along_lanes(s)) total = fold_lanes(s->e, accumulator->op, total);
        store_values(s, run_of(s, store, addresses), s->step, &total, 1);
    }
}

static void emit_loops(StageEmitter *s, int depth, Addresses addresses) {
    if (depth == s->stage->loop_count) return;
    if (depth == s->first_reduced)
        emit_reduced_loops(s, addresses);
    else
        emit_loop(s, depth, addresses);
}

void emit_general_stage(Emitter *e, const Stage *stage, int shared_loops) {
    Arena *arena = e->module->arena;
    StageEmitter s = {e,
                      stage,
                      NONE,
                      stage->loop_count,
                      NEW(arena, uint64_t, stage->expr_count),
                      .values = NEW(arena, Vec, stage->expr_count)};
    s.step = uniform_step(&s);
    for (int loop = stage->loop_count - 1; loop >= shared_loops; loop--) {
        if (stage->loops[loop].role == LOOP_VECTOR) s.vector_loop = loop;
        if (stage->loops[loop].is_reduced) s.first_reduced = loop;
    }
    for (int i = 0; i < stage->expr_count; i++) {
        s.loops_of[i] = loops_of_expr(&s, &stage->exprs[i]);
        s.total_count += stage->exprs[i].kind == EXPR_ACCUMULATE;
    }
    s.totals = NEW(arena, LLVMValueRef, s.total_count * MAX_PARTS);
    Addresses addresses = stage_addresses(e, stage, shared_loops);
    if (stage->tail == TAIL_BLENDED) s.overwrites = overwrites_an_input(&s, addresses);
    emit_exprs(&s, -1, shared_loops, addresses);
    emit_loops(&s, shared_loops, addresses);
}
