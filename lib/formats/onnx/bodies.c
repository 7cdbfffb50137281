// The graph and the model-local functions: their opsets, who calls whom, and whether we can import those that run.
#include "lib/base/arithmetic.h"
#include "lib/base/text.h"
#include "lib/formats/onnx/importer.h"

#include <inttypes.h>

enum { MODEL_OPSET = 8, MODEL_FUNCTION = 25, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { MAX_CALL_DEPTH = 256 };

static Map read_opsets(Reader *r, Field message, uint32_t tag) {
    Map opsets = {0};
    EACH_FIELD (entry, r, message, tag) {
        const char *domain = onnx_domain(string_of(r, entry, OPSET_DOMAIN));
        int64_t version = (int64_t)field_of(r, entry, OPSET_VERSION).number;
        *map_slot(r->arena, &opsets, domain, strlen(domain) + 1) = COPY(r->arena, int64_t, &version, 1);
    }
    return opsets;
}

int64_t opset_of(const Importer *im, const Body *body, const char *domain) {
    domain = onnx_domain(domain);
    const int64_t *version = map_get(&body->opsets, domain, strlen(domain) + 1);
    if (!version) version = map_get(&im->main.opsets, domain, strlen(domain) + 1);
    return version ? *version : onnx_newest_opset(domain);
}

static const char *qualified_name(Reader *r, Field message, uint32_t domain, uint32_t name, uint32_t overload) {
    const char *prefix = onnx_domain(string_of(r, message, domain)), *suffix = string_of(r, message, overload);
    return arena_printf(r->arena, "%s%s%s%s%s", prefix, *prefix ? "." : "", string_of(r, message, name),
                        *suffix ? ":" : "", suffix);
}

Body *callee(const Importer *im, Field node) {
    if (!im->functions.count) return NULL;
    const char *name = qualified_name(im->reader, node, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
    return map_get(&im->functions, name, strlen(name));
}

Body *subgraph_of(Importer *im, const Body *owner, Field attribute) {
    Reader *r = im->reader;
    Field graph = field_of(r, attribute, ATTRIBUTE_GRAPH);
    if (!graph.tag) return NULL;
    void **body = map_slot(r->arena, &im->subgraphs, (const void *)&attribute.data, sizeof attribute.data);
    if (!*body) *body = COPY(r->arena, Body, (&(Body){graph, GRAPH_NODE, .opsets = owner->opsets}), 1);
    return *body;
}

// The first of the node's subgraphs that has not been measured. If there is none, `total` has the measures of all.
static Body *unmeasured_subgraph(Importer *im, const Body *owner, Field node, Body *total) {
    int count = 0;
    EACH_FIELD (attribute, im->reader, node, NODE_ATTRIBUTE) {
        Body *body = subgraph_of(im, owner, attribute);
        if (!body) continue;
        if (++count > 2) refuse_file(im->reader, JIT_ERR_FORMAT, "a node has more than two subgraphs");
        if (!body->height) return body;
        total->node_count += body->node_count;
        total->height = (int)max64(total->height, body->height);
    }
    return NULL;
}

typedef struct {
    Map names;
    Text list;
} Lacking;

static void note_if_lacking(const Importer *im, const Body *body, Field node, Lacking *lacking) {
    Reader *r = im->reader;
    const char *op = string_of(r, node, NODE_OP), *domain = string_of(r, node, NODE_DOMAIN);
    int64_t opset = opset_of(im, body, domain), newest = onnx_newest_opset(domain);
    if (onnx_supports(op, domain, opset)) return;
    const char *name = qualified_name(r, node, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
    void **listed = map_slot(r->arena, &lacking->names, name, strlen(name) + 1);
    if (*listed) return;
    *listed = lacking;
    text_printf(&lacking->list, "%s%s", lacking->list.size ? ", " : "", name);
    if (!onnx_supports(op, domain, newest)) return;
    text_printf(&lacking->list, " of opset %" PRId64, opset);
    if (opset > newest) text_printf(&lacking->list, " (the newest known is %" PRId64 ")", newest);
}

// A body that is being walked, and what has been found in it so far.
typedef struct {
    Body *body;
    Field rest;
    int node_count, height;
} BodyVisit;

// Depth first from the graph, and each function once. A call is read again when its function has been measured.
static void survey(Importer *im, Lacking *lacking) {
    Reader *r = im->reader;
    LIST(BodyVisit) path = {0};
    PUSH(r->arena, &path, (BodyVisit){.body = &im->main, .rest = im->main.message});
    while (path.count && !r->error->status) {
        BodyVisit *visit = &path.items[path.count - 1];
        Field rest = visit->rest, node = next_field(r, &rest, visit->body->node_tag);
        Body *function = node.tag ? callee(im, node) : NULL;
        Body inner = function ? *function : (Body){0};
        Body *unmeasured =
            function && !function->height ? function : unmeasured_subgraph(im, visit->body, node, &inner);
        if (!node.tag) {
            visit->body->node_count = visit->node_count;
            visit->body->height = visit->height + 1;
            path.count--;
        } else if (path.count - 1 + max64(inner.height, unmeasured != NULL) > MAX_CALL_DEPTH) {
            refuse_file(r, JIT_ERR_LIMIT, "%s nest past the limit of %d", function ? "functions" : "subgraphs",
                        MAX_CALL_DEPTH);
        } else if (unmeasured) {
            PUSH(r->arena, &path, (BodyVisit){.body = unmeasured, .rest = unmeasured->message});
        } else {
            if (!function) note_if_lacking(im, visit->body, node, lacking);
            if (inner.height > visit->height) visit->height = inner.height;
            visit->rest = rest;
            visit->node_count += 1 + inner.node_count;
            if (visit->node_count > MAX_OPERATORS)
                refuse_file(r, JIT_ERR_LIMIT, "the model is past the limit of %d operators", MAX_OPERATORS);
        }
    }
}

void read_bodies(Importer *im, Field model, Field graph) {
    Reader *r = im->reader;
    im->main = (Body){graph, GRAPH_NODE, .opsets = read_opsets(r, model, MODEL_OPSET)};
    if (!im->main.opsets.count) refuse_file(r, JIT_ERR_FORMAT, "the file names no opset: it may be cut off");
    EACH_FIELD (function, r, model, MODEL_FUNCTION) {
        const char *name = qualified_name(r, function, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD);
        Body body = {function, FUNCTION_NODE, .opsets = read_opsets(r, function, FUNCTION_OPSET)};
        *map_slot(r->arena, &im->functions, name, strlen(name)) = COPY(r->arena, Body, &body, 1);
    }
    Lacking lacking = {.list = {.arena = r->arena}};
    survey(im, &lacking);
    if (lacking.names.count)
        refuse_file(r, JIT_ERR_UNSUPPORTED,
                    "unsupported ops: %.800s; the ONNX Runtime plugin runs such a model and fuses the rest",
                    text_string(&lacking.list));
}
