// A pass of the user's: one sweep that shows each operator to a callback, which may replace its results.
//
// The callback builds through an ordinary jit_graph. Its new nodes go just after the operator, and only values up to
// there have usable ids, so the graph stays in topological order whatever the callback does.
#include "jit/api/user_pass.h"

#include "jit/api/listing.h"
#include "jit/api/options.h"
#include "lib/base/arguments.h"

#define PASS_PREFIX "user_"

typedef struct {
    Use *use;
    Value *replacement;
} MovedUse;

// Refuses what the builders allow but a plan cannot use. Shapes have been evaluated by now, and an op that was defined
// in the graph would be freed with the draft.
static jit_status check_new_nodes(Graph *graph, int first_new) {
    for (Node *node = graph->cursor ? graph->cursor->previous : graph->last; node && node->id >= first_new;
         node = node->previous) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT))
            return fail(&graph->error, JIT_ERR_ARGUMENT, "a pass cannot add an input or an output");
        if (has_late_attr(node)) return fail_at(node, JIT_ERR_UNSUPPORTED, "a pass cannot compute an attribute");
        if (node->op != &ops[node->op->code] && node->op != op_named(graph->registry, node->op->name))
            return fail_at(node, JIT_ERR_UNSUPPORTED, "a pass can apply %s only if the engine has it", node->op->name);
    }
    return JIT_OK;
}

static jit_status find_replacement(const jit_graph *handle, const Value *value, jit_id id, Value **replacement) {
    *replacement = graph_handle_value(handle, id);
    if (!*replacement) return fail_at(value->producer, JIT_ERR_ARGUMENT, "the replacement %s", why_stray(handle, id));
    const Type *given = &(*replacement)->type, *wanted = &value->type;
    if (type_may_equal(given, wanted)) return JIT_OK;
    return fail_at(value->producer, given->dtype == wanted->dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE,
                   "the replacement is %s, but the result %s", show(given).text, show(wanted).text);
}

// All results are replaced at once, since one may replace another. The new nodes keep reading the old values, so that a
// pass can wrap them.
static jit_status replace_results(Arena *scratch, jit_graph *handle, const jit_operator *op, const jit_id *ids,
                                  int first_new, bool *changed) {
    Node *node = listed_node(op);
    Value **replacements = NEW(scratch, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        TRY(find_replacement(handle, &node->outputs[i], ids[i], &replacements[i]));
    LIST(MovedUse) moves = {0};
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = &node->outputs[i];
        if (replacements[i] == value) continue;
        if (!replacements[i]->name) replacements[i]->name = value->name;
        handle->values.items[(uint32_t)op->results[i]->id].value = replacements[i];
        EACH_USE (use, value)
            if (use->user->id < first_new) PUSH(scratch, &moves, (MovedUse){use, replacements[i]});
    }
    EACH (move, moves)
        node_replace_input(move->use->user, (int)(move->use - move->use->user->inputs), move->replacement);
    *changed |= moves.count > 0;
    return JIT_OK;
}

static jit_status call_visit(const jit_pass *pass, jit_graph *handle, const jit_operator *op, jit_id *results) {
    jit_error cause;
    cause.message[0] = '\0';
    jit_status status = pass->visit(pass->context, handle, op, results, &cause);
    TRY(handle->graph->error.status);
    if (status == JIT_OK) return JIT_OK;
    cause.message[sizeof cause.message - 1] = '\0';
    return fail_at(listed_node(op), JIT_ERR_HOST, "%s", *cause.message ? cause.message : "the host's callback failed");
}

static jit_status visit(Arena *scratch, const jit_pass *pass, jit_graph *handle, const jit_operator *op,
                        bool *changed) {
    Node *node = listed_node(op);
    Graph *graph = node->graph;
    jit_id *results = NEW(scratch, jit_id, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        results[i] = op->results[i]->id;
        handle->values.items[(uint32_t)results[i]].value = &node->outputs[i];
    }
    int first_new = graph->node_ids;
    graph->cursor = node->next;
    graph->origin = node->op->fuses_as == STRUCTURAL ? NULL : node->origin;
    TRY(call_visit(pass, handle, op, results));
    TRY(check_new_nodes(graph, first_new));
    *changed |= graph->node_ids != first_new;
    return replace_results(scratch, handle, op, results, first_new, changed);
}

static bool run_user_pass(const Pass *pass, Graph *graph, PassContext *context) {
    (void)context;
    Arena *scratch = arena_create(graph->arena);
    jit_graph *handle = graph_handle_lend(graph);
    const jit_listing *listing = list_graph(scratch, handle);
    EACH (known, handle->values) known->value = NULL; // until its operator is visited
    bool changed = false;
    jit_status status = JIT_OK;
    for (size_t i = 0; i < listing->operator_count && status == JIT_OK; i++)
        status = visit(scratch, pass->data, handle, listing->operators[i], &changed);
    blame(&graph->error, status, "pass %s", pass->name);
    graph->cursor = NULL;
    graph->origin = NULL;
    arena_release(scratch);
    return changed;
}

Pass user_pass_create(Arena *arena, const jit_pass *definition) {
    jit_pass *copy = COPY(arena, jit_pass, definition, 1);
    copy->name = copy_name(arena, copy->name);
    return (Pass){.name = copy->name, .run = run_user_pass, .data = copy};
}

// The name is a word of a pipeline and part of a dump's file name. The prefix keeps it apart from later passes of ours.
static jit_status check_name(const jit_options *options, const char *name, jit_error *error) {
    const char *allowed = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (strncmp(name, PASS_PREFIX, strlen(PASS_PREFIX)) != 0 || name[strspn(name, allowed)])
        return fail(error, JIT_ERR_ARGUMENT,
                    "a pass's name must be " PASS_PREFIX " and then letters, digits or underscores, not '%s'", name);
    EACH (pass, options->user_passes)
        if (!strcmp(pass->name, name)) return fail(error, JIT_ERR_ARGUMENT, "there is already a pass named '%s'", name);
    return JIT_OK;
}

static jit_status add_pass(jit_options *options, const jit_pass *pass, jit_error *error) {
    jit_pass copy;
    TRY(copy_sized("pass", pass, &copy, sizeof copy, error));
    REQUIRE(pass->name, error);
    REQUIRE(pass->visit, error);
    TRY(check_name(options, copy.name, error));
    PUSH(options->arena, &options->user_passes, user_pass_create(options->arena, &copy));
    return JIT_OK;
}

jit_status jit_options_add_pass(jit_options *options, const jit_pass *pass, jit_error *error) {
    REQUIRE(options, error);
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    guard_enter(&guard);
    return guard_leave(&guard, add_pass(options, pass, error));
}
