// Writes a saved program. Each `put_` function has its mirror in reader.c.
#include "lib/base/arithmetic.h"
#include "lib/formats/saved.h"
#include "lib/formats/saved/layout.h"
#include "lib/graph/control.h"

typedef struct {
    Arena *arena;
    const Registry *registry;
    Text description;
    LIST(const Graph *) graphs; // a body comes before its owner
    LIST(Bytes) blocks;
    Map graph_numbers, origin_numbers, block_numbers;
} SavedWriter;

// Numbers things in the order in which they first come.
static int64_t number_of(SavedWriter *w, Map *numbers, const void *key, size_t size) {
    int64_t next = (int64_t)numbers->count;
    void **slot = map_slot(w->arena, numbers, key, size);
    if (!*slot) *slot = COPY(w->arena, int64_t, &next, 1);
    return *(int64_t *)*slot;
}

static void put_number(SavedWriter *w, int64_t number) { text_append(&w->description, &number, sizeof number); }

static void put_bytes(SavedWriter *w, const void *data, size_t size) {
    put_number(w, (int64_t)size);
    if (size) text_append(&w->description, data, size);
}

static void put_string(SavedWriter *w, const char *string) {
    if (string)
        put_bytes(w, string, strlen(string));
    else
        put_number(w, NO_STRING);
}

// A body may be declared with named dims of the graph around it. They do not bind there, so they are left unknown.
static void put_type(SavedWriter *w, const Graph *graph, const Type *type) {
    put_string(w, dtype_name(type->dtype));
    put_number(w, type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t dim = size_at(type, axis);
        put_number(w, dim < JIT_DYNAMIC - graph->dim_names.count ? JIT_DYNAMIC : dim);
    }
}

static void put_origin(SavedWriter *w, const Origin *origin) {
    int64_t known = (int64_t)w->origin_numbers.count;
    int64_t number = number_of(w, &w->origin_numbers, (const void *)&origin, sizeof(const Origin *));
    put_number(w, number);
    if (number < known) return;
    put_string(w, origin->op);
    put_string(w, origin->name);
    put_string(w, origin->place);
}

static void put_tensor(SavedWriter *w, const Graph *graph, const Tensor *tensor) {
    Bytes elements = {tensor->data, (size_t)type_bytes(&tensor->type)};
    int64_t block = number_of(w, &w->block_numbers, &elements, sizeof elements);
    if (block == w->blocks.count) PUSH(w->arena, &w->blocks, elements);
    put_type(w, graph, &tensor->type);
    put_number(w, block);
}

static void put_attr(SavedWriter *w, const Attr *attr) {
    put_string(w, attr->name);
    put_string(w, attr_kind_names[attr->kind]);
    if (attr->kind == ATTR_INTS || attr->kind == ATTR_FLOATS)
        put_bytes(w, attr->ints, (size_t)attr->count * sizeof(int64_t));
    else if (attr->kind == ATTR_STRING || attr->kind == ATTR_DTYPE)
        put_string(w, attr->kind == ATTR_STRING ? attr->string : dtype_name((jit_dtype)attr->i));
    else
        put_number(w, attr->i);
}

// Defaults are written too, so that a later release may change them.
static void put_attrs(SavedWriter *w, const Node *node, const int64_t *value_numbers) {
    LIST(Attr) attrs = {0};
    for (int i = 0; i < node->op->attr_count; i++) {
        Attr attr = ask_for_attr(node, i);
        if (attr.kind == ATTR_LATE) attr.i = value_numbers[node_input(node, (int)attr.i)->id];
        if (attr.kind) PUSH(w->arena, &attrs, attr);
    }
    if (node_is(node, OP_LOOP)) {
        PUSH(w->arena, &attrs, INT_ATTR("stacked", node->control->stacked));
        PUSH(w->arena, &attrs, BOOL_ATTR("conditional", node->control->conditional));
    }
    if (node_is(node, OP_GRADIENT)) PUSH(w->arena, &attrs, INT_ATTR("variables", node->control->variables));
    put_number(w, attrs.count);
    EACH (attr, attrs) put_attr(w, attr);
}

static void put_node(SavedWriter *w, const Node *node, const int64_t *value_numbers) {
    bool is_ours = node->op == &ops[node->op->code];
    put_string(w, is_ours ? node->op->name : arena_printf(w->arena, USER_OP_PREFIX "%s", node->op->name));
    put_origin(w, node->origin);
    if (node_is(node, OP_CONSTANT)) {
        put_tensor(w, node->graph, node->constant);
    } else {
        put_number(w, node->operand_count);
        for (int i = 0; i < node->operand_count; i++) put_number(w, value_numbers[node_input(node, i)->id]);
        put_attrs(w, node, value_numbers);
        put_number(w, body_count(node));
        for (int i = 0; i < body_count(node); i++) {
            const Graph *body = body_at(node, i);
            put_number(w, number_of(w, &w->graph_numbers, (const void *)&body, sizeof(const Graph *)));
        }
    }
    put_number(w, node->output_count);
    for (int i = 0; i < node->output_count; i++) put_string(w, node->outputs[i].name);
}

static bool is_port(const Node *node) { return node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT); }

static void put_graph(SavedWriter *w, const Graph *graph) {
    int64_t *value_numbers = NEW(w->arena, int64_t, graph->value_ids), values = 0, nodes = 0;
    put_string(w, graph->name);
    put_number(w, graph->dim_names_are_labels);
    put_number(w, graph->dim_names.count);
    EACH (name, graph->dim_names) put_string(w, *name);
    put_number(w, graph->parameters.count);
    EACH (parameter, graph->parameters) {
        const Value *value = (*parameter)->outputs;
        put_string(w, value->name);
        put_type(w, graph, &value->type);
        value_numbers[value->id] = values++;
    }
    EACH_NODE (node, graph) nodes += !is_port(node);
    put_number(w, nodes);
    EACH_NODE (node, graph) {
        if (is_port(node)) continue;
        put_node(w, node, value_numbers);
        for (int i = 0; i < node->output_count; i++) value_numbers[node->outputs[i].id] = values++;
    }
    put_number(w, graph->results.count);
    EACH (result, graph->results) {
        put_string(w, (*result)->label);
        put_number(w, value_numbers[node_input(*result, 0)->id]);
    }
}

static bool can_be_found_again(const SavedWriter *w, const Node *node) {
    return is_port(node) || node_is(node, OP_CONSTANT) || body_count(node) ||
           op_named(w->registry, node->op->name) == node->op;
}

// It recurses only as deep as bodies nest, which is limited.
static jit_status list_graphs(SavedWriter *w, const Graph *graph, jit_error *error) {
    if (map_get(&w->graph_numbers, (const void *)&graph, sizeof(const Graph *))) return JIT_OK;
    EACH_NODE (node, graph) {
        if (!can_be_found_again(w, node))
            return fail_at_origin(error, node->origin, JIT_ERR_UNSUPPORTED,
                                  "it cannot be saved, since no op has its name; add it to the engine, and apply it by "
                                  "that name");
        for (int i = 0; i < body_count(node); i++) TRY(list_graphs(w, body_at(node, i), error));
    }
    number_of(w, &w->graph_numbers, (const void *)&graph, sizeof(const Graph *));
    PUSH(w->arena, &w->graphs, graph);
    return JIT_OK;
}

static void put_settings(SavedWriter *w, Settings settings) {
    put_number(w, settings.count);
    EACH (setting, settings) {
        put_string(w, setting->name);
        put_string(w, setting->value);
    }
}

static void put_code(SavedWriter *w, const SavedProgram *program) {
    put_string(w, program->target);
    for (int level = 0; level < COUNT_OF(program->cache_bytes); level++) put_number(w, program->cache_bytes[level]);
    put_number(w, program->kernels.count);
    EACH (kernel, program->kernels) {
        put_number(w, (int64_t)kernel->key.low);
        put_number(w, (int64_t)kernel->key.high);
        put_string(w, kernel->symbol);
        put_bytes(w, kernel->object.data, kernel->object.size);
    }
}

static void put_program(SavedWriter *w, const SavedProgram *program) {
    put_string(w, program->release);
    put_number(w, w->graphs.count);
    EACH (graph, w->graphs) put_graph(w, *graph);
    Settings settings = {0};
    EACH (option, program->options) PUSH(w->arena, &settings, *option);
    EACH (entry, program->graph->metadata)
        PUSH(w->arena, &settings, (Setting){arena_printf(w->arena, METADATA_PREFIX "%s", entry->name), entry->value});
    put_settings(w, settings);
    put_settings(w, program->needs);
    put_string(w, program->build);
    put_code(w, program);
}

jit_status saved_write(Arena *scratch, const char *path, const SavedProgram *program, jit_error *error) {
    static const char zeros[BLOCK_ALIGNMENT];
    SavedWriter w = {scratch, program->graph->registry, .description = {.arena = scratch}};
    TRY(list_graphs(&w, program->graph, error));
    put_program(&w, program);

    SavedHeader header = {.version = SAVED_VERSION, .block_count = (uint64_t)w.blocks.count, w.description.size};
    memcpy(header.magic, SAVED_MAGIC, sizeof header.magic);
    Text front = {.arena = scratch};
    text_append(&front, &header, sizeof header);
    EACH (block, w.blocks)
        text_append(&front, &(SavedBlock){block->size, digest_of(block->data, block->size)}, sizeof(SavedBlock));
    text_append(&front, w.description.data, w.description.size);

    LIST(Bytes) parts = {0};
    PUSH(scratch, &parts, (Bytes){front.data, front.size});
    header.file_size = front.size;
    EACH (block, w.blocks) {
        size_t padding = -header.file_size % BLOCK_ALIGNMENT;
        PUSH(scratch, &parts, (Bytes){zeros, padding});
        PUSH(scratch, &parts, *block);
        header.file_size += padding + block->size;
    }
    SavedHeader *written = memcpy(front.data, &header, sizeof header);
    written->checksum = digest_of(front.data + CHECKED_FROM, front.size - CHECKED_FROM);
    return file_write(scratch, path, parts.items, parts.count, error);
}
