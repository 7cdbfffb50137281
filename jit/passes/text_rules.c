// The pattern's function is lowered to a graph once, and that becomes an ordinary pattern. The replacement's is kept
// as syntax and lowered at each match, so it sees the shapes that were matched.
#include "jit/passes/text_rules.h"

#include "jit/passes/graph_pattern.h"
#include "jit/passes/passes.h"
#include "lib/formats/jit.h"

typedef struct {
    TextRule text;
    const Graph *model; // of the pattern
    const SourceFile *replacement;
    bool captures_attributes;
} Compiled;

static const Function *last_function(const SourceFile *module) {
    return module->functions.items[module->functions.count - 1];
}

static Value *add_replacement(Graph *graph, const SourceFile *module, Value *const *arguments) {
    ValueList results = {0};
    if (inline_function(graph, module, last_function(module), arguments, &results) != JIT_OK) return NULL;
    if (results.count == 1) return results.items[0];
    fail(&graph->error, JIT_ERR_ARGUMENT, "%s: returns %d values, not 1", module->name, results.count);
    return NULL;
}

// Whether the replacement computes an attribute from a tensor. Such attributes are evaluated before the rules run, so a
// new one would never be.
static bool waits_for_attribute(Graph *trial) {
    EACH (parameter, trial->parameters)
        if (!type_is_static(&(*parameter)->outputs->type)) return false; // only a match can tell
    graph_inline_executors(trial);
    EACH_NODE (node, trial)
        if (has_late_attr(node)) return true;
    return false;
}

// Lowers the replacement in a graph of its own, so that a failure leaves no trace.
static jit_status try_replacement(Arena *scratch, const Compiled *rule, Value *const *arguments, const Value *root,
                                  jit_error *error) {
    Graph *trial = graph_create_like(scratch, root->producer->graph);
    Value *stand_ins[MAX_CAPTURES];
    for (int i = 0; i < rule->model->parameters.count; i++) {
        const Tensor *constant = ask_for_elements(arguments[i]);
        stand_ins[i] = constant ? graph_constant(trial, constant) : graph_parameter(trial, NULL, &arguments[i]->type);
    }
    const Value *result = add_replacement(trial, rule->replacement, stand_ins);
    if (!result) return graph_status(trial, error);
    bool lacks_captures = rule->captures_attributes && root->producer->graph == rule->model; // only a match has them
    if (!lacks_captures && waits_for_attribute(trial))
        return fail(error, JIT_ERR_UNSUPPORTED, "the replacement cannot compute an attribute");
    if (type_may_equal(&result->type, &root->type)) return JIT_OK;
    return fail(error, result->type.dtype == root->type.dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE,
                "the replacement gives %s, but the pattern %s", show(&result->type).text, show(&root->type).text);
}

static Verdict verify_in(Arena *scratch, const Compiled *rule, const Match *match) {
    Value *arguments[MAX_CAPTURES];
    if (!matched_arguments(graph_create(scratch, "attributes"), rule->model, match, arguments))
        return REFUSE("an attribute does not fit the parameter that captures it");
    if (!named_dims_agree(rule->model, arguments)) return REFUSE("dims of one name are not known to be equal");
    if (try_replacement(scratch, rule, arguments, match->root, NULL) != JIT_OK)
        return REFUSE("the replacement does not fit these operands");
    return rule->text.verify ? rule->text.verify(rule->text.state, scratch, arguments, rule->model->parameters.count)
                             : ACCEPT;
}

static Verdict verify(const Match *match) {
    Arena *scratch = arena_create(match->root->producer->graph->arena);
    Verdict verdict = verify_in(scratch, match->data, match);
    arena_release(scratch);
    return verdict;
}

static Value *rewrite(const Match *match) {
    Graph *graph = match->root->producer->graph;
    const Compiled *rule = match->data;
    Value *arguments[MAX_CAPTURES];
    matched_arguments(graph, rule->model, match, arguments);
    Value *replacement = add_replacement(graph, rule->replacement, arguments);
    bool is_new = replacement && replacement->producer->next == match->root->producer && !replacement->uses;
    if (is_new && match->root->name) replacement->name = NULL; // it takes the root's name, not the rule's variable
    return replacement;
}

// An attribute holds an i64 or an f64, so a narrower parameter would round it.
static jit_status check_captures(Compiled *rule, const Function *function, jit_error *error) {
    for (int i = 0; i < function->parameters.count; i++) {
        const Parameter *parameter = &function->parameters.items[i];
        const Value *value = rule->model->parameters.items[i]->outputs;
        if (!captures_attribute(value)) continue;
        if (!parameter->type || (value->type.dtype != JIT_I64 && value->type.dtype != JIT_F64))
            return fail(error, JIT_ERR_DTYPE,
                        "%s captures an attribute, so it needs a type such as i64[()], i64[None] or f64[()]",
                        parameter->name);
        rule->captures_attributes = true;
    }
    return JIT_OK;
}

static jit_status compile_for(Arena *arena, Compiled rule, const SourceFile *module, jit_dtype dtype,
                              const Registry *registry, RuleList *rules, jit_error *error) {
    const Function *function = last_function(module);
    Type *types = NEW(arena, Type, function->parameters.count);
    for (int i = 0; i < function->parameters.count; i++) types[i] = (Type){.dtype = dtype, .rank = JIT_DYNAMIC};
    Graph *model = NULL;
    const Pattern *pattern = NULL;
    TRY(lower_function(arena, module, function, types, registry, &model, error));
    TRY(run_pipeline(SHAPE_FREE_PIPELINE, model, NULL, error)); // as on the graphs that it will meet
    TRY(pattern_from_graph(model, &pattern, error));
    rule.model = model;
    TRY(check_captures(&rule, function, error));
    Value *parameters[MAX_CAPTURES];
    for (int i = 0; i < model->parameters.count; i++) parameters[i] = model->parameters.items[i]->outputs;
    TRY(try_replacement(arena, &rule, parameters, node_input(model->results.items[0], 0), error));
    PUSH(arena, rules, (Rule){rule.text.name, pattern, verify, rewrite, COPY(arena, Compiled, &rule, 1)});
    return JIT_OK;
}

static jit_status parse_part(Arena *arena, const char *rule, const char *part, const char *text, SourceFile **module,
                             jit_error *error) {
    return parse_module(arena, arena_printf(arena, "%s.%s", rule, part), text, strlen(text), module, error);
}

static bool has_untyped_parameter(const Function *function) {
    EACH (parameter, function->parameters)
        if (!parameter->type) return true;
    return false;
}

jit_status compile_text_rule(Arena *arena, const TextRule *text, const Registry *registry, RuleList *rules,
                             jit_error *error) {
    SourceFile *pattern = NULL, *replacement = NULL;
    TRY(parse_part(arena, text->name, "pattern", text->pattern, &pattern, error));
    TRY(parse_part(arena, text->name, "replacement", text->replacement, &replacement, error));
    int matched = last_function(pattern)->parameters.count, taken = last_function(replacement)->parameters.count;
    if (matched != taken)
        return fail(error, JIT_ERR_ARGUMENT, "the pattern has %d parameters, but the replacement %d", matched, taken);
    Compiled rule = {
        {arena_string(arena, text->name, strlen(text->name)), .verify = text->verify, .state = text->state},
        .replacement = replacement};
    int before = rules->count;
    for (jit_dtype dtype = (jit_dtype)FIRST_DTYPE; dtype <= (jit_dtype)LAST_DTYPE; dtype++)
        if (dtype == JIT_F32 || has_untyped_parameter(last_function(pattern)))
            compile_for(arena, rule, pattern, dtype, registry, rules, NULL);
    // If the rule is valid for no dtype, compile it for f32 to get the error message.
    return rules->count > before ? JIT_OK : compile_for(arena, rule, pattern, JIT_F32, registry, rules, error);
}

static bool run_rules(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    return context->user_rules && context->user_rules->count && apply_rules(context->user_rules, graph, context);
}

const Pass rules_pass = {.name = "rules", .run = run_rules};
