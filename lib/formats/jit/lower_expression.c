// Lowers names, operators and members.
#include "lib/formats/jit/lower.h"

#include <math.h>

static const OpCode binary_ops[SIGN_COUNT] = {
    [SIGN_POWER] = OP_POW,
    [SIGN_FLOOR_DIVIDE] = OP_FLOOR_DIVIDE,
    [SIGN_SHIFT_LEFT] = OP_BITWISE_LEFT_SHIFT,
    [SIGN_SHIFT_RIGHT] = OP_BITWISE_RIGHT_SHIFT,
    [SIGN_EQUAL] = OP_EQUAL,
    [SIGN_NOT_EQUAL] = OP_NOT_EQUAL,
    [SIGN_LESS_EQUAL] = OP_LESS_EQUAL,
    [SIGN_GREATER_EQUAL] = OP_GREATER_EQUAL,
    [SIGN_LESS] = OP_LESS,
    [SIGN_GREATER] = OP_GREATER,
    [SIGN_OR] = OP_BITWISE_OR,
    [SIGN_XOR] = OP_BITWISE_XOR,
    [SIGN_AND] = OP_BITWISE_AND,
    [SIGN_PLUS] = OP_ADD,
    [SIGN_MINUS] = OP_SUBTRACT,
    [SIGN_TIMES] = OP_MULTIPLY,
    [SIGN_DIVIDE] = OP_DIVIDE,
    [SIGN_MODULO] = OP_REMAINDER,
    [SIGN_AT] = OP_MATMUL,
};

const char *describe_item(const Item *item) {
    static const char *const kinds[] = {
        [ITEM_NONE] = "None",       [ITEM_BOOL] = "a bool",   [ITEM_INTEGER] = "an integer", [ITEM_FLOAT] = "a float",
        [ITEM_STRING] = "a string", [ITEM_DTYPE] = "a dtype", [ITEM_LIST] = "a list",        [ITEM_TENSOR] = "a tensor",
        [ITEM_DIM] = "a dim",       [ITEM_WEAK] = "a tensor",
    };
    return kinds[item->kind];
}

Item dim_item(Value *value, int axis, Position at) {
    if (value->type.rank >= 0 && size_at(&value->type, axis) >= 0) return integer_item(size_at(&value->type, axis), at);
    return (Item){ITEM_DIM, at, .value = value, .axis = axis};
}

Value *to_tensor(Frame *frame, const Item *item, jit_dtype dtype) {
    if (has_failed(frame)) return NULL;
    if (item->kind == ITEM_TENSOR) return item->value;
    if (!dtype) dtype = natural_dtype(item);
    if (!is_computed(item)) return literal_constant(frame, item, dtype);
    Value *value = item->value;
    if (item->kind == ITEM_DIM)
        value = APPLY_WITH(frame->graph, OP_SIZE, VALUES(value), ATTRS(INT_ATTR("axis", item->axis)));
    if (!value || value->type.dtype == dtype) return value;
    if (!dtype_in(dtype, value->type.dtype == JIT_F64 ? FLOATS : NUMBERS))
        refuse(frame, JIT_ERR_DTYPE, item->at, "this %s cannot become %s without astype", dtype_name(value->type.dtype),
               dtype_name(dtype));
    return APPLY_WITH(frame->graph, OP_ASTYPE, VALUES(value), ATTRS(DTYPE_ATTR("dtype", dtype)));
}

static Item lower_name(Frame *frame, const Syntax *name) {
    static const struct {
        const char *name;
        double value;
    } numbers[] = {{"inf", INFINITY}, {"nan", NAN}, {"pi", M_PI}};
    const Item *variable = map_get(&frame->variables, name->text, strlen(name->text));
    if (variable) {
        Item item = *variable;
        item.at = name->at;
        return item;
    }
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (!strcmp(name->text, numbers[i].name)) return (Item){ITEM_FLOAT, name->at, .number = numbers[i].value};
    if (dtype_named(name->text)) return (Item){ITEM_DTYPE, name->at, .dtype = dtype_named(name->text)};
    return refuse(frame, JIT_ERR_FORMAT, name->at, "'%s' is not defined", name->text);
}

static Item apply_at(Frame *frame, const Syntax *expr, OpCode code, const Item *operands, int count) {
    begin_operator(frame, expr, ops[code].name);
    return apply_op(frame, &ops[code], operands, count, NULL, 0, expr->at);
}

static Item lower_unary(Frame *frame, const Syntax *expr) {
    Item operand = lower_expression(frame, expr->first);
    if (is_literal(&operand)) return fold_unary(frame, expr, &operand);
    if (expr->sign == SIGN_PLUS) return operand;
    return apply_at(frame, expr, expr->sign == SIGN_MINUS ? OP_NEGATIVE : OP_BITWISE_INVERT, &operand, 1);
}

static bool is_integer_tensor(const Item *item) {
    return item->kind == ITEM_TENSOR && dtype_in(item->value->type.dtype, INTEGERS);
}

static Item combine(Frame *frame, const Syntax *expr, Item left, Item right) {
    if (is_literal(&left) && is_literal(&right)) return fold_binary(frame, expr, &left, &right);
    if (!is_computed(&left) && !is_computed(&right))
        return refuse(frame, JIT_ERR_DTYPE, expr->at, "'%s' cannot combine %s and %s", sign_spellings[expr->sign],
                      describe_item(&left), describe_item(&right));
    if (expr->sign == SIGN_DIVIDE && (is_integer_tensor(&left) || is_integer_tensor(&right)))
        return refuse(frame, JIT_ERR_DTYPE, expr->at, "'/' does not divide %s; use //, trunc_divide or astype",
                      dtype_name((is_integer_tensor(&left) ? left : right).value->type.dtype));
    return apply_at(frame, expr, binary_ops[expr->sign], (Item[]){left, right}, 2);
}

// A chain such as a + b + c may be of any length, so its left side is walked with a loop.
static Item lower_binary(Frame *frame, const Syntax *expr) {
    LIST(const Syntax *) chain = {0};
    for (; expr->kind == SYNTAX_BINARY; expr = expr->first) PUSH(frame->arena, &chain, expr);
    Item left = lower_expression(frame, expr);
    while (chain.count && !has_failed(frame)) {
        const Syntax *link = chain.items[--chain.count];
        left = combine(frame, link, left, lower_expression(frame, link->first->next));
    }
    return left;
}

static Item shape_of(Frame *frame, const Syntax *member, const Item *tensor) {
    int rank = tensor->value->type.rank;
    if (rank < 0) return apply_at(frame, member, OP_SHAPE, tensor, 1);
    Item shape = {ITEM_LIST, member->at, .items = NEW(frame->lowering->scratch, Item, rank), .count = rank};
    for (int axis = 0; axis < rank; axis++) shape.items[axis] = dim_item(tensor->value, axis, member->at);
    return shape;
}

static Item lower_member(Frame *frame, const Syntax *member) {
    Item object = lower_expression(frame, member->first);
    if (object.kind != ITEM_TENSOR && object.kind != ITEM_WEAK)
        return refuse(frame, JIT_ERR_ARGUMENT, member->at, "%s has no .%s", describe_item(&object), member->text);
    if (!strcmp(member->text, "T")) return apply_at(frame, member, OP_PERMUTE_DIMS, &object, 1);
    if (!strcmp(member->text, "mT")) return apply_at(frame, member, OP_MATRIX_TRANSPOSE, &object, 1);
    if (!strcmp(member->text, "shape")) return shape_of(frame, member, &object);
    if (!strcmp(member->text, "dtype")) return (Item){ITEM_DTYPE, member->at, .dtype = object.value->type.dtype};
    return refuse(frame, JIT_ERR_ARGUMENT, member->at, "a tensor has .T, .mT, .shape and .dtype, but no .%s",
                  member->text);
}

Item lower_list(Frame *frame, const Syntax *first, int count, Position at) {
    Item list = {ITEM_LIST, at, .items = NEW(frame->lowering->scratch, Item, count), .count = count};
    for (int i = 0; i < count; i++, first = first->next) list.items[i] = lower_expression(frame, first);
    return list;
}

static Item evaluate(Frame *frame, const Syntax *expr) {
    switch (expr->kind) {
    case SYNTAX_NONE: return (Item){.at = expr->at};
    case SYNTAX_BOOL: return (Item){ITEM_BOOL, expr->at, .integer = expr->integer};
    case SYNTAX_INTEGER: return integer_item(expr->integer, expr->at);
    case SYNTAX_FLOAT: return (Item){ITEM_FLOAT, expr->at, .number = expr->number};
    case SYNTAX_STRING: return (Item){ITEM_STRING, expr->at, .string = expr->text};
    case SYNTAX_NAME: return lower_name(frame, expr);
    case SYNTAX_UNARY: return lower_unary(frame, expr);
    case SYNTAX_BINARY: return lower_binary(frame, expr);
    case SYNTAX_LIST: return lower_list(frame, expr->first, expr->count, expr->at);
    case SYNTAX_CALL: return lower_call(frame, expr);
    case SYNTAX_MEMBER: return lower_member(frame, expr);
    case SYNTAX_SUBSCRIPT: return lower_subscript(frame, expr);
    case SYNTAX_KEYWORD: return refuse(frame, JIT_ERR_ARGUMENT, expr->at, "no argument here is called %s", expr->text);
    default: return refuse(frame, JIT_ERR_FORMAT, expr->at, "'...' and ':' belong in a tensor's index");
    }
}

// The parser bounds each tree, but calls of functions nest trees within each other.
Item lower_expression(Frame *frame, const Syntax *expr) {
    if (frame->lowering->depth > MAX_HEIGHT)
        refuse(frame, JIT_ERR_LIMIT, expr->at, "calls and operators are nested past the limit of %d", MAX_HEIGHT);
    if (has_failed(frame)) return (Item){0};
    frame->lowering->depth++;
    Item item = evaluate(frame, expr);
    frame->lowering->depth--;
    return item;
}
