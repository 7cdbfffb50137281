// Recursive descent from tokens to the syntax tree.
//
//   module     = {docstring | function}
//   function   = {"@" call} "def" name "(" [name [":" expression], ...] ")" ["->" expression] ":" {statement} return
//   statement  = docstring | tuple "=" tuple | name sign "=" tuple
//   expression = unary {sign unary}, by precedence
//   unary      = ("-" | "+" | "~") unary | atom {"(" arguments ")" | "[" indices "]" | "." name}
#include "lib/formats/jit/lexer.h"
#include "lib/formats/jit/spelling.h"
#include "lib/graph/graph.h"

enum { COMPARISON_POWER = 1, UNARY_POWER = 8 };

static const int binding_power[SIGN_COUNT] = {
#define OPERATOR(id, spelling, power) power,
    OPERATORS(OPERATOR)
#undef OPERATOR
};

typedef struct {
    Lexer *lexer;
    Arena *arena;
    const Map *functions; // those defined so far
    int depth;            // of the recursion
    int operators;        // of this function, so that a huge one is refused before any of it is built
} Parser;

static const Token *token(const Parser *p) { return &p->lexer->token; }
static Position here(const Parser *p) { return token(p)->leaf.at; }
static bool is_at(const Parser *p, int kind) { return token(p)->kind == kind; }
static bool is_at_sign(const Parser *p, Sign sign) { return is_at(p, TOKEN_SIGN) && token(p)->leaf.sign == sign; }
static bool is_at_keyword(const Parser *p, const char *word) {
    return is_at(p, TOKEN_KEYWORD) && !strcmp(token(p)->leaf.text, word);
}
static bool is_at_line_end(const Parser *p) { return is_at(p, TOKEN_NEWLINE) || is_at(p, TOKEN_END) || is_at(p, ';'); }

#define REFUSE(p, at, ...) lexer_fail((p)->lexer, JIT_ERR_FORMAT, at, __VA_ARGS__)

static const char *advice_on(const Parser *p) {
    if (is_at_keyword(p, "and") || is_at_keyword(p, "or") || is_at_keyword(p, "not")) return "; use &, | and ~";
    if (is_at_keyword(p, "if")) return "; use where(condition, a, b)";
    if (is_at_keyword(p, "for") || is_at_keyword(p, "while")) return "; a graph has no loops";
    return is_at_keyword(p, "import") || is_at_keyword(p, "from") ? "; ops need no import" : "";
}

static void refuse_token(Parser *p, const char *expected) {
    if (is_at(p, TOKEN_END) || is_at(p, TOKEN_NEWLINE))
        REFUSE(p, here(p), "expected %s, but the %s ends", expected, is_at(p, TOKEN_END) ? "text" : "line");
    else
        REFUSE(p, here(p), "expected %s, not '%.*s'%s", expected, token(p)->length, token(p)->spelling, advice_on(p));
}

static bool accept(Parser *p, int kind) {
    if (!is_at(p, kind)) return false;
    lexer_advance(p->lexer);
    return true;
}

static void expect(Parser *p, int kind, const char *expected) {
    if (!accept(p, kind)) refuse_token(p, expected);
}

static const char *expect_name(Parser *p, const char *expected) {
    const char *name = is_at(p, TOKEN_NAME) ? token(p)->leaf.text : "";
    expect(p, TOKEN_NAME, expected);
    return name;
}

// ---- Making trees.

static Syntax *make(Parser *p, Syntax expr) { return COPY(p->arena, Syntax, &expr, 1); }

static void check_height(Parser *p, int height, Position at) {
    if (height > MAX_HEIGHT)
        lexer_fail(p->lexer, JIT_ERR_LIMIT, at, "operators are nested past the limit of %d", MAX_HEIGHT);
}

// `last` is the parent's last child so far, or NULL. Returns the new one.
static Syntax *add_child(Parser *p, Syntax *parent, Syntax *last, Syntax *child) {
    bool continues_chain = !last && parent->kind == SYNTAX_BINARY && child->kind == SYNTAX_BINARY;
    int height = child->height + !continues_chain;
    check_height(p, height, child->at);
    if (height > parent->height) parent->height = (int16_t)height;
    *(last ? &last->next : &parent->first) = child;
    parent->count++;
    return child;
}

static Syntax *make_parent(Parser *p, Syntax expr, Syntax *first, Syntax *second) {
    Syntax *parent = make(p, expr);
    add_child(p, parent, NULL, first);
    if (second) add_child(p, parent, first, second);
    return parent;
}

static void count_operators(Parser *p, int count, Position at) {
    if (p->operators <= MAX_OPERATORS) p->operators += count;
    if (p->operators > MAX_OPERATORS)
        lexer_fail(p->lexer, JIT_ERR_LIMIT, at, "the graph is past the limit of %d operators", MAX_OPERATORS);
}

static Syntax *make_binary(Parser *p, const Syntax *sign, Syntax *left, Syntax *right) {
    count_operators(p, 1, sign->at);
    return make_parent(p, (Syntax){.kind = SYNTAX_BINARY, .at = sign->at, .sign = sign->sign}, left, right);
}

// ---- Expressions.

static Syntax *parse_above(Parser *p, int power);
static Syntax *parse_value(Parser *p) { return parse_above(p, 0); }

// Items with commas between them, and perhaps after them, through the closing bracket.
static void parse_items(Parser *p, Syntax *parent, Syntax *(*parse_item)(Parser *), int closer) {
    Syntax *last = parent->first;
    while (!is_at(p, closer)) {
        Syntax *item = parse_item(p);
        if (last && last->kind == SYNTAX_KEYWORD && item->kind != SYNTAX_KEYWORD)
            REFUSE(p, item->at, "an argument without a name cannot follow a named one");
        last = add_child(p, parent, last, item);
        if (!accept(p, ',')) break;
    }
    expect(p, closer, closer == ')' ? "',' or ')'" : "',' or ']'");
}

static Syntax *parse_argument(Parser *p) {
    Syntax *value = parse_value(p);
    if (value->kind != SYNTAX_NAME || !accept(p, '=')) return value;
    return make_parent(p, (Syntax){.kind = SYNTAX_KEYWORD, .at = value->at, .text = value->text}, parse_value(p), NULL);
}

static Syntax *parse_bound(Parser *p) {
    bool is_omitted = is_at(p, ':') || is_at(p, ',') || is_at(p, ']');
    return is_omitted ? make(p, (Syntax){.kind = SYNTAX_NONE, .at = here(p)}) : parse_value(p);
}

static Syntax *parse_index(Parser *p) {
    Syntax *start = is_at(p, ':') ? parse_bound(p) : parse_value(p);
    if (!accept(p, ':')) return start;
    Syntax *stop = parse_bound(p);
    Syntax *slice = make_parent(p, (Syntax){.kind = SYNTAX_SLICE, .at = start->at}, start, stop);
    accept(p, ':');
    add_child(p, slice, stop, parse_bound(p));
    return slice;
}

// A value, or several with commas.
static Syntax *parse_tuple(Parser *p) {
    Syntax *last = parse_value(p);
    if (!is_at(p, ',')) return last;
    Syntax *tuple = make_parent(p, (Syntax){.kind = SYNTAX_LIST, .at = last->at}, last, NULL);
    while (accept(p, ',') && !is_at_line_end(p) && !is_at(p, ')') && !is_at(p, '='))
        last = add_child(p, tuple, last, parse_value(p));
    return tuple;
}

static Syntax *parse_atom(Parser *p) {
    Syntax leaf = token(p)->leaf;
    if (accept(p, TOKEN_NAME) || accept(p, TOKEN_LITERAL)) return make(p, leaf);
    Syntax list = {.kind = SYNTAX_LIST, .at = leaf.at};
    if (accept(p, '(')) {
        Syntax *inner = is_at(p, ')') ? make(p, list) : parse_tuple(p);
        expect(p, ')', "')'");
        return inner;
    }
    Syntax *items = make(p, list);
    if (accept(p, '['))
        parse_items(p, items, parse_value, ']');
    else
        refuse_token(p, "a value");
    return items;
}

static int operators_of(const Parser *p, const char *name) {
    const Function *function = map_get(p->functions, name, strlen(name));
    return function ? function->operators : 0;
}

static int operators_within(const Parser *p, const Syntax *call) {
    int operators = operators_of(p, call->text);
    const Syntax *body = call->first;
    for (int i = 0; i < bodies_taken_by(call->text) && body && body->kind == SYNTAX_NAME; i++, body = body->next)
        operators += operators_of(p, body->text);
    return operators;
}

// `f(x)` and `x.f()` both become a call of f.
static Syntax *parse_call(Parser *p, Syntax *callee) {
    if (callee->kind != SYNTAX_NAME && callee->kind != SYNTAX_MEMBER) {
        REFUSE(p, here(p), "only an op or a function can be called");
        return callee;
    }
    callee->kind = SYNTAX_CALL;
    expect(p, '(', "'('");
    parse_items(p, callee, parse_argument, ')');
    count_operators(p, 1 + operators_within(p, callee), callee->at);
    return callee;
}

static Syntax *parse_postfix(Parser *p) {
    for (Syntax *expr = parse_atom(p);;) {
        Position at = here(p);
        if (is_at(p, '(')) {
            expr = parse_call(p, expr);
        } else if (accept(p, '[')) {
            if (is_at(p, ']')) REFUSE(p, at, "empty brackets; a type of rank 0 is written as f32[()]");
            expr = make_parent(p, (Syntax){.kind = SYNTAX_SUBSCRIPT, .at = at}, expr, NULL);
            parse_items(p, expr, parse_index, ']');
            count_operators(p, 1, at);
        } else if (accept(p, '.')) {
            at = here(p);
            expr =
                make_parent(p, (Syntax){.kind = SYNTAX_MEMBER, .at = at, .text = expect_name(p, "a name")}, expr, NULL);
            count_operators(p, !is_at(p, '('), at);
        } else {
            return expr;
        }
    }
}

static Syntax *parse_unary(Parser *p) {
    if (!is_at_sign(p, SIGN_MINUS) && !is_at_sign(p, SIGN_PLUS) && !is_at_sign(p, SIGN_INVERT)) return parse_postfix(p);
    Syntax unary = {.kind = SYNTAX_UNARY, .at = here(p), .sign = token(p)->leaf.sign};
    lexer_advance(p->lexer);
    Syntax *operand = parse_above(p, UNARY_POWER);
    count_operators(p, operand->kind != SYNTAX_INTEGER && operand->kind != SYNTAX_FLOAT, unary.at);
    return make_parent(p, unary, operand, NULL);
}

// An expression whose operators all bind more tightly than `power`.
static Syntax *parse_above(Parser *p, int power) {
    check_height(p, ++p->depth, here(p));
    Syntax *left = parse_unary(p);
    for (int previous = 0; is_at(p, TOKEN_SIGN) && binding_power[token(p)->leaf.sign] > power;) {
        Syntax sign = token(p)->leaf;
        int own = binding_power[sign.sign];
        if (own == COMPARISON_POWER && previous == COMPARISON_POWER)
            REFUSE(p, sign.at, "comparisons cannot be chained; write (a < b) & (b < c)");
        lexer_advance(p->lexer);
        left = make_binary(p, &sign, left, parse_above(p, sign.sign == SIGN_POWER ? UNARY_POWER : own));
        previous = own;
    }
    p->depth--;
    return left;
}

// ---- Statements and functions.

static void end_statement(Parser *p) {
    if (!is_at_line_end(p)) refuse_token(p, "the end of the line");
    accept(p, ';');
    accept(p, TOKEN_NEWLINE);
}

static bool skip_docstring(Parser *p) {
    if (!is_at(p, TOKEN_LITERAL) || token(p)->leaf.kind != SYNTAX_STRING) return false;
    lexer_advance(p->lexer);
    end_statement(p);
    return true;
}

static void check_target(Parser *p, const Syntax *target) {
    if (target->kind == SYNTAX_LIST) {
        EACH_CHILD (item, target) check_target(p, item);
    } else if (target->kind != SYNTAX_NAME) {
        REFUSE(p, target->at, "only a name can be assigned to: tensors never change");
    }
}

static Assignment parse_assignment(Parser *p) {
    Syntax *target = parse_tuple(p);
    Syntax sign = token(p)->leaf;
    bool is_update = accept(p, TOKEN_UPDATE);
    if (!is_update) expect(p, '=', "'='");
    check_target(p, target);
    Syntax *value = parse_tuple(p);
    if (is_update) value = make_binary(p, &sign, make(p, *target), value);
    end_statement(p);
    return (Assignment){target, value};
}

static void parse_signature(Parser *p, Function *function) {
    expect(p, '(', "'('");
    while (!is_at(p, ')')) {
        Parameter parameter = {.at = here(p)};
        parameter.name = expect_name(p, "a parameter");
        if (accept(p, ':')) parameter.type = parse_value(p);
        PUSH(p->arena, &function->parameters, parameter);
        if (!accept(p, ',')) break;
    }
    expect(p, ')', "',' or ')'");
    if (accept(p, TOKEN_ARROW)) function->result_type = parse_value(p);
    expect(p, ':', "':'");
    accept(p, TOKEN_NEWLINE);
}

// With no nested blocks, indentation need only be deeper than the def's: tabs and spaces may mix.
static void parse_body(Parser *p, Function *function, int def_column) {
    while (!function->result) {
        if (is_at(p, TOKEN_END) || is_at_keyword(p, "def") || is_at_sign(p, SIGN_AT)) {
            REFUSE(p, here(p), "%s ends without a return", function->name);
            return;
        }
        if (here(p).column <= def_column) REFUSE(p, here(p), "the body of %s must be indented", function->name);
        if (is_at_keyword(p, "return")) {
            lexer_advance(p->lexer);
            function->result = parse_tuple(p);
            end_statement(p);
        } else if (!skip_docstring(p)) {
            PUSH(p->arena, &function->body, parse_assignment(p));
        }
    }
}

static Syntax *parse_decorators(Parser *p) {
    Syntax *decorators = make(p, (Syntax){.kind = SYNTAX_LIST}), *last = NULL;
    while (is_at_sign(p, SIGN_AT)) {
        lexer_advance(p->lexer);
        last = add_child(p, decorators, last, parse_value(p));
        end_statement(p);
    }
    return decorators;
}

static void parse_function(Parser *p, SourceFile *module) {
    Function *function = NEW(p->arena, Function, 1);
    function->index = module->functions.count;
    function->decorators = parse_decorators(p);
    int def_column = here(p).column;
    if (!is_at_keyword(p, "def")) refuse_token(p, "'def'");
    lexer_advance(p->lexer);
    function->at = here(p);
    function->name = expect_name(p, "the function's name");
    void **slot = map_slot(p->arena, &module->function_named, function->name, strlen(function->name));
    if (*slot)
        REFUSE(p, function->at, "%s is already defined on line %d", function->name, ((Function *)*slot)->at.line);
    *slot = function;
    PUSH(p->arena, &module->functions, function);
    parse_signature(p, function);
    p->operators = 0;
    parse_body(p, function, def_column);
    function->operators = p->operators;
    p->operators = 0;
}

static jit_status finish(const Parser *p, jit_error *error) {
    if (p->lexer->error.status && error) *error = p->lexer->error;
    return p->lexer->error.status;
}

jit_status parse_module(Arena *arena, const char *name, const char *text, size_t size, SourceFile **module,
                        jit_error *error) {
    *module = NEW(arena, SourceFile, 1);
    (*module)->name = arena_string(arena, name, strlen(name));
    Parser p = {lexer_create(arena, name, text, size), arena, &(*module)->function_named, 0, 0};
    while (!is_at(&p, TOKEN_END))
        if (!skip_docstring(&p)) parse_function(&p, *module);
    if (!(*module)->functions.count) REFUSE(&p, here(&p), "the text is empty: it defines no function");
    return finish(&p, error);
}

jit_status parse_expression(Arena *arena, const char *name, const char *text, size_t size, const Syntax **expr,
                            jit_error *error) {
    Parser p = {lexer_create(arena, name, text, size), arena, &(Map){0}, 0, 0};
    *expr = parse_value(&p);
    accept(&p, TOKEN_NEWLINE);
    if (!is_at(&p, TOKEN_END)) refuse_token(&p, "the end of the expression");
    return finish(&p, error);
}
