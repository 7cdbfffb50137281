// Prints a graph as .jit text: a function for each executor's body, then the graph's own, with one operator a line.
// Symbolic dims are printed as the sizes of the request, so that the text opens, with their expressions in comments.
#include "lib/base/file.h"
#include "lib/formats/jit.h"
#include "lib/formats/jit/spelling.h"
#include "lib/formats/npy.h"
#include "lib/graph/control.h"

#include <inttypes.h>

enum { MOST_INLINE_ELEMENTS = 4096, MOST_INLINE_ELEMENTS_IN_A_FILE = 64 };

typedef struct {
    Arena *arena;
    Text *out;
    const char *path; // of the dump, if large constants go beside it
    LIST(const Tensor *) stored;
    Map function_of;    // from a graph's address to its identifier
    Map function_names; // see `claim`
} Printer;

// The function being printed.
typedef struct {
    Printer *printer;
    Arena *arena;
    const Graph *graph;
    Text text, originals;
    Map taken;
    const char **name_of; // by value id
    Map dim_name_of;
    int temporaries;
} Listing;

// Takes the identifier, or the first free one of wanted_1, wanted_2, ... `taken` maps each to the suffix tried last.
static const char *claim(Arena *arena, Map *taken, const char *wanted) {
    int *suffix = map_get(taken, wanted, strlen(wanted));
    const char *name = wanted;
    while (map_get(taken, name, strlen(name))) name = arena_printf(arena, "%s_%d", wanted, ++*suffix);
    *map_slot(arena, taken, name, strlen(name)) = NEW(arena, int, 1);
    return name;
}

static const char *identifier_for(Listing *l, const char *original) {
    const char *identifier = claim(l->arena, &l->taken, spell_identifier(l->arena, original));
    if (strcmp(identifier, original) != 0) {
        text_printf(&l->originals, "    %s=", identifier);
        spell_string(&l->originals, original);
        text_put(&l->originals, ",\n");
    }
    return identifier;
}

// The user's names come first, so that temporaries never push them aside.
static void name_values(Listing *l) {
    l->name_of = NEW(l->arena, const char *, l->graph->value_ids);
    EACH_NODE (node, l->graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i].name) l->name_of[node->outputs[i].id] = identifier_for(l, node->outputs[i].name);
}

static const char *name_of(Listing *l, const Value *value) {
    const char **name = &l->name_of[value->id];
    if (!*name) *name = claim(l->arena, &l->taken, arena_printf(l->arena, "t%d", l->temporaries++));
    return *name;
}

static const char *dim_text(Listing *l, int64_t dim) {
    if (dim >= 0) return arena_printf(l->arena, "%" PRId64, dim);
    if (dim == JIT_DYNAMIC) return "None";
    void **name = map_slot(l->arena, &l->dim_name_of, &dim, sizeof dim);
    if (!*name) *name = (void *)identifier_for(l, graph_dim_name(l->graph, dim));
    return *name;
}

static void print_type(Listing *l, const Type *type) {
    text_printf(&l->text, "%s[%s", dtype_name(type->dtype), type->rank < 0 ? "..." : type->rank ? "" : "()");
    for (int axis = 0; axis < type->rank; axis++)
        text_printf(&l->text, "%s%s", axis ? ", " : "", dim_text(l, type->dim[axis].hint));
    text_put(&l->text, "]");
}

static const char *stored_path(const Printer *printer, int index) {
    return arena_printf(printer->arena, "%s.%d.npy", printer->path, index);
}

static void print_constant(Listing *l, const Tensor *tensor) {
    Printer *printer = l->printer;
    Text *text = &l->text;
    bool is_large =
        type_elements(&tensor->type) > (printer->path ? MOST_INLINE_ELEMENTS_IN_A_FILE : MOST_INLINE_ELEMENTS);
    if (!is_large && has_literal_form(tensor)) {
        text_printf(text, "%s(", dtype_name(tensor->type.dtype));
        spell_literal(text, tensor);
    } else if (!is_large) {
        text_printf(text, "frombytes(%s, \"", show(&tensor->type).text);
        for (int64_t i = 0; i < type_bytes(&tensor->type); i++) text_printf(text, "%02x", ((uint8_t *)tensor->data)[i]);
        text_put(text, "\"");
    } else if (printer->path) {
        text_printf(text, "load(%s, ", show(&tensor->type).text);
        spell_string(text, path_base_name(stored_path(printer, printer->stored.count)));
        PUSH(printer->arena, &printer->stored, tensor);
    } else {
        text_printf(text, "elided(%s", show(&tensor->type).text);
    }
    text_put(text, ")");
}

static bool is_lone_number(const Value *value) {
    const Tensor *constant = value_constant(value);
    return constant && constant->type.rank == 0 && !value->name && has_one_use(value) && has_literal_form(constant);
}

// Whether the constant can be a bare literal where it is used, because another operand gives it its dtype.
static bool is_inlined(const Value *value) {
    if (!is_lone_number(value)) return false;
    const Node *user = value->uses->user;
    if (user->op->fuses_as != ELEMENTWISE || node_is(user, OP_USER)) return false;
    for (int i = node_is(user, OP_WHERE); i < user->operand_count; i++)
        if (!is_lone_number(node_input(user, i))) return true;
    return false;
}

static const char *function_of(const Printer *printer, const Graph *graph) {
    return map_get(&printer->function_of, (const void *)&graph, sizeof(const Graph *));
}

static void print_call(Listing *l, const Node *node) {
    Text *text = &l->text;
    bool takes_list = node->op->fuses_as == JOIN;
    text_printf(text, "%s(%s", node_is(node, OP_IF) ? IF_IN_TEXT : node->op->name, takes_list ? "[" : "");
    const char *comma = "";
    for (int i = 0; i < body_count(node); i++, comma = ", ")
        text_printf(text, "%s%s", comma, function_of(l->printer, body_at(node, i)));
    for (int i = 0; i < node->operand_count; i++, comma = ", ") {
        const Value *operand = node_input(node, i);
        text_put(text, comma);
        if (is_inlined(operand))
            spell_literal(text, value_constant(operand));
        else
            text_put(text, name_of(l, operand));
    }
    if (takes_list) text_put(text, "]");
    if (node_is(node, OP_LOOP) && node->control->stacked) text_printf(text, ", stacked=%d", node->control->stacked);
    if (node_is(node, OP_GRADIENT)) text_printf(text, ", variables=%d", node->control->variables);
    if (node_is(node, OP_LOOP) && node->control->conditional) text_put(text, ", conditional=True");
    for (int i = 0; i < node->op->attr_count; i++) {
        const Attr *attr = &node->attrs[i];
        if (is_default_attr(node, i)) continue;
        text_printf(text, "%s%s=", comma, attr->name);
        comma = ", ";
        if (attr->kind == ATTR_LATE)
            text_put(text, name_of(l, node_input(node, (int)attr->i)));
        else if (attr->kind == ATTR_DIMS && node->op->attrs[i].kind != ATTR_INTS)
            text_printf(text, "%" PRId64, attr->dims->hint);
        else
            spell_attr(text, attr);
    }
    text_put(text, ")");
}

// Adds "label[S + 1, 64]" to the comment that ends a line, if any of the dims is symbolic.
static void comment_on_dims(Text *comment, const char *label, const Dim *dims, int count) {
    bool is_symbolic = false;
    for (int i = 0; i < count; i++) is_symbolic |= dim_prints_symbols(dims[i]);
    if (!is_symbolic) return;
    text_printf(comment, "%s%s[", comment->size ? ", " : "  # ", label);
    for (int i = 0; i < count; i++) {
        if (i) text_put(comment, ", ");
        dim_print(comment, dims[i]);
    }
    text_put(comment, "]");
}

static void comment_on_value(Listing *l, Text *comment, const Value *value) {
    if (l->graph->symbols) comment_on_dims(comment, name_of(l, value), value->type.dim, value->type.rank);
}

static void end_statement(Listing *l, const Node *node) {
    Text comment = {.arena = l->arena};
    for (int i = 0; i < node->output_count; i++) comment_on_value(l, &comment, &node->outputs[i]);
    for (const Attr *attr = node->attrs; attr && attr < node->attrs + node->op->attr_count; attr++)
        if (attr->kind == ATTR_DIMS && strcmp(attr->name, "shape") != 0)
            comment_on_dims(&comment, arena_printf(l->arena, "%s=", attr->name), attr->dims, attr->count);
    text_printf(&l->text, "%s\n", comment.size ? comment.data : "");
}

static void print_statement(Listing *l, const Node *node) {
    text_put(&l->text, node->output_count ? "    " : "    ()");
    for (int i = 0; i < node->output_count; i++)
        text_printf(&l->text, "%s%s", i ? ", " : "", name_of(l, &node->outputs[i]));
    text_put(&l->text, " = ");
    if (node_holds_elements(node))
        print_constant(l, node->constant);
    else
        print_call(l, node);
    end_statement(l, node);
}

static void print_definition(Listing *l, const char *name) {
    const Graph *graph = l->graph;
    Text comment = {.arena = l->arena};
    text_printf(&l->text, "def %s(", name);
    for (int i = 0; i < graph->parameters.count; i++) {
        const Value *parameter = graph->parameters.items[i]->outputs;
        text_printf(&l->text, "%s%s: ", i ? ", " : "", name_of(l, parameter));
        print_type(l, &parameter->type);
        comment_on_value(l, &comment, parameter);
    }
    text_printf(&l->text, "):%s\n", comment.size ? comment.data : "");
    EACH_NODE (node, graph)
        if (!node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT) &&
            !(node_is(node, OP_CONSTANT) && is_inlined(node->outputs)))
            print_statement(l, node);
    text_put(&l->text, graph->results.count ? "    return " : "    return ()");
    for (int i = 0; i < graph->results.count; i++)
        text_printf(&l->text, "%s%s", i ? ", " : "", name_of(l, node_input(graph->results.items[i], 0)));
    text_put(&l->text, "\n");
}

// Needed only where an output is not called after the value that it returns.
static void print_labels(Listing *l) {
    Text labels = {.arena = l->arena};
    bool is_needed = false;
    EACH (result, l->graph->results) {
        const Value *value = node_input(*result, 0);
        const char *implied = value->name ? value->name : name_of(l, value);
        const char *label = (*result)->label ? (*result)->label : implied;
        is_needed |= strcmp(label, implied) != 0;
        if (labels.size) text_put(&labels, ", ");
        spell_string(&labels, label);
    }
    if (is_needed) text_printf(l->printer->out, "@outputs(%s)\n", labels.data);
}

static void print_function(Printer *printer, const Graph *graph, bool is_body) {
    EACH_NODE (node, graph)
        for (int i = 0; i < body_count(node); i++)
            if (!function_of(printer, body_at(node, i))) print_function(printer, body_at(node, i), true);
    const char *name = spell_identifier(printer->arena, graph->name ? graph->name : "graph");
    if (op_named(graph->registry, name) ? is_body : bodies_taken_by(name) > 0)
        name = arena_printf(printer->arena, "%s_", name);
    name = claim(printer->arena, &printer->function_names, name);
    *map_slot(printer->arena, &printer->function_of, (const void *)&graph, sizeof(const Graph *)) = (void *)name;

    Arena *arena = arena_create(printer->arena);
    Listing l = {printer, arena, graph, .text.arena = arena, .originals.arena = arena};
    if (!is_body && graph->name && strcmp(name, graph->name) != 0) {
        text_put(&l.originals, "    ");
        spell_string(&l.originals, graph->name);
        text_put(&l.originals, ",\n");
    }
    name_values(&l);
    print_definition(&l, name);
    if (l.originals.size) text_printf(printer->out, "@names(\n%s)\n", l.originals.data);
    if (!is_body) print_labels(&l);
    text_put(printer->out, l.text.data);
    if (is_body) text_put(printer->out, "\n\n");
    arena_release(arena);
}

void print_jit(Text *text, const Graph *graph) {
    Printer printer = {.arena = arena_create(text->arena), .out = text};
    if (graph->symbols) symbols_print(text, graph->symbols);
    print_function(&printer, graph, false);
    arena_release(printer.arena);
}

// Text refers to a user's op by its name alone.
static jit_status require_named_ops(const Graph *graph, jit_error *error) {
    EACH_NODE (node, graph) {
        for (int i = 0; i < body_count(node); i++) TRY(require_named_ops(body_at(node, i), error));
        if (node_is(node, OP_HOST) && op_named(graph->registry, node->op->name) != node->op)
            return fail_at_origin(error, node->origin, JIT_ERR_UNSUPPORTED,
                                  "text cannot hold this op; add it to the engine, and apply it by its name");
    }
    return JIT_OK;
}

// The text comes last, so it never refers to a file that is missing.
jit_status print_jit_files(Arena *arena, const char *path, const Graph *graph, FilesToWrite *files, jit_error *error) {
    TRY(require_named_ops(graph, error));
    Text text = {.arena = arena};
    Printer printer = {.arena = arena, .out = &text, .path = path};
    print_function(&printer, graph, false);
    if (text.size > MAX_TEXT_SIZE)
        return fail(error, JIT_ERR_LIMIT, "%s: the text would be past the limit of %d MiB", path, MAX_TEXT_SIZE >> 20);
    if (printer.stored.count && is_stream(path))
        return fail(error, JIT_ERR_IO, "%s: not a regular file, so the large constants cannot go beside it", path);
    *files = (FilesToWrite){0};
    for (int i = 0; i < printer.stored.count; i++)
        PUSH(arena, files, npy_file(arena, stored_path(&printer, i), printer.stored.items[i]));
    PUSH(arena, files, (FileToWrite){path, COPY(arena, Bytes, (&(Bytes){text.data, text.size}), 1), 1});
    return JIT_OK;
}
