// A matrix times its own transpose is symmetric. So each strip of rows is computed only from the diagonal on, and gets
// the rest from the strips above it. With four strips, that leaves 10 of the 16 blocks to multiply.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/formula.h"
#include "lib/graph/operands.h"

enum { MOST_STRIPS = 4 };                    // a limit on code size
enum { LEAST_ROWS = 48, LEAST_DEPTH = 128 }; // of a strip, to repay packing its operand and copying its blocks
enum { MOST_GROWTH = 16 }; // the strips are stored, whereas a whole product may pass to its users a tile at a time
enum { PANEL = 16 };       // strips start at whole panels of columns

static bool is_transpose_of(const Value *transposed, const Value *x) {
    const Node *node = transposed->producer;
    if (!node_is(node, OP_PERMUTE_DIMS) || node_input(node, 0) != x || x->type.rank != 2 || !is_static(transposed))
        return false;
    int axes[JIT_MAX_RANK];
    permutation(node, axes);
    return axes[0] == 1;
}

static Verdict verify(const Match *match) {
    const Node *product = match->root->producer;
    const Value *a = node_input(product, 0), *b = node_input(product, 1);
    if (!is_static(match->root)) return REFUSE("a shape is not known yet");
    if (!is_transpose_of(a, b) && !is_transpose_of(b, a)) return REFUSE("neither is the transpose of the other");
    if (dim_less(dim_mul(a->type.dim[1], MOST_GROWTH), a->type.dim[0])) return REFUSE("it is too large to store");
    return ACCEPT_IF(!dim_less(a->type.dim[0], 2 * LEAST_ROWS) && !dim_less(a->type.dim[1], LEAST_DEPTH),
                     "it is too small to gain");
}

static Value *rewrite(const Match *match) {
    Value *a = node_input(match->root->producer, 0), *b = node_input(match->root->producer, 1);
    int64_t size = size_at(&a->type, 0),
            height = round_up(ceil_div(size, min64(size / LEAST_ROWS, MOST_STRIPS)), PANEL);
    Value *strips[MOST_STRIPS], *whole_strips[MOST_STRIPS], *blocks[MOST_STRIPS];
    int count = 0;
    for (int64_t start = 0; start < size; start += height, count++) {
        int64_t rows = min64(height, size - start);
        for (int above = 0; above < count; above++)
            blocks[above] = with_axis_moved(sliced(strips[above], 1, start - above * height, rows, 1), 0, 1);
        blocks[count] = strips[count] = DO(MATMUL, sliced(a, 0, start, rows, 1), sliced(b, 1, start, size - start, 1));
        whole_strips[count] = joined(blocks, count + 1, 1);
    }
    return joined(whole_strips, count, 0);
}

static const Rule all[] = {{.name = "symmetry", .pattern = MADE_BY(OP_MATMUL), .verify = verify, .rewrite = rewrite}};
static const RuleSet rules = {all, COUNT_OF(all)};

const Pass symmetry_pass = REWRITE_PASS("symmetry", &rules);
