// ONNX Runtime applies its best fusions after we have chosen, and only to nodes that nobody took, so taking all that we
// can would slow models down. Each node is judged on its own, and then jitfuse's partitioner groups the rest.
#include "claim.h"

#include "convert.h"

#include <stdio.h>
#include <string.h>

// Lists of ops are words between spaces.
#define FREE_VIEWS " Dropout Flatten Identity Reshape Squeeze Unsqueeze "
#define OWN_KERNELS                                                                                                    \
    " Col2Im ConvInteger EyeLike GlobalLpPool LRN LpPool MaxUnpool OptionalGetElement OptionalHasElement "             \
    "QLinearConv QLinearMatMul TfIdfVectorizer TopK "
#define FASTER_IN_F32 " AveragePool Conv ConvTranspose Einsum GRU GridSample LSTM MaxPool RNN Resize Upsample "
#define RANDOM_OPS " Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
#define READ_ONLY_SHAPES " Shape Size "
#define SHAPED_BY_ALL_INPUTS                                                                                           \
    " BlackmanWindow Compress ConstantOfShape HammingWindow HannWindow MelWeightMatrix NonMaxSuppression NonZero "     \
    "Range Unique "
#define SHAPED_BY_LATER_INPUTS                                                                                         \
    " AffineGrid CenterCropPad CumProd CumSum DFT Expand OneHot Pad ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "   \
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape Resize STFT Slice Split Squeeze "     \
    "Tile Trilu Unsqueeze Upsample "

// A chain is what ONNX Runtime fuses or keeps in a layout of its own: a leader, and followers that read from the chain.
typedef struct Chain {
    const char *leaders, *followers, *reason;
} Chain;

static const Chain chains[] = {
    {" FusedConv ",
     " Add AveragePool BatchNormalization Clip Concat Conv GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish "
     "LeakyRelu MaxPool Mul Relu Resize Sigmoid Sum Tanh Upsample ",
     "it can stay in a convolution's blocked layout"},
    {" DequantizeLinear QuantizeLinear ",
     " Add AveragePool Clip Concat Conv ConvTranspose Flatten Gather Gemm GlobalAveragePool LeakyRelu MatMul MaxPool "
     "Mul Relu Reshape Resize Sigmoid Slice Softmax Split Squeeze Transpose Unsqueeze Where ",
     "it can run on quantized values"},
};

typedef struct {
    Scope *scope;
    const OrtLogger *logger;
    Model *model;
} Claimer;

static bool is_among(const Node *node, const char *ops) {
    size_t length = strlen(node->op);
    for (const char *at = ops; length && (at = strstr(at + 1, node->op));)
        if (at[-1] == ' ' && at[length] == ' ') return true;
    return false;
}

static const Chain *chain_of(const Node *node) {
    for (const Chain *chain = chains; chain < chains + sizeof chains / sizeof *chains; chain++)
        if (is_among(node, chain->leaders)) return chain;
    EACH_GIVEN (input, node->inputs)
        if ((*input)->chain && is_among(node, (*input)->chain->followers)) return (*input)->chain;
    return NULL;
}

static bool reads_data_from(const Node *node, size_t first) {
    EACH_GIVEN (input, node->inputs)
        if (input >= node->inputs.items + first && !(*input)->is_constant && !(*input)->is_from_shapes) return true;
    return false;
}

// Dropout's third input can turn training on.
static bool is_random(const Node *node) {
    return is_among(node, RANDOM_OPS) ||
           (is_among(node, " Dropout ") && node->inputs.count > 2 && node->inputs.items[2]);
}

static bool is_from_shapes(const Node *node) {
    return is_among(node, READ_ONLY_SHAPES) || (!reads_data_from(node, 0) && !is_random(node));
}

// Each new value would need a new plan, and what leads to it would run twice: once for the shapes of the outputs.
static bool is_shaped_by_data(const Node *node) {
    return (is_among(node, SHAPED_BY_ALL_INPUTS) && reads_data_from(node, 0)) ||
           (is_among(node, SHAPED_BY_LATER_INPUTS) && reads_data_from(node, 1));
}

static bool has_our_dtypes(Values values) {
    EACH_GIVEN (value, values)
        if (!(*value)->spec.dtype) return false;
    return true;
}

static bool gives_f32(const Node *node) {
    EACH_GIVEN (output, node->outputs) return (*output)->spec.dtype == JIT_F32;
    return false;
}

static void try_alone(Scope *scope, const Node *node, jit_error *refusal) {
    jit_graph *graph = scope_new_graph(scope);
    convert_node(&(Converter){scope, graph, jit_graph_borrow_constant}, node);
    jit_graph_status(graph, refusal);
}

// A graph keeps its first error, so each node is tried in one of its own.
static OrtStatus *find_refusal(const Node *node, jit_error *refusal) { RETURN_SCOPED(try_alone(scope, node, refusal)); }

static const char *why_leave(Scope *scope, const Node *node, const Chain *chain, jit_error *refusal) {
    if (!node->is_open) return "it is of another domain, or another provider has it";
    if (!has_our_dtypes(node->inputs) || !has_our_dtypes(node->outputs)) return "jitfuse lacks one of its types";
    if (is_among(node, OWN_KERNELS) || (is_among(node, FASTER_IN_F32) && !gives_f32(node)))
        return "ONNX Runtime has a kernel of its own for it";
    if (is_random(node)) return "jitfuse would draw other numbers";
    if (is_shaped_by_data(node)) return "a tensor's values decide its shape";
    check_ort(scope, find_refusal(node, refusal));
    EACH_GIVEN (input, node->inputs) (*input)->id = JIT_NONE;
    EACH_GIVEN (output, node->outputs) (*output)->id = JIT_NONE;
    return refusal->status ? refusal->message : chain ? chain->reason : NULL;
}

static void leave(const Claimer *claimer, Node *node, const char *reason) {
    Scope *scope = claimer->scope;
    const char *name = NULL;
    char line[2 * sizeof(jit_error)];
    ORT(Node_GetName, node->source, &name);
    snprintf(line, sizeof line, "jitfuse leaves %s '%s': %s", node->op, name, reason);
    ORT(Logger_LogMessage, claimer->logger, ORT_LOGGING_LEVEL_VERBOSE, line, "claim.c", __LINE__, __func__);
    node->is_claimed = false;
}

static void judge(const Claimer *claimer, Node *node) {
    const Chain *chain = chain_of(node);
    EACH_GIVEN (output, node->outputs) {
        (*output)->chain = chain;
        (*output)->is_from_shapes = is_from_shapes(node);
    }
    jit_error refusal = {0};
    const char *reason = why_leave(claimer->scope, node, chain, &refusal);
    node->is_claimed = true;
    if (reason) leave(claimer, node, reason);
}

// From the end, so that a run of views goes whole.
static void leave_trailing_views(const Claimer *claimer) {
    for (size_t i = claimer->model->node_count; i--;) {
        Node *node = &claimer->model->nodes[i];
        bool is_trailing = node->is_claimed && is_among(node, FREE_VIEWS);
        EACH_GIVEN (output, node->outputs) is_trailing &= !(*output)->has_claimed_reader && !(*output)->is_graph_output;
        if (is_trailing) leave(claimer, node, "a view at the end of a region would be a copy");
        EACH_GIVEN (input, node->inputs) (*input)->has_claimed_reader |= node->is_claimed;
    }
}

static void destroy_partition(void *partition) { jit_partition_destroy(partition); }

static const jit_partition *partition_model(Scope *scope, const Model *model) {
    const Converter converter = {scope, scope_new_graph(scope), jit_graph_borrow_constant};
    for (const Node *node = model->nodes; node < model->nodes + model->node_count; node++) {
        (node->is_claimed ? convert_node : convert_foreign_node)(&converter, node);
        EACH_GIVEN (output, node->outputs)
            if ((*output)->is_graph_output) jit_graph_output(converter.graph, (*output)->name, (*output)->id);
    }
    jit_partition *partition = NULL;
    jit_error error;
    check_jit(scope, jit_partition_create(converter.graph, &partition, &error), &error);
    scope_own(scope, destroy_partition, partition);
    return partition;
}

typedef struct Member {
    Node *node;
    struct Member *next;
} Member;

typedef struct {
    Member *members;
    size_t count;
    bool computes; // more than views and arithmetic on shapes
} Group;

static Group *group_nodes(Scope *scope, const Model *model, const jit_partition *partition) {
    Group *groups = NEW(Group, jit_partition_region_count(partition));
    Member *member = NEW(Member, model->node_count);
    for (Node *node = model->nodes; node < model->nodes + model->node_count; node++) {
        size_t region = JIT_NO_REGION;
        jit_error error;
        EACH_GIVEN (output, node->outputs)
            check_jit(scope, jit_partition_region_of(partition, (*output)->id, &region, &error), &error);
        if (region == JIT_NO_REGION) continue;
        Group *group = &groups[region];
        *member = (Member){node, group->members};
        group->members = member++;
        group->count++;
        group->computes |= !is_among(node, FREE_VIEWS) && !is_from_shapes(node);
    }
    return groups;
}

static void offer_group(const Claimer *claimer, const Group *group, OrtEpGraphSupportInfo *support) {
    Scope *scope = claimer->scope;
    const OrtNode **nodes = NEW(const OrtNode *, group->count), **next = nodes;
    for (const Member *member = group->members; member; member = member->next) {
        *next++ = member->node->source;
        if (!group->computes) leave(claimer, member->node, "its region has only views and arithmetic on shapes");
    }
    const OrtNodeFusionOptions options = {.ort_version_supported = API_VERSION, .drop_constant_initializers = true};
    if (group->computes) ORT(GetEpApi()->EpGraphSupportInfo_AddNodesToFuse, support, nodes, group->count, &options);
}

static void claim(Scope *scope, const OrtGraph *graph, OrtEpGraphSupportInfo *support, const OrtLogger *logger) {
    Model *model = read_model(scope, graph);
    const Claimer claimer = {scope, logger, model};
    for (size_t i = 0; i < model->node_count; i++) judge(&claimer, &model->nodes[i]);
    leave_trailing_views(&claimer);
    const jit_partition *partition = partition_model(scope, model);
    const Group *groups = group_nodes(scope, model, partition);
    for (size_t i = 0; i < jit_partition_region_count(partition); i++) offer_group(&claimer, &groups[i], support);
}

OrtStatus *claim_nodes(const OrtGraph *graph, OrtEpGraphSupportInfo *support, const OrtLogger *logger) {
    RETURN_SCOPED(claim(scope, graph, support, logger));
}
