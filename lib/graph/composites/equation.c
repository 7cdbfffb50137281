#include "lib/graph/composites/equation.h"

#include <inttypes.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static const char *text_of(const Node *node) { return node_attr(node, "equation")->string; }
#define REFUSE_EQUATION(node, status, format, ...)                                                                     \
    fail_at(node, status, "'%.100s': " format, text_of(node), __VA_ARGS__)

// A term as it is written.
typedef struct {
    Subscripts named;
    int ellipsis_at; // the number of letters before it, or -1
} WrittenTerm;

// Reads up to a comma, an arrow or the end.
static jit_status read_term(const Node *node, const char **cursor, WrittenTerm *term) {
    *term = (WrittenTerm){.ellipsis_at = -1};
    const char *at = *cursor;
    for (; *at && *at != ',' && strncmp(at, "->", 2) != 0; at++) {
        const char *letter = strchr(letters, *at);
        if (letter) {
            TRY(check_rank_limit(node, term->named.rank + 1));
            term->named.label[term->named.rank++] = MAX_ELLIPSIS + (int)(letter - letters);
        } else if (!strncmp(at, "...", 3) && term->ellipsis_at < 0) {
            term->ellipsis_at = term->named.rank;
            at += 2;
        } else if (*at != ' ') {
            return REFUSE_EQUATION(node, JIT_ERR_ARGUMENT, "character %d is not a letter or a term's one ellipsis",
                                   (int)(at - text_of(node)) + 1);
        }
    }
    *cursor = at;
    return JIT_OK;
}

// An ellipsis of `width` axes takes the last of the labels that are kept for it, so that operands align at the end.
static Subscripts spelled_out(const WrittenTerm *term, int width) {
    Subscripts all = {0};
    for (int i = 0; i <= term->named.rank; i++) {
        for (int left = width; i == term->ellipsis_at && left; left--) all.label[all.rank++] = MAX_ELLIPSIS - left;
        if (i < term->named.rank) all.label[all.rank++] = term->named.label[i];
    }
    return all;
}

static const char *label_name(const Node *node, int label) {
    return label < MAX_ELLIPSIS ? "..." : arena_string(node->graph->arena, &letters[label - MAX_ELLIPSIS], 1);
}

// Sizes broadcast between operands, but those of a diagonal must be equal.
static jit_status read_label_sizes(const Node *node, int operand, Equation *equation) {
    const Subscripts *subscripts = &equation->operands[operand];
    const Type *type = input_type(node, operand);
    for (int axis = 0; axis < type->rank; axis++) {
        int label = subscripts->label[axis];
        Dim size = type->dim[axis];
        for (int other = 0; other < axis; other++)
            if (subscripts->label[other] == label && !unify_dim(&size, type->dim[other]))
                return REFUSE_EQUATION(node, JIT_ERR_SHAPE, "the axes '%s' of %s differ in size",
                                       label_name(node, label), show(type).text);
        if (!broadcast_dim(&equation->size[label], size))
            return REFUSE_EQUATION(
                node, JIT_ERR_SHAPE, "'%s' is %" PRId64 " in operand %d, %s, but %" PRId64 " before it",
                label_name(node, label), size.hint, operand + 1, show(type).text, equation->size[label].hint);
    }
    return JIT_OK;
}

static jit_status read_operand(const Node *node, const char **cursor, int operand, Equation *equation) {
    WrittenTerm term;
    TRY(read_term(node, cursor, &term));
    const Type *type = input_type(node, operand);
    int width = type->rank - term.named.rank;
    if (width < 0 || (width && term.ellipsis_at < 0))
        return REFUSE_EQUATION(node, JIT_ERR_SHAPE, "term %d names %d axes, but its operand is %s", operand + 1,
                               term.named.rank, show(type).text);
    if (width > MAX_ELLIPSIS)
        return REFUSE_EQUATION(node, JIT_ERR_LIMIT, "an ellipsis of %d axes is past the limit of %d", width,
                               MAX_ELLIPSIS);
    equation->operands[operand] = spelled_out(&term, width);
    return read_label_sizes(node, operand, equation);
}

// `cursor` is at the arrow, or at the end: the output is then the ellipsis, and the letters that appear once.
static jit_status read_output(const Node *node, const char *cursor, Equation *equation) {
    uint64_t used = 0, repeated = 0, ellipsis = bit(MAX_ELLIPSIS) - 1;
    for (const Subscripts *term = equation->operands; term < equation->operands + node->operand_count; term++)
        for (int axis = 0; axis < term->rank; axis++) {
            repeated |= used & bit(term->label[axis]);
            used |= bit(term->label[axis]);
        }
    Subscripts *output = &equation->output;
    if (!*cursor) {
        uint64_t kept = used & (ellipsis | ~repeated);
        TRY(check_rank_limit(node, __builtin_popcountll(kept)));
        EACH_BIT (label, kept) output->label[output->rank++] = label;
        return JIT_OK;
    }
    WrittenTerm term;
    int width = __builtin_popcountll(used & ellipsis);
    cursor += strlen("->");
    TRY(read_term(node, &cursor, &term));
    if (*cursor) return REFUSE_EQUATION(node, JIT_ERR_ARGUMENT, "'%.20s' follows the output", cursor);
    if (width && term.ellipsis_at < 0)
        return REFUSE_EQUATION(node, JIT_ERR_SHAPE, "the output has no ellipsis for the operands' %d more axes", width);
    TRY(check_rank_limit(node, term.named.rank + width));
    *output = spelled_out(&term, width);
    for (int axis = 0; axis < output->rank; used &= ~bit(output->label[axis++]))
        if (!(used & bit(output->label[axis])))
            return REFUSE_EQUATION(node, JIT_ERR_ARGUMENT, "the output's '%s' is repeated, or in no operand",
                                   label_name(node, output->label[axis]));
    return JIT_OK;
}

jit_status read_equation(const Node *node, Equation *equation) {
    const char *cursor = text_of(node);
    int terms = 1;
    for (const char *at = cursor; *at && strncmp(at, "->", 2) != 0; at++) terms += *at == ',';
    if (terms != node->operand_count)
        return REFUSE_EQUATION(node, JIT_ERR_ARGUMENT, "there are %d terms for %d operands", terms,
                               node->operand_count);
    if (terms > MAX_TERMS)
        return fail_at(node, JIT_ERR_LIMIT, "%d operands are past the limit of %d", terms, MAX_TERMS);
    equation->output.rank = 0;
    for (int label = 0; label < LABEL_COUNT; label++) equation->size[label] = dim_of(1);
    for (int i = 0; i < terms; i++) {
        TRY(read_operand(node, &cursor, i, equation));
        cursor += *cursor == ',';
    }
    return read_output(node, cursor, equation);
}

jit_status infer_einsum(Node *node) {
    TRY(check_same_dtypes(node, 0, node->operand_count));
    Type *output = make_unknown_output(node, input_type(node, 0)->dtype, JIT_DYNAMIC);
    if (shape_must_wait(node)) return JIT_OK;
    Equation equation = {0};
    TRY(read_equation(node, &equation));
    output->rank = equation.output.rank;
    for (int axis = 0; axis < output->rank; axis++) output->dim[axis] = equation.size[equation.output.label[axis]];
    return JIT_OK;
}
