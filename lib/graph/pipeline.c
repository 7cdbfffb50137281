// A pass manager from a string:  list = pass {"," pass};  pass = name | nested-name "(" list ")".
#include "lib/base/text.h"
#include "lib/graph/pass.h"

enum { MAX_DEPTH = 4 }; // nested fixpoints multiply their rounds

typedef struct {
    Arena *arena;
    const char *start, *at;
    const Pass *const *known;
    jit_error *error;
} PipelineParser;

static const Pass *const nested_passes[] = {&fixpoint_pass, &inside_pass, NULL};

static jit_status parse_list(PipelineParser *parser, int depth, PassManager *manager);

static void skip_spaces(PipelineParser *parser) {
    while (*parser->at == ' ') parser->at++;
}

static bool accept(PipelineParser *parser, char mark) {
    skip_spaces(parser);
    if (*parser->at != mark) return false;
    parser->at++;
    return true;
}

static jit_status expected(const PipelineParser *parser, const char *what) {
    return fail(parser->error, JIT_ERR_ARGUMENT, "pipeline, column %td: expected %s", parser->at - parser->start + 1,
                what);
}

static const Pass *find(const Pass *const *passes, const char *name, size_t length) {
    for (; *passes; passes++)
        if (!strncmp((*passes)->name, name, length) && !(*passes)->name[length]) return *passes;
    return NULL;
}

static jit_status refuse_unknown(const PipelineParser *parser, size_t length) {
    Text names = {.arena = parser->arena};
    for (const Pass *const *pass = parser->known; *pass; pass++) text_printf(&names, "%s, ", (*pass)->name);
    return fail(parser->error, JIT_ERR_ARGUMENT, "unknown pass '%.*s'; the passes are %sfixpoint(...) and inside(...)",
                (int)length, parser->at, text_string(&names));
}

static jit_status parse_pass(PipelineParser *parser, int depth, Pass *pass) {
    skip_spaces(parser);
    size_t length = strcspn(parser->at, " ,()");
    if (!length) return expected(parser, "the name of a pass");
    const Pass *plain = find(parser->known, parser->at, length);
    const Pass *found = plain ? plain : find(nested_passes, parser->at, length);
    if (!found) return refuse_unknown(parser, length);
    parser->at += length;
    *pass = *found;
    if (plain) return JIT_OK;
    if (depth == MAX_DEPTH) return fail(parser->error, JIT_ERR_LIMIT, "passes nest at most %d deep", MAX_DEPTH);
    if (!accept(parser, '(')) return expected(parser, "'('");
    TRY(parse_list(parser, depth + 1, &pass->nested));
    return accept(parser, ')') ? JIT_OK : expected(parser, "',' or ')'");
}

static jit_status parse_list(PipelineParser *parser, int depth, PassManager *manager) {
    do {
        Pass pass = {0};
        TRY(parse_pass(parser, depth, &pass));
        PUSH(parser->arena, manager, pass);
    } while (accept(parser, ','));
    return JIT_OK;
}

jit_status pass_manager_parse(Arena *arena, const char *pipeline, const Pass *const *known, PassManager *manager,
                              jit_error *error) {
    PipelineParser parser = {arena, pipeline, pipeline, known, error};
    *manager = (PassManager){0};
    TRY(parse_list(&parser, 0, manager));
    return *parser.at ? expected(&parser, "','") : JIT_OK;
}
