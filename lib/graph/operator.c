// Adding an operator: its operands are counted, its attributes put in the op's order and form, and its outputs
// inferred.
#include "lib/base/text.h"
#include "lib/graph/node.h"

#include <assert.h>

static const char *const kind_names[] = {
    [ATTR_INT] = "an integer",           [ATTR_BOOL] = "True or False", [ATTR_FLOAT] = "a number",
    [ATTR_INTS] = "a list of integers",  [ATTR_DTYPE] = "a dtype",      [ATTR_STRING] = "a string",
    [ATTR_FLOATS] = "a list of numbers",
};

static jit_status check_operand_count(const Node *node) {
    const Op *op = node->op;
    int given = node->operand_count, most = op->arity + op->optional;
    if (op->arity == VARIADIC) return given ? JIT_OK : fail_at(node, JIT_ERR_ARGUMENT, "needs at least one operand");
    if (given >= op->arity && given <= most) return JIT_OK;
    if (op->optional) return fail_at(node, JIT_ERR_ARGUMENT, "takes %d to %d operands, not %d", op->arity, most, given);
    return fail_at(node, JIT_ERR_ARGUMENT, "takes %d operand%s, not %d", most, most == 1 ? "" : "s", given);
}

static int attr_index(const Op *op, const char *name) {
    for (int i = 0; i < op->attr_count; i++)
        if (!strcmp(op->attrs[i].name, name)) return i;
    return -1;
}

const Attr *node_attr(const Node *node, const char *name) {
    int index = attr_index(node->op, name);
    assert(index >= 0);
    return &node->attrs[index];
}

static jit_status refuse_unknown(const Node *node, const char *name) {
    Text accepted = {.arena = node->graph->arena};
    for (int i = 0; i < node->op->attr_count; i++)
        text_printf(&accepted, "%s%s", i ? ", " : "", node->op->attrs[i].name);
    return fail_at(node, JIT_ERR_ARGUMENT, "unknown attribute '%s'; it takes %s", name,
                   accepted.size ? accepted.data : "none");
}

static bool is_choice(const char *choices, const char *word) {
    for (const char *choice = choices;; choice++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(word) && !strncmp(choice, word, length)) return true;
        choice += length;
        if (!*choice) return false;
    }
}

// Whether a tensor of this type can stand for the attribute, as far as is known.
static bool can_give(const Type *type, AttrKind kind) {
    if (kind == ATTR_INTS) return dtype_in(type->dtype, INTEGERS) && type->rank <= 1;
    if (kind == ATTR_FLOATS) return type->rank <= 1;
    if (!may_be_one_number(type)) return false;
    return kind == ATTR_FLOAT || ((kind == ATTR_INT || kind == ATTR_BOOL) && dtype_in(type->dtype, INTEGERS_AND_BOOLS));
}

static Attr read_tensor(Arena *arena, const Tensor *tensor, AttrKind kind) {
    if (kind == ATTR_FLOAT)
        return FLOAT_ATTR(NULL, scalar_convert(tensor_get(tensor, 0), tensor->type.dtype, JIT_F64).f);
    int count = (int)type_elements(&tensor->type);
    if (kind == ATTR_FLOATS) {
        double *floats = NEW(arena, double, count);
        for (int i = 0; i < count; i++)
            floats[i] = scalar_convert(tensor_get(tensor, i), tensor->type.dtype, JIT_F64).f;
        return FLOATS_ATTR(NULL, floats, count);
    }
    int64_t *ints = NEW(arena, int64_t, count);
    for (int i = 0; i < count; i++) ints[i] = tensor_get(tensor, i).i;
    return INTS_ATTR(NULL, ints, count);
}

static Attr as_floats(Arena *arena, Attr attr) {
    bool is_list = attr.kind == ATTR_INTS || attr.kind == ATTR_FLOATS;
    if (!is_list && attr.kind != ATTR_INT && attr.kind != ATTR_FLOAT) return attr;
    int count = is_list ? attr.count : 1;
    double *floats = NEW(arena, double, count);
    for (int i = 0; i < count; i++)
        if (attr.kind == ATTR_INT || attr.kind == ATTR_INTS)
            floats[i] = (double)(is_list ? attr.ints[i] : attr.i);
        else
            floats[i] = is_list ? attr.floats[i] : attr.f;
    return FLOATS_ATTR(NULL, floats, count);
}

// Converts a literal to the kind that the op wants, in the graph's own memory. Returns false if it has no such form.
static bool convert(Arena *arena, Attr *attr, AttrKind wanted) {
    if (wanted == ATTR_FLOATS) *attr = as_floats(arena, *attr);
    if (attr->kind == ATTR_INTS && attr->count == 1 && wanted != ATTR_INTS) *attr = INT_ATTR(NULL, attr->ints[0]);
    if (attr->kind == ATTR_STRING && wanted == ATTR_DTYPE) *attr = DTYPE_ATTR(NULL, dtype_named(attr->string));
    int64_t integer = attr->i;
    if (attr->kind == ATTR_INT && wanted == ATTR_INTS) *attr = INTS_ATTR(NULL, &integer, 1);
    if (attr->kind == ATTR_INT && wanted == ATTR_FLOAT) *attr = FLOAT_ATTR(NULL, (double)integer);
    if (attr->kind == ATTR_INT && wanted == ATTR_BOOL) *attr = BOOL_ATTR(NULL, integer != 0);
    if (attr->kind == ATTR_INTS) attr->ints = COPY(arena, int64_t, attr->ints, attr->count);
    if (attr->kind == ATTR_STRING) attr->string = arena_string(arena, attr->string, strlen(attr->string));
    return attr->kind == wanted && (wanted != ATTR_DTYPE || (attr->i >= FIRST_DTYPE && attr->i <= LAST_DTYPE));
}

static const int64_t *ask_for_dims(Arena *arena, const Attr *attr) {
    int64_t *sizes = NEW(arena, int64_t, attr->count);
    for (int i = 0; i < attr->count; i++) sizes[i] = dim_size(attr->dims[i]);
    return sizes;
}

Attr attr_of_integers(const AttrSpec *spec, const int64_t *integers, int count) {
    return spec->kind == ATTR_INTS ? INTS_ATTR(spec->name, integers, count) : INT_ATTR(spec->name, *integers);
}

Attr ask_for_attr(const Node *node, int index) {
    const Attr *attr = &node->attrs[index];
    if (attr->kind != ATTR_DIMS) return *attr;
    return attr_of_integers(&node->op->attrs[index], ask_for_dims(node->graph->arena, attr), attr->count);
}

static bool keeps_dims(const AttrSpec *spec, const Attr *attr) {
    if (!spec->takes_dims || (spec->kind != ATTR_INTS && attr->count != 1)) return false;
    for (int i = 0; i < attr->count; i++)
        if (!dim_is_number(attr->dims[i])) return true;
    return false;
}

static jit_status set_attr(Node *node, const AttrSpec *spec, Attr given, Attr *attr) {
    Arena *arena = node->graph->arena;
    bool is_integer = given.kind == ATTR_INT || given.kind == ATTR_DIMS ||
                      (given.kind == ATTR_LATE && dtype_in(given.tensor->type.dtype, SIGNED_INTEGERS));
    AttrKind kind = spec->keeps_integers && is_integer ? ATTR_INT : spec->kind;
    if (given.kind == ATTR_LATE) {
        const Type *type = &given.tensor->type;
        if (!can_give(type, spec->kind) || (type->rank == 1 && dim_less(MAX_OPERATORS, type->dim[0])))
            return fail_at(node, JIT_ERR_ARGUMENT, "%s must be %s, which a tensor of %s is not", spec->name,
                           kind_names[spec->kind], show(type).text);
        if (!node_holds_elements(given.tensor->producer)) {
            node->inputs[node->input_count].value = given.tensor;
            *attr = (Attr){.name = spec->name, .kind = ATTR_LATE, .i = node->input_count++};
            return JIT_OK;
        }
        given = value_sizes(given.tensor) && holds_dims_exactly(type->dtype)
                    ? *given.tensor->producer->attrs
                    : read_tensor(arena, ask_for_elements(given.tensor), kind);
    }
    if (given.kind == ATTR_DIMS && keeps_dims(spec, &given)) {
        *attr = DIMS_ATTR(spec->name, COPY(arena, Dim, given.dims, given.count), given.count);
        return JIT_OK;
    }
    if (given.kind == ATTR_DIMS) given = INTS_ATTR(NULL, ask_for_dims(arena, &given), given.count);
    if (!convert(arena, &given, kind))
        return fail_at(node, JIT_ERR_ARGUMENT, "%s must be %s", spec->name, kind_names[spec->kind]);
    if (spec->choices && !is_choice(spec->choices, given.string))
        return fail_at(node, JIT_ERR_ARGUMENT, "%s must be one of %s, not '%s'", spec->name, spec->choices,
                       given.string);
    *attr = given;
    attr->name = spec->name;
    return JIT_OK;
}

static jit_status set_attrs(Node *node, const Attr *given, int given_count) {
    const Op *op = node->op;
    Attr *attrs = NEW(node->graph->arena, Attr, op->attr_count);
    node->attrs = attrs;
    for (int i = 0; i < given_count; i++) {
        int index = attr_index(op, given[i].name);
        if (index < 0) return refuse_unknown(node, given[i].name);
        if (attrs[index].kind) return fail_at(node, JIT_ERR_ARGUMENT, "%s is given twice", given[i].name);
        attrs[index] = given[i];
    }
    for (int i = 0; i < op->attr_count; i++) {
        const AttrSpec *spec = &op->attrs[i];
        if (attrs[i].kind) {
            TRY(set_attr(node, spec, attrs[i], &attrs[i]));
            continue;
        }
        if (spec->required) return fail_at(node, JIT_ERR_ARGUMENT, "needs %s, %s", spec->name, kind_names[spec->kind]);
        attrs[i] = spec->fallback;
        attrs[i].name = spec->name;
    }
    return JIT_OK;
}

static bool is_given(const Attr *attrs, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (attrs[i].kind && !strcmp(attrs[i].name, name)) return true;
    return false;
}

static Node *add_with_default_size(Graph *graph, const Op *op, Value *const *operands, int operand_count,
                                   const Attr *attrs, int attr_count) {
    Attr *all = NEW(graph->arena, Attr, attr_count + 1);
    for (int i = 0; i < attr_count; i++) all[i] = attrs[i];
    all[attr_count] = LATE_ATTR("size", op->default_size(operands[0]));
    return graph_add(graph, op, operands, operand_count, all, attr_count + 1);
}

Node *graph_add(Graph *graph, const Op *op, Value *const *operands, int operand_count, const Attr *attrs,
                int attr_count) {
    assert(op->fuses_as != STRUCTURAL);
    if (op->default_size && operand_count && !is_given(attrs, attr_count, "size"))
        return add_with_default_size(graph, op, operands, operand_count, attrs, attr_count);
    for (int i = 0; i < attr_count; i++)
        if (attrs[i].kind == ATTR_LATE && !attrs[i].tensor) return NULL;
    Node *node = node_begin(graph, op, operands, operand_count);
    if (!node || check_operand_count(node) || set_attrs(node, attrs, attr_count) || op->infer(node)) return NULL;
    return node_finish(node);
}
