// Lowers calls. The op table says how many arguments are operands; the rest are attributes, by position or by name.
#include "lib/base/arithmetic.h"
#include "lib/formats/jit/lower.h"
#include "lib/formats/jit/spelling.h"

// ---- Attributes.

// Bounds past the range of i64 are as good as its ends.
static int64_t saturated(const Item *item) { return item->integer > INT64_MAX ? INT64_MAX : (int64_t)item->integer; }

// A list such as [B, S, 12, 64], as one vector of i64.
static Value *join_sizes(Frame *frame, const Item *list) {
    Value **parts = NEW(frame->arena, Value *, list->count);
    for (int i = 0; i < list->count; i++) {
        Value *size = to_tensor(frame, &list->items[i], JIT_I64);
        if (size && size->type.dtype != JIT_I64 && dtype_in(size->type.dtype, INTEGERS))
            size = APPLY_WITH(frame->graph, OP_ASTYPE, VALUES(size), ATTRS(DTYPE_ATTR("dtype", JIT_I64)));
        parts[i] = APPLY_WITH(frame->graph, OP_RESHAPE, VALUES(size), ATTRS(INT_ATTR("shape", 1)));
    }
    return APPLY_WITH(frame->graph, OP_CONCAT, parts, list->count, NULL, 0);
}

static Attr list_attr(Frame *frame, const char *name, const Item *list) {
    int64_t *ints = NEW(frame->arena, int64_t, list->count);
    double *floats = NEW(frame->arena, double, list->count);
    bool are_integers = true;
    for (int i = 0; i < list->count; i++) {
        const Item *item = &list->items[i];
        if (item->kind != ITEM_INTEGER && item->kind != ITEM_FLOAT) return LATE_ATTR(name, join_sizes(frame, list));
        are_integers &= item->kind == ITEM_INTEGER;
        if (item->kind == ITEM_INTEGER) ints[i] = saturated(item);
        floats[i] = item->kind == ITEM_INTEGER ? (double)ints[i] : item->number;
    }
    return are_integers ? INTS_ATTR(name, ints, list->count) : FLOATS_ATTR(name, floats, list->count);
}

Attr to_attr(Frame *frame, const char *name, const Item *item) {
    switch (item->kind) {
    case ITEM_NONE: return (Attr){.name = name};
    case ITEM_BOOL: return BOOL_ATTR(name, item->integer != 0);
    case ITEM_INTEGER: return INT_ATTR(name, saturated(item));
    case ITEM_FLOAT: return FLOAT_ATTR(name, item->number);
    case ITEM_STRING: return STRING_ATTR(name, item->string);
    case ITEM_DTYPE: return DTYPE_ATTR(name, item->dtype);
    case ITEM_LIST: return list_attr(frame, name, item);
    default: return LATE_ATTR(name, to_tensor(frame, item, 0));
    }
}

// ---- Operands.

// The dtype of a literal that does not follow the other operands, such as a condition or an index; otherwise 0.
static jit_dtype own_dtype(const Op *op, int operand) {
    switch (op->code) {
    case OP_USER: return operand < op->function->argument_count ? op->function->arguments[operand] : 0;
    case OP_WHERE: return operand == 0 ? JIT_BOOL : 0;
    case OP_SCATTER_ND:
    case OP_SCATTER_ELEMENTS: return operand == 1 ? JIT_I64 : 0;
    case OP_GROUPED_MATMUL:
    case OP_ROI_POOL:
    case OP_ROI_ALIGN: return operand == 2 ? JIT_I64 : 0;
    case OP_UPDATE_SLICE:
    case OP_UPDATE_CACHE: return operand > 1 ? JIT_I64 : 0;
    case OP_DYNAMIC_SLICE:
    case OP_GATHER:
    case OP_GATHER_ND:
    case OP_GATHER_ELEMENTS:
    case OP_TAKE:
    case OP_TAKE_ALONG_AXIS: return operand > 0 ? JIT_I64 : 0;
    default: return 0;
    }
}

// The dtype of the first tensor. With none, the result is weak, and is computed in bool, i64 or f64.
static jit_dtype shared_dtype(const Op *op, const Item *operands, int count, bool *is_weak) {
    jit_dtype widest = JIT_BOOL;
    for (int i = 0; i < count; i++) {
        if (own_dtype(op, i)) continue;
        jit_dtype dtype = natural_dtype(&operands[i]);
        if (operands[i].kind == ITEM_TENSOR) return dtype;
        if (dtype > widest) widest = dtype;
    }
    *is_weak = op->fuses_as == ELEMENTWISE && !op->attr_count && op->code != OP_USER;
    return dtype_in(widest, op->dtypes) ? widest : JIT_F64;
}

Item results_of(Frame *frame, Node *node, Position at) {
    if (!node) return (Item){0};
    if (node->output_count == 1) return value_item(ITEM_TENSOR, node->outputs, at);
    Item list = {ITEM_LIST, at, .items = NEW(frame->lowering->scratch, Item, node->output_count),
                 .count = node->output_count};
    for (int i = 0; i < list.count; i++) list.items[i] = value_item(ITEM_TENSOR, &node->outputs[i], at);
    return list;
}

Item apply_op(Frame *frame, const Op *op, const Item *operands, int operand_count, const Attr *attrs, int attr_count,
              Position at) {
    bool is_weak = false;
    jit_dtype shared = shared_dtype(op, operands, operand_count, &is_weak);
    Value **values = NEW(frame->arena, Value *, operand_count);
    for (int i = 0; i < operand_count; i++)
        values[i] = to_tensor(frame, &operands[i], own_dtype(op, i) ? own_dtype(op, i) : shared);
    Item result = results_of(frame, graph_add(frame->graph, op, values, operand_count, attrs, attr_count), at);
    if (is_weak && result.kind == ITEM_TENSOR && result.value->type.dtype != JIT_BOOL) result.kind = ITEM_WEAK;
    return result;
}

// ---- Calls.

// Returns the operands, and sets `used` to the number of arguments that gave them.
static Item take_operands(const Op *op, const Item *arguments, int positional, int *used) {
    if (op->arity == VARIADIC && positional && arguments->kind == ITEM_LIST) {
        *used = 1;
        return *arguments;
    }
    *used = op->arity == VARIADIC ? positional : (int)min64(positional, op->arity + op->optional);
    if (positional - *used > op->attr_count && !op->attr_count) *used = positional; // the op reports the count
    int count = *used;
    while (count > max64(op->arity, 0) && arguments[count - 1].kind == ITEM_NONE) count--;
    return (Item){ITEM_LIST, .items = (Item *)arguments, .count = count};
}

static Item call_op(Frame *frame, const Syntax *call, const Op *op) {
    Item *arguments = NEW(frame->arena, Item, call->count);
    Attr *attrs = NEW(frame->arena, Attr, call->count);
    int count = 0, positional = 0, used;
    EACH_CHILD (argument, call) {
        bool is_named = argument->kind == SYNTAX_KEYWORD;
        attrs[count].name = is_named ? argument->text : NULL;
        arguments[count++] = lower_expression(frame, is_named ? argument->first : argument);
        positional += !is_named;
    }
    if (op->arity == VARIADIC && op->attr_count && positional > 1 && arguments->kind == ITEM_STRING) {
        Item leading = *arguments; // as in einsum("ij,jk", a, b), it is the first attribute
        memmove(arguments, arguments + 1, (size_t)--positional * sizeof *arguments);
        arguments[positional] = leading;
        attrs[positional].name = op->attrs->name;
    }
    Item operands = take_operands(op, arguments, positional, &used);
    if (positional - used > op->attr_count)
        return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes at most %d arguments, not %d", op->name,
                      used + op->attr_count, positional);
    begin_operator(frame, call, op->name);
    for (int i = used; i < count; i++)
        attrs[i] = to_attr(frame, i < positional ? op->attrs[i - used].name : attrs[i].name, &arguments[i]);
    return apply_op(frame, op, operands.items, operands.count, attrs + used, count - used, call->at);
}

// f32(1.5) and f32([1, 2]) are constants, and f32(x) is astype(x, f32).
static Item call_dtype(Frame *frame, const Syntax *call, jit_dtype dtype) {
    if (call->count != 1) return refuse(frame, JIT_ERR_ARGUMENT, call->at, "%s takes one argument", call->text);
    Item argument = lower_expression(frame, call->first);
    begin_operator(frame, call, ops[is_computed(&argument) ? OP_ASTYPE : OP_CONSTANT].name);
    if (!is_computed(&argument)) return value_item(ITEM_TENSOR, to_tensor(frame, &argument, dtype), call->at);
    return apply_op(frame, &ops[OP_ASTYPE], &argument, 1, ATTRS(DTYPE_ATTR("dtype", dtype)), call->at);
}

Item lower_call(Frame *frame, const Syntax *call) {
    const Function *function = earlier_function(frame, call->text);
    if (function) return lower_function_call(frame, call, function);
    if (!strcmp(call->text, ops[OP_EXECUTOR].name)) return call_executor(frame, call);
    const Op *op = op_named(frame->graph->registry, call->text);
    if (op) return call_op(frame, call, op);
    if (bodies_taken_by(call->text)) return call_control(frame, call);
    if (dtype_named(call->text)) return call_dtype(frame, call, dtype_named(call->text));
    Item constant;
    if (lower_stored_constant(frame, call, &constant)) return constant;
    if (map_get(&frame->lowering->module->function_named, call->text, strlen(call->text)))
        return refuse(frame, JIT_ERR_FORMAT, call->at, "%s can only be called by a later function", call->text);
    return refuse(frame, JIT_ERR_UNSUPPORTED, call->at, "%s",
                  op_unknown_message(frame->arena, frame->graph->registry, call->text));
}
