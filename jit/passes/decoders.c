// Finds the operators that a product should run on its operand as it reads it, so that their results are never stored.
//
// A decoder is a cheap expression that widens: a cast of halves, or the shifts, masks, table and scales of a 4-bit
// format. No format is known here. Starting from the operand, we move up through each operator whose inputs take fewer
// bytes than its result, and what is left above is what gets stored.
#include "jit/passes/grouping.h"
#include "lib/graph/operands.h"

enum {
    MAX_DECODER_NODES = 96, // so that the search, and cloning, stay linear
    MAX_DECODING_COST = 4,  // of one operator, in vector instructions
    MAX_TABLE_ELEMENTS = 256,
    MAX_STREAMED_DEPTH = 16,
    FEW_READS = 16, // of each element, by a product
};

typedef struct {
    const Node *nodes[MAX_DECODER_NODES];
    int count, visits;
} Decoder;

static double bytes_of(const Value *value) {
    double elements = type_typical_elements(&value->type);
    return elements > 1 ? elements * dtype_size(value->type.dtype) : 0;
}

static bool looks_up_a_table(const Node *node) {
    return node_is(node, OP_GATHER) && type_typical_elements(input_type(node, 0)) <= MAX_TABLE_ELEMENTS;
}

static bool can_decode(const Node *node) {
    if (!node->input_count || has_late_attr(node) || !type_is_static(&node->outputs->type)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!type_is_static(input_type(node, i))) return false;
    switch (node->op->fuses_as) {
    case VIEW: return !node_is(node, OP_WINDOW);
    case JOIN: return true;
    case ELEMENTWISE: return node->op->cost <= MAX_DECODING_COST && !node_is(node, OP_USER);
    default: return looks_up_a_table(node);
    }
}

// Returns the bytes that must be stored to give the value. Masks and shifts keep the size of their input, but several
// of them read the same bytes, so with integers a tie is reason enough to go on.
static double take_into(Decoder *decoder, const Value *value) {
    const Node *node = value->producer;
    double bytes = bytes_of(value), above = 0;
    int count = decoder->count;
    if (!can_decode(node) || ++decoder->visits > MAX_DECODER_NODES) return bytes;
    decoder->nodes[decoder->count++] = node;
    for (int i = 0; i < node->operand_count; i++) above += take_into(decoder, node_input(node, i));
    if (node->op->fuses_as == VIEW) return above < bytes ? above : bytes;
    bool ties = above <= bytes || node->op->fuses_as == JOIN; // the typical sizes of a concat's parts need not add up
    if (above < bytes || (ties && !dtype_in(value->type.dtype, FLOATS))) return above;
    decoder->count = count;
    return bytes;
}

// Whether the node makes the elements wider, and not merely more of them.
static bool widens(const Node *node, const Value *operand) {
    return looks_up_a_table(node) ||
           (node_is(node, OP_ASTYPE) && dtype_size(input_type(node, 0)->dtype) < dtype_size(operand->type.dtype));
}

static void mark_decoder(Grouping *grouping, const Value *operand) {
    Decoder decoder = {0};
    take_into(&decoder, operand);
    bool is_widened = false;
    for (int i = 0; i < decoder.count; i++) is_widened |= widens(decoder.nodes[i], operand);
    for (int i = 0; is_widened && decoder.visits <= MAX_DECODER_NODES && i < decoder.count; i++)
        notes_of(grouping, decoder.nodes[i])->decodes = true;
}

void find_decoders(Grouping *grouping) {
    EACH_NODE (node, grouping->graph) {
        if (node->op->fuses_as == CONTRACTION)
            for (int i = 0; i < node->operand_count; i++) mark_decoder(grouping, node_input(node, i));
    }
}

bool is_streamed_by_product(const Value *value) {
    double elements = type_typical_elements(&value->type);
    for (int depth = 0; depth < MAX_STREAMED_DEPTH && has_one_use(value); depth++) {
        const Node *user = value->uses->user;
        if (user->op->fuses_as == CONTRACTION && type_is_static(&user->outputs->type)) {
            Type domain = reduced_domain(user);
            return type_typical_elements(&domain) <= FEW_READS * elements &&
                   type_typical_elements(input_type(user, value->uses == user->inputs)) < elements;
        }
        if (user->op->fuses_as != VIEW && user->op->fuses_as != ELEMENTWISE) break;
        value = user->outputs;
    }
    return false;
}
