#include "jit/schedule/nest/print.h"

#include <inttypes.h>

const char *buffer_label(const Scheduler *s, int buffer) {
    int inputs = s->executor->input_count, outputs = s->executor->output_count;
    if (is_input(s, buffer)) return arena_printf(s->arena, "in%d", buffer);
    if (is_output(s, buffer)) return arena_printf(s->arena, "out%d", buffer - inputs);
    return arena_printf(s->arena, "%s%d", buffer_at(s, buffer)->is_scratch ? "scratch" : "tmp",
                        buffer - inputs - outputs);
}

static void indent(Text *text, int depth) { text_printf(text, "%*s", 2 * depth, ""); }

// A user's name or a reason goes in a comment, which a line break inside it must not end.
static void end_line(Text *text, const char *comment) {
    if (comment) text_put(text, "  # ");
    for (; comment && *comment; comment++) text_append(text, (unsigned char)*comment < ' ' ? " " : comment, 1);
    text_put(text, "\n");
}

static void print_loop(Text *text, const Nest *nest, int index, const char *keyword, int depth) {
    static const char *const roles[] = {
        [LOOP_PLAIN] = "", [LOOP_VECTOR] = " vector", [LOOP_ACROSS] = " across", [LOOP_DEPTH] = " depth"};
    const Loop *loop = &nest->loops[index];
    indent(text, depth);
    text_printf(text, "%s%s i%d < %" PRId64, loop->is_reduced ? "reduce" : keyword, roles[loop->role], index,
                loop->extent);
    if (loop->tiled_by != NONE) text_printf(text, ", tile i%d of %" PRId64, loop->tiled_by, loop->total);
    text_put(text, "\n");
}

static const char *sign_before(int64_t term, bool is_first) {
    if (is_first) return term < 0 ? "-" : "";
    return term < 0 ? " - " : " + ";
}

// "8*i0 - i1 + 7"
static void print_affine(Text *text, const Nest *nest, const Affine *at) {
    bool is_first = true;
    EACH_BIT (loop, affine_loops(nest, at)) {
        text_put(text, sign_before(at->stride[loop], is_first));
        if (abs64(at->stride[loop]) != 1) text_printf(text, "%" PRId64 "*", abs64(at->stride[loop]));
        text_printf(text, "i%d", loop);
        is_first = false;
    }
    if (at->offset || is_first) text_printf(text, "%s%" PRId64, sign_before(at->offset, is_first), abs64(at->offset));
}

static void print_expr(Text *text, const Scheduler *s, const Nest *nest, int index, int depth) {
    const Expr *expr = &nest->exprs.items[index];
    const Access *access = expr_access(nest, expr);
    indent(text, depth);
    expr_print_operation(expr, index, text);
    if (access) {
        text_printf(text, " %s[", access->buffer == NONE ? "" : buffer_label(s, access->buffer));
        print_affine(text, nest, &access->at);
        text_put(text, access->bypasses_cache ? "] streaming" : "]");
    }
    expr_print_operands(expr, text);
    end_line(text, expr->name);
}

static void print_nest(Text *text, const Scheduler *s, const Nest *nest, const char *prefix, int shared) {
    static const char *const kinds[] = {
        [STAGE_GENERAL] = "nest", [STAGE_TRANSPOSE] = "transposing nest", [STAGE_CONTRACT] = "contracting nest"};
    indent(text, shared + 1);
    text_printf(text, "%s%s", prefix, kinds[nest->kind]);
    if (nest->lanes) text_printf(text, ", %d x %d lanes", (int)max64(nest->parts, 1), nest->lanes);
    if (nest->fields > 1) text_printf(text, ", %d fields a byte", nest->fields);
    if (nest_is_sequential(nest)) text_put(text, ", sequential");
    if (nest->stands_alone) text_put(text, ", alone");
    text_put(text, "\n");
    for (int loop = shared; loop < nest->loop_count; loop++) print_loop(text, nest, loop, "for", loop + 2);
    for (int i = 0; i < nest->exprs.count; i++) print_expr(text, s, nest, i, nest->loop_count + 2);
}

// Shared loops and reasons mean something only once the nests are vectorized. A shared loop may have another role in
// each nest until it is tiled, and is printed with the role that it has in the first.
static void print_group(Text *text, const Scheduler *s, int index) {
    const Group *group = s->groups.items[index];
    const Nest *first = group->nests.items[0];
    int shared = first->lanes ? group->shared : 0;
    text_printf(text, "group %d", index);
    end_line(text, first->lanes && index ? group->reason : NULL);
    for (int loop = 0; loop < shared; loop++) print_loop(text, first, loop, "shared", loop + 1);
    EACH (nest, group->nests) print_nest(text, s, *nest, "", shared);
    EACH (nest, group->finish) print_nest(text, s, *nest, "finishing ", 0);
}

static void mark_buffers(const Nest *nest, bool *is_used) {
    EACH (access, nest->accesses)
        if (access->buffer != NONE) is_used[access->buffer] = true;
}

void print_nests(Text *text, const Scheduler *s) {
    bool *is_used = NEW(s->arena, bool, s->buffers.count);
    EACH (group, s->groups) {
        EACH (nest, (*group)->nests) mark_buffers(*nest, is_used);
        EACH (nest, (*group)->finish) mark_buffers(*nest, is_used);
    }
    for (int i = 0; i < s->buffers.count; i++) {
        const Buffer *buffer = buffer_at(s, i);
        if (!is_used[i]) continue;
        text_printf(text, "%s: %s[%" PRId64 "]", buffer_label(s, i), dtype_name(buffer->dtype), buffer->elements);
        end_line(text, buffer->name);
    }
    EACH (pair, s->safe_within_group)
        text_printf(text, "%s may overwrite %s\n", buffer_label(s, pair->output), buffer_label(s, pair->input));
    for (int i = 0; i < s->groups.count; i++) print_group(text, s, i);
}
