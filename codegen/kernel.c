// A kernel description as a cache key, and as text.
#include "codegen/kernel.h"

#include "lib/base/decimal.h"
#include <inttypes.h>

// Every field before `last` is a 32-bit number, so there is no padding to spoil the key.
#define APPEND_UP_TO(key, record, last)                                                                                \
    text_append(key, record, (size_t)((const char *)&(record)->last - (const char *)(record)))

static void append_expr(const Expr *expr, Text *key) {
    APPEND_UP_TO(key, expr, operand[0]);
    text_append(key, expr->operand, (size_t)expr->operand_count * sizeof *expr->operand);
    if (expr->kind == EXPR_CONSTANT) text_append(key, &expr->value, sizeof expr->value);
}

void kernel_key(const Kernel *kernel, Text *key) {
    text_append(key, kernel, offsetof(Kernel, chunks) + sizeof kernel->chunks);
    for (const Stage *stage = kernel->stages; stage < kernel->stages + kernel->stage_count; stage++) {
        text_append(key, stage, offsetof(Stage, expr_count) + sizeof stage->expr_count);
        text_append(key, stage->loops, (size_t)stage->loop_count * sizeof *stage->loops);
        for (int i = 0; i < stage->access_count; i++) APPEND_UP_TO(key, &stage->accesses[i], stride[stage->loop_count]);
        for (int i = 0; i < stage->expr_count; i++) append_expr(&stage->exprs[i], key);
    }
}

static void print_quantity(Quantity quantity, Text *text) {
    text_printf(text, quantity.is_argument ? "$%d" : "%d", quantity.value);
}

static void print_loop(const KernelLoop *loop, int index, const char *how, Text *text) {
    static const char *const roles[] = {
        [LOOP_PLAIN] = "", [LOOP_VECTOR] = " vector", [LOOP_ACROSS] = " across", [LOOP_DEPTH] = " depth"};
    text_printf(text, "%*s%s%s i%d < ", 2 * index, "", loop->is_reduced ? "reduce" : how, roles[loop->role], index);
    print_quantity(loop->extent, text);
    if (loop->tiled_by != NONE) text_printf(text, ", tile i%d of $%d", loop->tiled_by, loop->total.value);
    if (loop->as_lanes) text_printf(text, ", as %d lanes", loop->as_lanes);
    text_put(text, "\n");
}

static void print_access(const Stage *stage, const KernelAccess *access, Text *text) {
    static const char *const spaces[] = {[IN_BUFFER] = "buffer", [IN_SCRATCH] = "scratch", [IN_NUMBERS] = "numbers"};
    text_printf(text, " %s[$%d", spaces[access->space], access->base);
    for (int loop = 0; loop < stage->loop_count; loop++) {
        if (quantity_is(access->stride[loop], 0)) continue;
        text_printf(text, " + i%d", loop);
        if (quantity_is(access->stride[loop], 1)) continue;
        text_put(text, " * ");
        print_quantity(access->stride[loop], text);
    }
    text_put(text, access->streams ? "] streaming" : "]");
}

void expr_print_operation(const Expr *expr, int index, Text *text) {
    static const char *const kinds[] = {
        [EXPR_CONSTANT] = "constant",
        [EXPR_ARGUMENT] = "argument",
        [EXPR_POSITION] = "position",
        [EXPR_LOAD] = "load",
        [EXPR_LOAD_QUAD] = "load_quad",
        [EXPR_MEMBER] = "member",
        [EXPR_CALL] = "call",
        [EXPR_INDEX] = "checked_index",
        [EXPR_PREFETCH] = "prefetch",
        [EXPR_STORE] = "store",
        [EXPR_STORE_TOTAL] = "store_total",
        [EXPR_ACCUMULATE] = "accumulate_",
        [EXPR_APPLY] = "",
        [EXPR_STORE_UPDATE] = "update_",
    };
    bool has_op = expr->kind == EXPR_APPLY || expr->kind == EXPR_ACCUMULATE || expr->kind == EXPR_STORE_UPDATE;
    if (!is_store(expr) && expr->kind != EXPR_PREFETCH)
        text_printf(text, "%%%d: %s = ", index, dtype_name(expr->dtype));
    text_printf(text, "%s%s", kinds[expr->kind], has_op ? ops[expr->op].name : "");
}

void expr_print_operands(const Expr *expr, Text *text) {
    if (expr->kind == EXPR_MEMBER) text_printf(text, " %d of", expr->argument);
    if (expr->kind == EXPR_CONSTANT && dtype_in(expr->dtype, FLOATS))
        text_printf(text, " %s", decimal_text(expr->value.f, 6).text);
    if (expr->kind == EXPR_CONSTANT && !dtype_in(expr->dtype, FLOATS)) text_printf(text, " %" PRId64, expr->value.i);
    for (int i = 0; i < expr->operand_count; i++) text_printf(text, " %%%d", expr->operand[i]);
}

static void print_expr(const Stage *stage, int index, Text *text) {
    const Expr *expr = &stage->exprs[index];
    text_printf(text, "%*s", 2 * stage->loop_count + 2, "");
    expr_print_operation(expr, index, text);
    if (expr->access != NONE) print_access(stage, &stage->accesses[expr->access], text);
    if (expr->kind == EXPR_ARGUMENT || expr->kind == EXPR_CALL) text_printf(text, " $%d", expr->argument);
    expr_print_operands(expr, text);
    text_put(text, "\n");
}

void kernel_print(const Kernel *kernel, Text *text) {
    static const char *const kinds[] = {
        [STAGE_GENERAL] = "stage", [STAGE_TRANSPOSE] = "transposing stage", [STAGE_CONTRACT] = "contracting stage"};
    static const char *const tails[] = {
        [TAIL_MASKED] = "", [TAIL_SHIFTED] = ", shifted tail", [TAIL_BLENDED] = ", blended tail"};
    for (int loop = 0; loop < kernel->shared_loops; loop++)
        print_loop(&kernel->stages->loops[loop], loop, "parallel", text);
    for (int i = 0; i < kernel->stage_count; i++) {
        const Stage *stage = &kernel->stages[i];
        bool finishes = i >= kernel->finishing_from;
        int shared = finishes ? 0 : kernel->shared_loops;
        text_printf(text, "%*s%s%s, %d x %d lanes%s\n", 2 * shared, "", finishes ? "finishing " : "",
                    kinds[stage->kind], stage->parts ? stage->parts : 1, stage->lanes, tails[stage->tail]);
        for (int loop = shared; loop < stage->loop_count; loop++) print_loop(&stage->loops[loop], loop, "  for", text);
        for (int expr = 0; expr < stage->expr_count; expr++) print_expr(stage, expr, text);
    }
}
