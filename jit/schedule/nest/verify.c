// The verifier visits the nests in the order in which they will run, and tracks which addresses have been written.
// Each check returns NULL, or a sentence that says what is wrong.
#include "jit/schedule/nest/verify.h"

#include "jit/schedule/nest/print.h"

#include <inttypes.h>

typedef struct {
    bool is_written;
    AddressRange range; // the smallest that covers all stores so far
    const Group *group; // of the latest store
} BufferWrites;

typedef struct {
    const Scheduler *scheduler;
    const AddressRange *external;
    bool is_final;
    BufferWrites *written; // for each buffer
} NestVerifier;

// ---- Loops

static const char *check_loop(const Nest *nest, int index) {
    const Loop *loop = &nest->loops[index];
    if (loop->extent < 1) return "a loop is empty";
    if (loop->role == LOOP_VECTOR && nest_loop_with_role(nest, LOOP_VECTOR) != index) return "it has two vector loops";
    if (loop->role == LOOP_ACROSS && nest->kind == STAGE_GENERAL) return "a general nest has an across loop";
    if (nest->lanes && !loop->is_reduced && index > nest_first_reduced(nest))
        return "its reduced loops do not come last";
    if (loop->tiled_by == NONE) return NULL;
    if (loop->tiled_by < 0 || loop->tiled_by >= index) return "a tile is not inside its loop over tiles";
    return nest->loops[loop->tiled_by].extent == ceil_div(loop->total, loop->extent)
               ? NULL
               : "the tiles of a loop do not add up to its total";
}

static const char *check_shared_loops(const Group *group, const Nest *nest, bool is_final) {
    if (group->shared > nest->loop_count) return "it lacks a shared loop";
    for (int i = 0; i < group->shared; i++) {
        const Loop *loop = &nest->loops[i];
        if (loop->extent != group->nests.items[0]->loops[i].extent) return "a shared loop has another extent here";
        if (loop->is_reduced) return "a shared loop is reduced";
        if (is_final && loop->role != LOOP_PLAIN) return "a shared loop has a role, but was not tiled";
    }
    return NULL;
}

static const char *check_contraction(const Nest *nest, int shared) {
    int64_t rows = 1;
    for (int loop = shared; loop < nest->loop_count; loop++)
        rows *= is_product_row(nest, loop) ? nest->loops[loop].extent : 1;
    if (rows > MAX_TILE_ROWS) return "a tile of a contraction has too many rows";
    if (nest->loops[nest->loop_count - 1].role != LOOP_DEPTH) return "a contraction does not end with a depth loop";
    int columns = nest_loop_with_role(nest, LOOP_VECTOR);
    return nest->accesses.items[CONTRACTION_RESULT].at.stride[columns] == 1
               ? NULL
               : "a contraction does not write contiguously";
}

// codegen/kernel.h states what each kind of stage requires.
static const char *check_final_form(const Nest *nest, int shared) {
    int vector = nest_loop_with_role(nest, LOOP_VECTOR), last = nest->loop_count - 1;
    if (!nest->lanes) return "it is not vectorized";
    if (nest->kind == STAGE_GENERAL && vector != NONE && vector != last && vector != nest_first_reduced(nest) - 1)
        return "the vector loop is neither the last loop nor the last before the reduced ones";
    if (nest->kind == STAGE_CONTRACT) return check_contraction(nest, shared);
    if (nest->kind != STAGE_TRANSPOSE) return NULL;
    if (last < 1 || vector != last || nest->loops[last - 1].role != LOOP_ACROSS)
        return "a transposing nest does not end with its across and vector loops";
    return nest->accesses.items[0].at.stride[last - 1] == 1 && nest->accesses.items[1].at.stride[last] == 1
               ? NULL
               : "a transposing nest does not read and write contiguously";
}

// ---- Expressions

static const Expr *operand_of(const Nest *nest, const Expr *expr, int i) {
    return &nest->exprs.items[expr->operand[i]];
}

static int operands_expected(const Nest *nest, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_LOAD: return expr_access(nest, expr)->is_indexed;
    case EXPR_APPLY: return ops[expr->op].arity;
    case EXPR_CALL: return expr->function->argument_count;
    case EXPR_ACCUMULATE:
    case EXPR_STORE:
    case EXPR_STORE_TOTAL: return 1;
    case EXPR_INDEX:
    case EXPR_STORE_UPDATE: return 2;
    default: return 0;
    }
}

static jit_dtype dtype_expected(const Nest *nest, const Expr *expr, int operand) {
    switch (expr->kind) {
    case EXPR_LOAD: return expr->argument ? JIT_I32 : JIT_I64;
    case EXPR_STORE_UPDATE: return operand ? JIT_I64 : expr->dtype;
    case EXPR_CALL: return expr->function->arguments[operand];
    case EXPR_APPLY:
        return expr->op == OP_WHERE && !operand ? JIT_BOOL : operand_of(nest, expr, expr->operand_count - 1)->dtype;
    default: return expr->dtype;
    }
}

static const char *check_operands(const Nest *nest, const Expr *expr) {
    if (expr->operand_count != operands_expected(nest, expr)) return "it has the wrong number of operands";
    for (int i = 0; i < expr->operand_count; i++)
        if (expr->operand[i] < 0 || expr->operand[i] >= expr - nest->exprs.items)
            return "an operand is not defined before it";
    for (int i = 0; i < expr->operand_count; i++) {
        const Expr *operand = operand_of(nest, expr, i);
        if (is_store(operand) || operand->kind == EXPR_PREFETCH) return "an operand has no value";
        if (operand->dtype != dtype_expected(nest, expr, i)) return "an operand has the wrong dtype";
        bool is_total = operand->kind == EXPR_ACCUMULATE;
        if (is_total && expr->kind != EXPR_STORE_TOTAL &&
            nest_loop_with_role(nest, LOOP_VECTOR) >= nest_first_reduced(nest) &&
            !nest_scans_along(nest, nest_first_reduced(nest)))
            return "it reads a running total along the vector loop, but is no plain scan";
        if (expr->kind == EXPR_STORE_TOTAL && !is_total) return "its operand is not an accumulator";
    }
    return NULL;
}

static const char *check_operation(const Nest *nest, const Expr *expr) {
    if (expr->kind == EXPR_ACCUMULATE && nest_first_reduced(nest) == nest->loop_count)
        return "it accumulates, but no loop is reduced";
    if (expr->kind != EXPR_APPLY && expr->kind != EXPR_ACCUMULATE) return NULL;
    const Op *op = &ops[expr->op];
    jit_dtype dtype = operand_of(nest, expr, expr->operand_count - 1)->dtype;
    if (op->fuses_as != ELEMENTWISE || !dtype_in(dtype, op->dtypes)) return "its op does not apply to such elements";
    bool is_predicate = op->infer == ops[OP_EQUAL].infer;
    bool converts = expr->op == OP_ASTYPE || expr->op == OP_REINTERPRET;
    return converts || expr->dtype == (is_predicate ? JIT_BOOL : dtype) ? NULL : "its result has the wrong dtype";
}

// ---- Memory

static void widen(AddressRange *range, int64_t address) {
    *range = (AddressRange){min64(range->low, address), max64(range->high, address)};
}

static AddressRange addresses_of(const Nest *nest, const Affine *at) {
    AddressRange range;
    affine_range(nest, at, &range.low, &range.high);
    return range;
}

static bool covers(AddressRange outer, AddressRange inner) {
    return outer.low <= inner.low && inner.high <= outer.high;
}

// Each chunk has its own scratch, and a total or an update stays in one place while the reduced loops run.
static const char *check_store(const NestVerifier *v, const Nest *nest, const Expr *store, int shared) {
    const Access *access = expr_access(nest, store);
    if (is_input(v->scheduler, access->buffer)) return "it writes an input";
    int first = buffer_at(v->scheduler, access->buffer)->is_scratch ? shared : 0;
    for (int i = first; i < nest->loop_count; i++) {
        const Loop *loop = &nest->loops[i];
        if (loop->is_reduced && store->kind == EXPR_STORE_TOTAL && access->at.stride[i])
            return "the address of a total depends on a reduced loop";
        if (loop->extent > 1 && !access->at.stride[i] && (!loop->is_reduced || store->kind == EXPR_STORE))
            return "several iterations write the same element";
    }
    return NULL;
}

// Chunks run in any order, so a stage may read only what an earlier stage wrote in the same chunk.
static bool follows_its_writers(const Group *group, const Nest *nest, const Access *load, int shared) {
    for (Nest *const *earlier = group->nests.items; *earlier != nest; earlier++)
        EACH (store, (*earlier)->accesses)
            for (int loop = 0; store->writes && store->buffer == load->buffer && loop < shared; loop++)
                if (nest->loops[loop].extent > 1 && store->at.stride[loop] != load->at.stride[loop]) return false;
    return true;
}

static const char *check_memory(const NestVerifier *v, const Group *group, const Nest *nest, const Expr *expr,
                                int shared) {
    const Scheduler *s = v->scheduler;
    const Access *access = expr_access(nest, expr);
    if (access->buffer < 0 || access->buffer >= s->buffers.count) return "its buffer does not exist";
    const Buffer *buffer = buffer_at(s, access->buffer);
    const char *label = buffer_label(s, access->buffer);
    if (buffer->dtype != expr->dtype) return arena_printf(s->arena, "%s has another dtype", label);
    if (access->writes != is_store(expr)) return "its access goes in the other direction";

    // The address of a contraction's packed operand holds only at the start of each panel.
    bool is_exact = nest->kind != STAGE_CONTRACT || access->writes;
    AddressRange range = addresses_of(nest, &access->at);
    AddressRange valid =
        is_temporary(s, access->buffer) ? (AddressRange){0, buffer->elements - 1} : v->external[access->buffer];
    if (is_exact && !covers(valid, range))
        return arena_printf(s->arena,
                            "it reaches elements %" PRId64 " to %" PRId64 " of %s, which has %" PRId64 " to %" PRId64,
                            range.low, range.high, label, valid.low, valid.high);

    const BufferWrites *written = &v->written[access->buffer];
    if (!is_input(s, access->buffer) && (!access->writes || expr->kind == EXPR_STORE_UPDATE)) {
        if (!written->is_written || (is_exact && !covers(written->range, range)))
            return arena_printf(s->arena, "it reads elements of %s that no earlier nest writes", label);
        if (buffer->is_scratch && written->group != group)
            return arena_printf(s->arena, "it reads %s, which another chunk wrote", label);
        if (shared && !follows_its_writers(group, nest, access, shared))
            return arena_printf(s->arena, "it reads elements of %s that another chunk writes", label);
    }
    return access->writes ? check_store(v, nest, expr, shared) : NULL;
}

static const char *check_expr(const NestVerifier *v, const Group *group, const Nest *nest, const Expr *expr,
                              int shared) {
    bool uses_memory = expr->kind == EXPR_LOAD || expr->kind == EXPR_PREFETCH || is_store(expr);
    if (uses_memory || expr->kind == EXPR_POSITION ? expr->access < 0 || expr->access >= nest->accesses.count
                                                   : expr->access != NONE)
        return "it has the wrong access";
    const char *problem = check_operands(nest, expr);
    if (!problem) problem = check_operation(nest, expr);
    return !problem && uses_memory ? check_memory(v, group, nest, expr, shared) : problem;
}

static void note_stores(NestVerifier *v, const Group *group, const Nest *nest) {
    EACH (access, nest->accesses) {
        if (!access->writes) continue;
        BufferWrites *written = &v->written[access->buffer];
        AddressRange range = addresses_of(nest, &access->at);
        if (written->is_written) {
            widen(&range, written->range.low);
            widen(&range, written->range.high);
        }
        *written = (BufferWrites){true, range, group};
    }
}

// `group` is NULL for a finishing stage, which shares neither loops nor scratch with the others.
static const char *check_nest(NestVerifier *v, const Group *group, const Nest *nest) {
    int shared = group && nest->lanes ? group->shared : 0;
    const char *problem = shared ? check_shared_loops(group, nest, v->is_final) : NULL;
    for (int loop = 0; !problem && loop < nest->loop_count; loop++) problem = check_loop(nest, loop);
    if (problem) return problem;
    for (int i = 0; i < nest->exprs.count; i++) {
        problem = check_expr(v, group, nest, &nest->exprs.items[i], shared);
        if (problem) return arena_printf(nest->arena, "expression %d: %s", i, problem);
    }
    note_stores(v, group, nest);
    return v->is_final ? check_final_form(nest, shared) : NULL;
}

jit_status verify_nests(const Scheduler *s, const AddressRange *external, bool is_final, jit_error *error) {
    NestVerifier v = {s, external, is_final, NEW(s->arena, BufferWrites, s->buffers.count)};
    for (int index = 0; index < s->groups.count; index++) {
        const Group *group = s->groups.items[index];
        for (int i = 0, stages = group->nests.count; i < stages + group->finish.count; i++) {
            const char *problem = i < stages ? check_nest(&v, group, group->nests.items[i])
                                             : check_nest(&v, NULL, group->finish.items[i - stages]);
            if (problem) return fail(error, JIT_ERR_INTERNAL, "group %d, nest %d: %s", index, i, problem);
        }
    }
    for (int buffer = 0; buffer < s->buffers.count; buffer++)
        if (is_output(s, buffer) && buffer_at(s, buffer)->elements &&
            !(v.written[buffer].is_written && covers(v.written[buffer].range, external[buffer])))
            return fail(error, JIT_ERR_INTERNAL, "some elements of %s are never written", buffer_label(s, buffer));
    return JIT_OK;
}
