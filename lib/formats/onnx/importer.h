// What the parts of the model importer share. They recurse only into subgraphs, whose nesting is limited.
#pragma once

#include "lib/formats/onnx/reader.h"

// Field numbers of onnx.proto.
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_SPARSE_INITIALIZER = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OP = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7, NODE_OVERLOAD = 8 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_GRAPH = 6, INFO_NAME = 1 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_ATTRIBUTE = 6,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
};

// A list of nodes: the graph's, a subgraph's, or a model-local function's.
typedef struct {
    Field message;
    uint32_t node_tag;
    Map opsets;             // by domain
    int node_count, height; // with every call expanded; the height is 0 until they are known
} Body;

typedef struct {
    Reader *reader;
    Graph *graph;
    Body main;
    Map functions;             // by qualified name
    Map subgraphs;             // by the address of their attribute
    int nesting, loop_nesting; // of the subgraph that is being read
    uint64_t ir_version;
} Importer;

// ---- bodies.c

// Finds the model's bodies. Refuses the model, before any of it is built, if those that run are too large or hold ops
// that we lack.
void read_bodies(Importer *im, Field model, Field graph);
Body *callee(const Importer *im, Field node);                        // NULL unless the node calls a function
Body *subgraph_of(Importer *im, const Body *owner, Field attribute); // NULL unless the attribute holds a graph
int64_t opset_of(const Importer *im, const Body *body, const char *domain);

// ---- attribute.c

// `given` holds the attributes of the call that the node is part of, by name. Returns false if the attribute refers to
// one that is not among them, and so does not exist.
bool read_attr(Importer *im, const Map *given, Field message, Attr *attr);

// ---- scope.c

// The names of the graph, of a subgraph, or of one call of a function.
typedef struct Scope {
    const Body *body;
    Map bindings, attrs;

    // Of a subgraph.
    struct Scope *outer;
    Graph *graph;
    OnnxNode *owner;
    int input_count;
} Scope;

// One node in one scope.
typedef struct {
    Scope *scope, *call; // the second is the function's, once it has been entered
    Field message;
    enum { UNSEEN, WAITING, DONE } state;
} NodeStep;

// With none of the three, it is an input that a function's caller omitted.
typedef struct {
    Value *value;
    NodeStep *producer;
    Field initializer;
} NameBinding;

NameBinding *find_name(const Scope *scope, Field name); // in this scope alone; NULL if it is not there
void define_name(Importer *im, Scope *scope, Field name, NameBinding binding);
void fill_name(Importer *im, const Scope *scope, Field name, Value *value); // one that is defined
Value *bound_value(const Scope *scope, Field name);                         // NULL if it has none yet
void bind_value(Importer *im, Scope *scope, Field name, Value *value);
// A dense or sparse one. If we lack its dtype, it is refused only when it is used.
void bind_initializer(Importer *im, Scope *scope, Field message);
Field initializer_name(Reader *r, Field message);
Value *look_up(Importer *im, Scope *scope, Field name);
// Gives a subgraph a parameter for each value that its owner has captured so far.
void add_captured_parameters(const Scope *scope);

// ---- subgraph.c

typedef LIST(Field) FieldList;

// Appends the node's inputs, and the names that its subgraphs take from the graphs around them.
void list_used_names(Reader *r, Field node, FieldList *names);
void read_subgraphs(Importer *im, const NodeStep *step, OnnxNode *node);

// ---- nodes.c

void add_nodes(Importer *im, Scope *scope);
