// Lowers functions: binds their parameters and dims, runs their statements, and makes graphs and executors of them.
#include "lib/base/arithmetic.h"
#include "lib/base/file.h"
#include "lib/formats/jit/lower.h"
#include "lib/formats/jit/spelling.h"
#include "lib/graph/control.h"

Item refuse(Frame *frame, jit_status status, Position at, const char *format, ...) {
    if (has_failed(frame)) return (Item){0};
    va_list arguments;
    va_start(arguments, format);
    vfail_in_text(&frame->graph->error, status, frame->lowering->module->name, at, format, arguments);
    va_end(arguments);
    return (Item){0};
}

// ---- Names.

static const char *original_name(const Frame *frame, const char *identifier) {
    const char *original = map_get(&frame->originals, identifier, strlen(identifier));
    return original ? original : identifier;
}

static const char *name_in_graph(const Frame *frame, const char *identifier) {
    const char *name = original_name(frame, identifier);
    return arena_string(frame->graph->arena, name, strlen(name));
}

static const Syntax *decorator_named(const Function *function, const char *name) {
    EACH_CHILD (decorator, function->decorators)
        if (decorator->kind == SYNTAX_CALL && !strcmp(decorator->text, name)) return decorator;
    return NULL;
}

static const char *string_of(Frame *frame, const Syntax *expr) {
    if (expr->kind != SYNTAX_STRING) refuse(frame, JIT_ERR_FORMAT, expr->at, "expected a string");
    return expr->kind == SYNTAX_STRING ? expr->text : "";
}

// @names("the graph's name", identifier="original", ...) and @outputs("label", ...).
static void read_decorators(Frame *frame) {
    const Syntax *names = decorator_named(frame->function, "names"),
                 *labels = decorator_named(frame->function, "outputs");
    EACH_CHILD (decorator, frame->function->decorators)
        if (decorator != names && decorator != labels)
            refuse(frame, JIT_ERR_FORMAT, decorator->at, "a function may have one @names(...) and one @outputs(...)");
    if (!names) return;
    EACH_CHILD (entry, names)
        if (entry->kind == SYNTAX_KEYWORD)
            *map_slot(frame->arena, &frame->originals, entry->text, strlen(entry->text)) =
                (void *)string_of(frame, entry->first);
}

static const Item *variable(const Frame *frame, const char *name) {
    return map_get(&frame->variables, name, strlen(name));
}

static void set_variable(Frame *frame, const char *name, const Item *item) {
    *map_slot(frame->arena, &frame->variables, name, strlen(name)) = COPY(frame->arena, Item, item, 1);
}

void begin_operator(Frame *frame, const Syntax *expr, const char *op) {
    Arena *arena = frame->graph->arena;
    const Syntax *target = frame->statement && frame->statement->value == expr ? frame->statement->target : NULL;
    while (target && target->kind == SYNTAX_LIST) target = target->first;
    Origin origin = {op, target ? name_in_graph(frame, target->text) : NULL,
                     arena_printf(arena, "%s:%d:%d", frame->lowering->module->name, expr->at.line, expr->at.column)};
    frame->graph->origin = COPY(arena, Origin, &origin, 1);
}

// ---- Types.

static int64_t lower_dim(Frame *frame, const Syntax *dim) {
    if (dim->kind == SYNTAX_NONE) return JIT_DYNAMIC;
    if (dim->kind == SYNTAX_NAME) return graph_named_dim(frame->graph, original_name(frame, dim->text));
    Item size = lower_expression(frame, dim);
    if (size.kind == ITEM_INTEGER && size.integer >= 0)
        return size.integer > MAX_ELEMENTS ? INT64_MAX : (int64_t)size.integer;
    refuse(frame, JIT_ERR_SHAPE, dim->at, "a dim is a size of 0 or more, a name or None");
    return 0;
}

Type lower_type(Frame *frame, const Syntax *expr) {
    const Syntax *dtype = expr->kind == SYNTAX_SUBSCRIPT ? expr->first : NULL;
    Type type = {.dtype = dtype && dtype->kind == SYNTAX_NAME ? dtype_named(dtype->text) : 0};
    if (!dtype || !type.dtype) {
        refuse(frame, JIT_ERR_DTYPE, (dtype ? dtype : expr)->at,
               "expected a type such as f32[N, 8] or f32[()]; the dtypes are bool, i8, i16, i32, i64, u8, u16, u32, "
               "u64, f16, bf16, f32 and f64");
        return (Type){.dtype = JIT_F32};
    }
    const Syntax *dim = dtype->next;
    if (!dim->next && dim->kind == SYNTAX_ELLIPSIS) return (Type){.dtype = type.dtype, .rank = JIT_DYNAMIC};
    if (!dim->next && dim->kind == SYNTAX_LIST) dim = dim->first;
    for (; dim && type.rank < JIT_MAX_RANK; dim = dim->next) type.dim[type.rank++] = dim_of(lower_dim(frame, dim));
    if (dim) refuse(frame, JIT_ERR_LIMIT, dim->at, "the rank is past the limit of %d", JIT_MAX_RANK);
    if (type_is_too_large(&type))
        refuse(frame, JIT_ERR_LIMIT, dtype->at, "the size overflows the limit of 2^56 elements");
    return type;
}

// A name that is new to this call stands for the dim from now on. Returns the size that it stands for, if known.
static int64_t bind_dim(Frame *frame, const Syntax *dim, Value *value, int axis) {
    if (!variable(frame, dim->text)) set_variable(frame, dim->text, (Item[]){dim_item(value, axis, dim->at)});
    const Item *bound = variable(frame, dim->text);
    if (bound->kind == ITEM_TENSOR) refuse(frame, JIT_ERR_FORMAT, dim->at, "%s names a tensor, not a dim", dim->text);
    return bound->kind == ITEM_INTEGER ? (int64_t)bound->integer : JIT_DYNAMIC;
}

// Holds a value to its annotation, as far as its shape is known.
static void match_type(Frame *frame, const char *what, const Syntax *annotation, Type declared, Value *value,
                       Position at) {
    if (has_failed(frame)) return;
    const Type *actual = &value->type;
    bool fits =
        declared.dtype == actual->dtype && (declared.rank < 0 || actual->rank < 0 || declared.rank == actual->rank);
    const Syntax *dim =
        annotation->first->next->kind == SYNTAX_LIST ? annotation->first->next->first : annotation->first->next;
    for (int axis = 0; fits && axis < declared.rank; axis++, dim = dim->next) {
        if (dim->kind == SYNTAX_NAME) declared.dim[axis] = dim_of(bind_dim(frame, dim, value, axis));
        fits = actual->rank < 0 || size_at(actual, axis) < 0 || size_at(&declared, axis) < 0 ||
               size_at(&declared, axis) == size_at(actual, axis);
    }
    if (!fits)
        refuse(frame, declared.dtype == actual->dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE, at,
               "%s of %s is declared as %s, but is %s", what, frame->function->name, show(&declared).text,
               show(actual).text);
}

// ---- Running a function.

static Frame enter(TextLowering *lowering, Graph *graph, const Function *function) {
    Frame frame = {lowering, graph, function, .arena = arena_create(lowering->scratch)};
    read_decorators(&frame);
    return frame;
}

// An argument for an untyped parameter may be anything, such as an axis.
static void bind_parameter(Frame *frame, const Parameter *parameter, Item argument) {
    if (parameter->type) {
        Type declared = lower_type(frame, parameter->type);
        argument = value_item(ITEM_TENSOR, to_tensor(frame, &argument, declared.dtype), argument.at);
        match_type(frame, parameter->name, parameter->type, declared, argument.value, argument.at);
    }
    if (variable(frame, parameter->name))
        refuse(frame, JIT_ERR_FORMAT, parameter->at, "%s already names a parameter or a dim", parameter->name);
    set_variable(frame, parameter->name, &argument);
}

// A value takes the name of the first variable that holds it. Values from `first_new` on were made by this statement.
static void assign(Frame *frame, const Syntax *target, const Item *item, int first_new) {
    if (target->kind == SYNTAX_NAME) {
        bool is_value = item->kind == ITEM_TENSOR || item->kind == ITEM_WEAK;
        if (is_value && item->value->id >= first_new) item->value->name = name_in_graph(frame, target->text);
        set_variable(frame, target->text, item);
        return;
    }
    int count = item->kind == ITEM_LIST ? item->count : 1;
    if (count != target->count) {
        refuse(frame, JIT_ERR_ARGUMENT, target->at, "%d names cannot unpack %d value%s", target->count, count,
               count == 1 ? "" : "s");
        return;
    }
    const Item *part = item->kind == ITEM_LIST ? item->items : item;
    EACH_CHILD (name, target) assign(frame, name, part++, first_new);
}

static void match_result_type(Frame *frame, const Syntax *annotation, Item *result) {
    bool is_subscripted = annotation->kind == SYNTAX_SUBSCRIPT && annotation->first->kind == SYNTAX_NAME;
    bool is_tuple = is_subscripted && !strcmp(annotation->first->text, "tuple");
    if (!is_tuple && annotation->kind != SYNTAX_LIST) {
        Type declared = lower_type(frame, annotation);
        *result = value_item(ITEM_TENSOR, to_tensor(frame, result, declared.dtype), result->at);
        match_type(frame, "the result", annotation, declared, result->value, result->at);
    } else if (result->kind != ITEM_LIST || result->count != annotation->count - is_tuple) {
        refuse(frame, JIT_ERR_ARGUMENT, result->at, "%s is declared to return %d values", frame->function->name,
               annotation->count - is_tuple);
    } else {
        Item *part = result->items = COPY(frame->lowering->scratch, Item, result->items, result->count);
        for (const Syntax *type = is_tuple ? annotation->first->next : annotation->first; type; type = type->next)
            match_result_type(frame, type, part++);
    }
}

static Item run_body(Frame *frame) {
    const Function *function = frame->function;
    for (int i = 0; i < function->body.count && !has_failed(frame); i++) {
        int first_new = frame->graph->value_ids;
        frame->statement = &function->body.items[i];
        Item value = lower_expression(frame, frame->statement->value);
        assign(frame, frame->statement->target, &value, first_new);
    }
    Item result = lower_expression(frame, function->result);
    if (function->result_type) match_result_type(frame, function->result_type, &result);
    return result;
}

static void append_tensors(Frame *frame, const Item *result, ValueList *values) {
    bool is_tuple = result->kind == ITEM_LIST;
    for (int i = 0; i < (is_tuple ? result->count : 1); i++)
        PUSH(frame->graph->arena, values, to_tensor(frame, is_tuple ? &result->items[i] : result, 0));
}

const Function *earlier_function(const Frame *frame, const char *name) {
    const Function *function = map_get(&frame->lowering->module->function_named, name, strlen(name));
    return function && function->index < frame->function->index ? function : NULL;
}

Item lower_function_call(Frame *frame, const Syntax *call, const Function *function) {
    int count = function->parameters.count;
    if (call->count != count)
        return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes %d argument%s, not %d", function->name, count,
                      count == 1 ? "" : "s", call->count);
    Frame callee = enter(frame->lowering, frame->graph, function);
    Map arguments = {0};
    int position = 0;
    EACH_CHILD (argument, call) {
        bool is_named = argument->kind == SYNTAX_KEYWORD;
        const char *name = is_named ? argument->text : function->parameters.items[position++].name;
        Item item = lower_expression(frame, is_named ? argument->first : argument);
        *map_slot(callee.arena, &arguments, name, strlen(name)) = COPY(callee.arena, Item, &item, 1);
    }
    EACH (parameter, function->parameters) {
        const Item *argument = map_get(&arguments, parameter->name, strlen(parameter->name));
        if (!argument) return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s needs %s", function->name, parameter->name);
        bind_parameter(&callee, parameter, *argument);
    }
    Item result = run_body(&callee);
    arena_release(callee.arena);
    return result;
}

// ---- Graphs.

// An output is called as @outputs says, or else after the variable returned, or else after its position.
static void add_results(Frame *frame, const ValueList *values) {
    const Syntax *labels = decorator_named(frame->function, "outputs"), *result = frame->function->result;
    if (labels && labels->count != values->count)
        refuse(frame, JIT_ERR_FORMAT, labels->at, "@outputs needs %d names, one for each result", values->count);
    const Syntax *label = labels ? labels->first : NULL;
    const Syntax *written = result->kind == SYNTAX_LIST ? result->first : values->count == 1 ? result : NULL;
    frame->graph->origin = NULL;
    for (int i = 0; i < values->count && !has_failed(frame); i++) {
        const char *name = values->items[i]->name;
        if (written) name = written->kind == SYNTAX_NAME ? original_name(frame, written->text) : NULL;
        if (label) name = string_of(frame, label);
        graph_result(frame->graph, name ? name : arena_printf(frame->arena, "output_%d", i), values->items[i]);
        label = label ? label->next : NULL;
        written = written ? written->next : NULL;
    }
}

static Graph *make_graph(TextLowering *lowering, Arena *arena, const Function *function, const Type *types,
                         const Registry *registry) {
    const Syntax *names = decorator_named(function, "names");
    bool is_renamed = names && names->first && names->first->kind == SYNTAX_STRING;
    Graph *graph = graph_create(arena, is_renamed ? names->first->text : function->name);
    graph->registry = registry;
    Frame frame = enter(lowering, graph, function);
    for (int i = 0; i < function->parameters.count && !has_failed(&frame); i++) {
        const Parameter *parameter = &function->parameters.items[i];
        if (!parameter->type && !types) {
            refuse(&frame, JIT_ERR_FORMAT, parameter->at, "%s needs a type, as in %s: f32[N, 8]", parameter->name,
                   parameter->name);
            break;
        }
        Type type = parameter->type ? lower_type(&frame, parameter->type) : types[i];
        Value *value = graph_parameter(graph, original_name(&frame, parameter->name), &type);
        bind_parameter(&frame, parameter, value_item(ITEM_TENSOR, value, parameter->at));
    }
    Item result = run_body(&frame);
    ValueList values = {0};
    append_tensors(&frame, &result, &values);
    add_results(&frame, &values);
    arena_release(frame.arena);
    return graph;
}

static int executor_nesting(const Graph *body) {
    int deepest = 0;
    EACH_NODE (node, body)
        for (int i = 0; i < body_count(node); i++) deepest = (int)max64(deepest, executor_nesting(body_at(node, i)));
    return deepest + 1;
}

// Executors of one function share a body. Where a placeholder has no type, it takes the first input's dtype alone.
static const Graph *body_of(Frame *frame, const Syntax *call, const Function *function, const ValueList *inputs) {
    TextLowering *lowering = frame->lowering;
    const Graph **body = &lowering->bodies[function->index];
    if (*body) return *body;
    Type *types = NEW(frame->arena, Type, function->parameters.count);
    for (int i = 0; i < function->parameters.count; i++)
        types[i] = (Type){.dtype = inputs->items[i]->type.dtype, .rank = JIT_DYNAMIC};
    *body = make_graph(lowering, frame->graph->arena, function, types, frame->graph->registry);
    if (!graph_status(*body, &frame->graph->error) && executor_nesting(*body) > MAX_EXECUTOR_NESTING)
        refuse(frame, JIT_ERR_LIMIT, call->at, "executors are nested past the limit of %d", MAX_EXECUTOR_NESTING);
    return *body;
}

Item call_executor(Frame *frame, const Syntax *call) {
    const Syntax *name = call->first;
    const Function *function = name && name->kind == SYNTAX_NAME ? earlier_function(frame, name->text) : NULL;
    if (!function)
        return refuse(frame, JIT_ERR_ARGUMENT, call->at, "executor takes an earlier function, and then its inputs");
    if (call->count - 1 != function->parameters.count)
        return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes %d inputs, not %d", function->name,
                      function->parameters.count, call->count - 1);
    Item arguments = lower_list(frame, name->next, call->count - 1, call->at);
    ValueList inputs = {0};
    append_tensors(frame, &arguments, &inputs);
    const Graph *body = has_failed(frame) ? NULL : body_of(frame, call, function, &inputs);
    begin_operator(frame, call, ops[OP_EXECUTOR].name);
    return results_of(frame, graph_add_executor(frame->graph, body, inputs.items, inputs.count), call->at);
}

static void read_keyword(Frame *frame, OpCode code, const Syntax *keyword, Control *control) {
    Item item = lower_expression(frame, keyword->first);
    Attr attr = to_attr(frame, keyword->text, &item);
    bool is_count = (attr.kind == ATTR_INT || attr.kind == ATTR_BOOL) && attr.i >= 0 && attr.i <= MAX_OPERATORS;
    if (code == OP_GRADIENT && is_count && !strcmp(keyword->text, "variables"))
        control->variables = (int)attr.i;
    else if (code == OP_GRADIENT)
        refuse(frame, JIT_ERR_ARGUMENT, keyword->at, "gradient cannot take this %s; it takes variables, a count",
               keyword->text);
    else if (is_count && !strcmp(keyword->text, "stacked"))
        control->stacked = (int)attr.i;
    else if (is_count && !strcmp(keyword->text, "conditional"))
        control->conditional = attr.i;
    else
        refuse(frame, JIT_ERR_ARGUMENT, keyword->at,
               "loop cannot take this %s; it takes stacked, a count, and conditional, True or False", keyword->text);
}

// if_(then, otherwise, condition, values...), loop(body, count, values..., stacked=0, conditional=False) and
// gradient(function, values..., variables=1).
Item call_control(Frame *frame, const Syntax *call) {
    int bodies = bodies_taken_by(call->text);
    OpCode code = bodies == 2 ? OP_IF : strcmp(call->text, ops[OP_LOOP].name) ? OP_GRADIENT : OP_LOOP;
    const Function *functions[2] = {0};
    const Syntax *argument = call->first;
    for (int i = 0; i < bodies; i++, argument = argument->next) {
        functions[i] = argument && argument->kind == SYNTAX_NAME ? earlier_function(frame, argument->text) : NULL;
        if (!functions[i] || !argument->next)
            return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes %s, and then its values", call->text,
                          code == OP_IF     ? "two earlier functions, a condition"
                          : code == OP_LOOP ? "an earlier function, a count"
                                            : "an earlier function");
    }
    Control control = {.variables = code == OP_GRADIENT};
    ValueList inputs = {0};
    for (; argument && !has_failed(frame); argument = argument->next) {
        if (argument->kind == SYNTAX_KEYWORD && code == OP_IF)
            return refuse(frame, JIT_ERR_ARGUMENT, argument->at, "%s takes no %s", call->text, argument->text);
        if (argument->kind == SYNTAX_KEYWORD) {
            read_keyword(frame, code, argument, &control);
            continue;
        }
        Item item = lower_expression(frame, argument);
        append_tensors(frame, &item, &inputs);
    }
    if (!inputs.count) return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s needs operands", call->text);
    ValueList arguments = {inputs.items + (code == OP_IF), inputs.count - (code == OP_IF), 0};
    for (int i = 0; i < bodies && !has_failed(frame); i++) {
        if (functions[i]->parameters.count != arguments.count)
            return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes %d inputs, not %d", functions[i]->name,
                          functions[i]->parameters.count, arguments.count);
        control.bodies[i] = body_of(frame, call, functions[i], &arguments);
    }
    begin_operator(frame, call, ops[code].name);
    return results_of(frame, graph_add_control(frame->graph, code, control, inputs.items, inputs.count), call->at);
}

// ---- Entry points.

static TextLowering begin_lowering(Arena *arena, const SourceFile *module) {
    Arena *scratch = arena_create(arena);
    return (TextLowering){scratch, module, .bodies = NEW(scratch, const Graph *, module->functions.count)};
}

jit_status lower_function(Arena *arena, const SourceFile *module, const Function *function, const Type *types,
                          const Registry *registry, Graph **graph, jit_error *error) {
    TextLowering lowering = begin_lowering(arena, module);
    *graph = make_graph(&lowering, arena, function, types, registry);
    EACH (path, lowering.files) PUSH(arena, &(*graph)->weight_files, *path);
    arena_release(lowering.scratch);
    return graph_status(*graph, error);
}

jit_status inline_function(Graph *graph, const SourceFile *module, const Function *function, Value *const *arguments,
                           ValueList *results) {
    const Origin *outer = graph->origin;
    TextLowering lowering = begin_lowering(graph->arena, module);
    Frame frame = enter(&lowering, graph, function);
    EACH (parameter, function->parameters)
        bind_parameter(&frame, parameter, value_item(ITEM_TENSOR, *arguments++, parameter->at));
    Item result = run_body(&frame);
    append_tensors(&frame, &result, results);
    arena_release(lowering.scratch);
    graph->origin = outer;
    return graph->error.status;
}

jit_status parse_jit_in(Arena *arena, const char *name, const char *folder, const char *text, size_t size,
                        const Registry *registry, Graph **graph, jit_error *error) {
    Arena *syntax = arena_create(arena);
    SourceFile *module;
    TRY(parse_module(syntax, name, text, size, &module, error));
    module->folder = folder;
    const Function *last = module->functions.items[module->functions.count - 1];
    TRY(lower_function(arena, module, last, NULL, registry, graph, error));
    arena_release(syntax);
    return JIT_OK;
}

jit_status load_jit(Arena *arena, const char *path, const Registry *registry, Graph **graph, jit_error *error) {
    Arena *scratch = arena_create(arena);
    Blob *file;
    TRY(blob_read(scratch, path, MAX_TEXT_SIZE, &file, error));
    TRY(parse_jit_in(arena, path, path_folder(scratch, path), file->data, file->size, registry, graph, error));
    arena_release(scratch);
    return JIT_OK;
}
