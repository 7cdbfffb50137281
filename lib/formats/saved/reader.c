// Reads a saved program. The checksums catch damage, but the description is checked all the same, and its graph is
// built through the same functions as any other. So any bytes give a sound graph or an error.
//
// The reader keeps its first error, as a graph does. After it, numbers read as 0 and strings as empty.
#include "lib/base/arithmetic.h"
#include "lib/formats/jit/syntax.h"
#include "lib/formats/saved.h"
#include "lib/formats/saved/layout.h"
#include "lib/graph/control.h"
#include "lib/graph/registry.h"
#include "lib/graph/spec.h"

#include <inttypes.h>

typedef struct {
    const Graph *graph;
    int nesting;       // of executors
    int64_t operators; // with those of its bodies
} ReadGraph;

typedef struct {
    Arena *arena;
    Blob *file;
    const Registry *registry;
    const char *at, *end;
    const char *release;
    CheckedBlocks blocks;
    LIST(ReadGraph) graphs;
    LIST(const Origin *) origins;
    jit_error error;
} SavedReader;

bool is_saved(const char *name, Bytes contents) {
    return path_has_suffix(name, SAVED_SUFFIX) ||
           (contents.size >= strlen(SAVED_MAGIC) && !memcmp(contents.data, SAVED_MAGIC, strlen(SAVED_MAGIC)));
}

bool is_saved_file(Arena *scratch, const char *path) {
    return is_saved(path, file_head(scratch, path, strlen(SAVED_MAGIC)));
}

// ---- The container

static jit_status damaged(jit_error *error, const char *cause) {
    return fail(error, JIT_ERR_FORMAT, "the file is damaged: %s", cause);
}

static jit_status read_header(const Blob *file, SavedHeader *header, jit_error *error) {
    if (memcmp(file->data, SAVED_MAGIC, (size_t)min64((int64_t)file->size, sizeof header->magic)) != 0)
        return fail(error, JIT_ERR_FORMAT, "not a saved program; `jitfuse compile` makes one from a model");
    if (file->size < sizeof *header)
        return fail(error, JIT_ERR_FORMAT, "the file is truncated: it has only %zu bytes", file->size);
    memcpy(header, file->data, sizeof *header);
    if (header->version > SAVED_VERSION)
        return fail(error, JIT_ERR_UNSUPPORTED,
                    "the file is of format version %" PRIu64 ", and this jitfuse reads up to %d; use a newer one",
                    header->version, SAVED_VERSION);
    if (!header->version) return damaged(error, "its format version is 0");
    if (header->file_size == file->size) return JIT_OK;
    return fail(error, JIT_ERR_FORMAT, "the file is %s: it has %zu bytes, but its header says %" PRIu64,
                file->size < header->file_size ? "truncated" : "damaged", file->size, header->file_size);
}

// The blocks follow the description.
static jit_status check_blocks(SavedReader *r, const SavedBlock *table, uint64_t count, jit_error *error) {
    const char *start = r->file->data;
    size_t offset = (size_t)(r->end - start);
    for (const SavedBlock *block = table; block < table + count; block++) {
        for (; offset % BLOCK_ALIGNMENT; offset++)
            if (offset == r->file->size || start[offset]) return damaged(error, "its padding is not zero");
        if (block->size > r->file->size - offset) return damaged(error, "a constant lies past its end");
        if (!digests_equal(digest_of(start + offset, block->size), block->checksum))
            return damaged(error, "the checksum of a constant does not match");
        PUSH(r->arena, &r->blocks, (CheckedBlock){{start + offset, block->size}, block->checksum});
        blob_evict(r->file, start + offset, block->size);
        offset += block->size;
    }
    return offset == r->file->size ? JIT_OK : damaged(error, "bytes follow its last constant");
}

static jit_status open_container(SavedReader *r, jit_error *error) {
    SavedHeader header = {0};
    TRY(read_header(r->file, &header, error));
    const char *start = r->file->data;
    size_t room = r->file->size - sizeof header;
    if (header.block_count > room / sizeof(SavedBlock) ||
        header.description_size > room - header.block_count * sizeof(SavedBlock))
        return damaged(error, "its description lies past its end");
    const SavedBlock *table = (const SavedBlock *)(start + sizeof header);
    r->at = (const char *)(table + header.block_count);
    r->end = r->at + header.description_size;
    if (!digests_equal(digest_of(start + CHECKED_FROM, (size_t)(r->end - start) - CHECKED_FROM), header.checksum))
        return damaged(error, "its checksum does not match");
    return check_blocks(r, table, header.block_count, error);
}

// ---- Numbers and strings

static bool expect(SavedReader *r, bool holds, const char *cause) {
    if (!holds && !r->error.status) damaged(&r->error, cause);
    return !r->error.status;
}

static int64_t take_number(SavedReader *r) {
    int64_t number = 0;
    if (!expect(r, r->end - r->at >= (ptrdiff_t)sizeof number, "its description ends early")) return 0;
    memcpy(&number, r->at, sizeof number);
    r->at += sizeof number;
    return number;
}

// Returns -1 after an error.
static int take_index(SavedReader *r, int count) {
    int64_t index = take_number(r);
    return expect(r, index >= 0 && index < count, "an index is out of range") ? (int)index : -1;
}

// Of items that follow, each of which takes a number at least.
static int take_count(SavedReader *r) {
    int64_t count = take_number(r), most = min64((r->end - r->at) / (ptrdiff_t)sizeof count, INT32_MAX / 2);
    return expect(r, count >= 0 && count <= most, "a list is longer than the file") ? (int)count : 0;
}

static Bytes take_run(SavedReader *r, int64_t size) {
    if (!expect(r, size >= 0 && size <= r->end - r->at, "a string is longer than the file")) return (Bytes){"", 0};
    r->at += size;
    return (Bytes){r->at - size, (size_t)size};
}

static const char *take_optional_string(SavedReader *r) {
    int64_t size = take_number(r);
    if (size == NO_STRING) return NULL;
    Bytes bytes = take_run(r, size);
    return arena_string(r->arena, bytes.data, bytes.size);
}

static const char *take_string(SavedReader *r) {
    const char *string = take_optional_string(r);
    expect(r, string != NULL, "a name is missing");
    return string ? string : "";
}

// The checksums have matched, so a name that we do not know most likely comes from a later release.
static void refuse_name(SavedReader *r, const char *what, const char *name) {
    if (!r->error.status)
        fail(&r->error, JIT_ERR_UNSUPPORTED, "the %s '%.100s' is unknown here; jitfuse %.30s saved the file", what,
             name, r->release);
}

static jit_dtype take_dtype(SavedReader *r) {
    const char *name = take_string(r);
    if (!dtype_named(name)) refuse_name(r, "dtype", name);
    return dtype_named(name);
}

// ---- Graphs

static Type take_type(SavedReader *r, int64_t lowest_dim) {
    Type type = {0};
    jit_dtype dtype = take_dtype(r);
    int64_t rank = take_number(r), shape[JIT_MAX_RANK];
    if (!expect(r, rank >= JIT_DYNAMIC && rank <= JIT_MAX_RANK, "a rank is out of range")) return type;
    for (int axis = 0; axis < rank; axis++) shape[axis] = take_number(r);
    expect(r, make_type(dtype, (int32_t)rank, shape, lowest_dim, &type, NULL) == JIT_OK, "a shape is out of range");
    return type;
}

static Value *take_value(SavedReader *r, const ValueList *values) {
    int index = take_index(r, values->count);
    return index < 0 ? NULL : values->items[index];
}

static const Origin *take_origin(SavedReader *r) {
    int index = take_index(r, r->origins.count + 1);
    if (index == r->origins.count) {
        Origin *origin = NEW(r->arena, Origin, 1);
        origin->op = take_string(r);
        origin->name = take_optional_string(r);
        origin->place = take_optional_string(r);
        PUSH(r->arena, &r->origins, origin);
    }
    return index < 0 ? NULL : r->origins.items[index];
}

static Node *take_constant(SavedReader *r, Graph *graph) {
    Type type = take_type(r, 0);
    int index = take_index(r, r->blocks.count);
    if (index < 0) return NULL;
    Bytes block = r->blocks.items[index].bytes;
    if (!expect(r, type_bytes(&type) == (int64_t)block.size, "a constant does not fill its block")) return NULL;
    Value *value = graph_constant(graph, &(Tensor){type, (void *)block.data, r->file});
    return value ? value->producer : NULL;
}

static AttrKind take_attr_kind(SavedReader *r) {
    const char *name = take_string(r);
    for (int kind = 0; kind < COUNT_OF(attr_kind_names); kind++)
        if (attr_kind_names[kind] && !strcmp(name, attr_kind_names[kind])) return (AttrKind)kind;
    refuse_name(r, "kind of attribute", name);
    return ATTR_ABSENT;
}

static Attr take_attr(SavedReader *r, const ValueList *values) {
    Attr attr = {.name = take_string(r)};
    switch (attr.kind = take_attr_kind(r)) {
    case ATTR_INTS:
    case ATTR_FLOATS: {
        Bytes list = take_run(r, take_number(r));
        size_t count = list.size / sizeof(int64_t);
        if (expect(r, list.size % sizeof(int64_t) == 0 && count <= INT32_MAX, "a list has a wrong size"))
            attr.count = (int)count;
        attr.ints = COPY(r->arena, int64_t, list.data, attr.count);
        break;
    }
    case ATTR_STRING: attr.string = take_string(r); break;
    case ATTR_DTYPE: attr.i = take_dtype(r); break;
    case ATTR_LATE: attr.tensor = take_value(r, values); break;
    case ATTR_BOOL: attr.i = take_number(r) != 0; break;
    default: attr.i = take_number(r);
    }
    return attr;
}

typedef LIST(Attr) AttrList;

static Node *add_owner(SavedReader *r, Graph *graph, OpCode code, Control control, ValueList operands, AttrList attrs) {
    EACH (attr, attrs) {
        if (code == OP_LOOP && attr->kind == ATTR_INT && !strcmp(attr->name, "stacked"))
            control.stacked = (int)clamp64(attr->i, -1, MAX_OPERATORS);
        else if (code == OP_LOOP && attr->kind == ATTR_BOOL && !strcmp(attr->name, "conditional"))
            control.conditional = attr->i;
        else if (code == OP_GRADIENT && attr->kind == ATTR_INT && !strcmp(attr->name, "variables"))
            control.variables = (int)clamp64(attr->i, 0, MAX_OPERATORS);
        else
            refuse_name(r, "attribute", attr->name);
    }
    if (!expect(r, control.bodies[0] && !control.bodies[1] == (code != OP_IF), "an operator has the wrong bodies"))
        return NULL;
    return code == OP_EXECUTOR ? graph_add_executor(graph, control.bodies[0], operands.items, operands.count)
                               : graph_add_control(graph, code, control, operands.items, operands.count);
}

// The ops that own bodies are not in the public table. Returns OP_COUNT for any other name.
static OpCode owner_named(const char *name) {
    static const OpCode owners[] = {OP_EXECUTOR, OP_IF, OP_LOOP, OP_GRADIENT};
    for (int i = 0; i < COUNT_OF(owners); i++)
        if (!strcmp(name, ops[owners[i]].name)) return owners[i];
    return OP_COUNT;
}

// Bodies are shared, so a small file could describe a graph that is too large or too deep to work on.
static const Graph *take_body(SavedReader *r, OpCode owner, ReadGraph *whole) {
    int index = take_index(r, r->graphs.count);
    if (index < 0) return NULL;
    const ReadGraph *body = &r->graphs.items[index];
    whole->nesting = (int)max64(whole->nesting, body->nesting + (owner == OP_EXECUTOR));
    whole->operators += body->operators;
    expect(r, whole->nesting <= MAX_EXECUTOR_NESTING && whole->operators <= MAX_OPERATORS, "its bodies are too large");
    return body->graph;
}

static const Op *find_op(SavedReader *r, const char *name) {
    size_t prefix = strlen(USER_OP_PREFIX);
    bool is_users = !strncmp(name, USER_OP_PREFIX, prefix);
    const Op *op = is_users ? registry_find(r->registry, name + prefix) : op_named(NULL, name);
    if (!op && !is_users) refuse_name(r, "op", name);
    if (!op && !r->error.status)
        fail(&r->error, JIT_ERR_ARGUMENT, "the program was saved with the op '%.100s'; add that to the engine first",
             name + prefix);
    return op;
}

static Node *take_operator(SavedReader *r, Graph *graph, const char *name, const ValueList *values, ReadGraph *whole) {
    OpCode owner = owner_named(name);
    const Op *op = owner == OP_COUNT ? find_op(r, name) : NULL;
    ValueList operands = {0};
    AttrList attrs = {0};
    Control control = {0};
    for (int left = take_count(r); left; left--) PUSH(r->arena, &operands, take_value(r, values));
    for (int left = take_count(r); left && !r->error.status; left--) PUSH(r->arena, &attrs, take_attr(r, values));
    int bodies = take_index(r, op ? 1 : 1 + COUNT_OF(control.bodies));
    for (int i = 0; i < bodies; i++) control.bodies[i] = take_body(r, owner, whole);
    if (r->error.status) return NULL;
    return op ? graph_add(graph, op, operands.items, operands.count, attrs.items, attrs.count)
              : add_owner(r, graph, owner, control, operands, attrs);
}

static bool is_sound(SavedReader *r, const Graph *graph) { return !r->error.status && !graph_status(graph, &r->error); }

static void take_node(SavedReader *r, Graph *graph, ValueList *values, ReadGraph *whole) {
    const char *name = take_string(r);
    graph->origin = take_origin(r);
    Node *node =
        strcmp(name, ops[OP_CONSTANT].name) ? take_operator(r, graph, name, values, whole) : take_constant(r, graph);
    graph->origin = NULL;
    if (!is_sound(r, graph) || !node) return;
    whole->operators += !node_is(node, OP_CONSTANT);
    expect(r, take_count(r) == node->output_count, "an operator has the wrong number of outputs");
    for (Value *output = node->outputs; output < node->outputs + node->output_count; output++) {
        output->name = take_optional_string(r);
        PUSH(r->arena, values, output);
    }
}

static Graph *take_graph(SavedReader *r) {
    Graph *graph = graph_create(r->arena, take_string(r));
    ReadGraph whole = {.graph = graph};
    ValueList values = {0};
    graph->registry = r->registry;
    graph->dim_names_are_labels = take_number(r);
    for (int i = 0, count = take_count(r); i < count; i++)
        expect(r, graph_named_dim(graph, take_string(r)) == JIT_DYNAMIC - 1 - i, "a dim is named twice");
    for (int left = take_count(r); left && is_sound(r, graph); left--) {
        const char *name = take_optional_string(r);
        Type type = take_type(r, JIT_DYNAMIC - graph->dim_names.count);
        if (!r->error.status) PUSH(r->arena, &values, graph_parameter(graph, name, &type));
    }
    for (int left = take_count(r); left && is_sound(r, graph); left--) take_node(r, graph, &values, &whole);
    for (int left = take_count(r); left && is_sound(r, graph); left--) {
        const char *label = take_optional_string(r);
        graph_result(graph, label, take_value(r, &values));
    }
    if (is_sound(r, graph)) PUSH(r->arena, &r->graphs, whole);
    return graph;
}

// ---- The program

// Only a body may have nameless inputs and outputs. A program calls any of its own by their numbers.
static void name_ports(Graph *graph) {
    for (int i = 0; i < graph->parameters.count; i++) {
        Value *input = graph->parameters.items[i]->outputs;
        if (!input->name) input->name = arena_printf(graph->arena, "%d", i);
    }
    for (int i = 0; i < graph->results.count; i++)
        if (!graph->results.items[i]->label) graph->results.items[i]->label = arena_printf(graph->arena, "%d", i);
}

static Settings take_settings(SavedReader *r) {
    Settings settings = {0};
    for (int left = take_count(r); left; left--) {
        const char *name = take_string(r);
        PUSH(r->arena, &settings, (Setting){name, take_string(r)});
    }
    return settings;
}

static void take_options_and_metadata(SavedReader *r, Settings *options, Settings *metadata) {
    Settings settings = take_settings(r);
    EACH (setting, settings)
        if (!strncmp(setting->name, METADATA_PREFIX, strlen(METADATA_PREFIX)))
            PUSH(r->arena, metadata, (Setting){setting->name + strlen(METADATA_PREFIX), setting->value});
        else
            PUSH(r->arena, options, *setting);
}

static void take_code(SavedReader *r, SavedProgram *program) {
    program->target = take_string(r);
    for (int level = 0; level < COUNT_OF(program->cache_bytes); level++) {
        program->cache_bytes[level] = take_number(r);
        expect(r, program->cache_bytes[level] > 0, "a cache has no size");
    }
    for (int left = take_count(r); left && !r->error.status; left--) {
        SavedKernel kernel;
        kernel.key.low = (uint64_t)take_number(r);
        kernel.key.high = (uint64_t)take_number(r);
        kernel.symbol = take_string(r);
        kernel.object = take_run(r, take_number(r));
        PUSH(r->arena, &program->kernels, kernel);
    }
    expect(r, r->at == r->end, "bytes follow its description");
}

jit_status saved_read(Arena *arena, Blob *file, const Registry *registry, const char *build, SavedProgram *program,
                      Graph **graph, jit_error *error) {
    SavedReader r = {.arena = arena, .file = file, .registry = registry};
    TRY(open_container(&r, error));
    blob_hold(arena, file);
    *program = (SavedProgram){.blocks = r.blocks, .release = r.release = take_string(&r)};
    for (int left = take_count(&r); left && !r.error.status; left--) program->graph = *graph = take_graph(&r);
    if (expect(&r, r.graphs.count, "it has no graph")) name_ports(*graph);
    if (!r.error.status) take_options_and_metadata(&r, &program->options, &(*graph)->metadata);
    program->needs = take_settings(&r);
    program->build = take_string(&r);
    if (!strcmp(program->build, build)) take_code(&r, program);
    return r.error.status ? fail(error, r.error.status, "%s", r.error.message) : JIT_OK;
}
