#include "jit/api/saved.h"

#include "build_digest.h"
#include "jit/api/builder.h"
#include "lib/base/arguments.h"
#include "lib/base/stack.h"

#include <jitfuse/jitfuse.h>

// Rules and passes are the host's own code. A constant input is the host's promise, which a file cannot make for it.
static Settings list_needs(Arena *arena, const RuleSet *rules, PassManager passes, const char *constant_inputs) {
    Settings needs = {0};
    for (int i = 0; i < rules->count; i++) PUSH(arena, &needs, (Setting){"rule", rules->rules[i].name});
    EACH (pass, passes) PUSH(arena, &needs, (Setting){"pass", pass->name});
    for (char *rest = (char *)copy_name(arena, constant_inputs), *name; (name = strsep(&rest, ","));)
        PUSH(arena, &needs, (Setting){"constant input", name});
    return needs;
}

// ---- Saving

typedef struct {
    jit_program *program;
    const char *path;
} Saving;

static jit_status save(Arena *scratch, void *argument, jit_error *error) {
    const Saving *asked = argument;
    const Planner *planner = asked->program->planner;
    const PlanSettings *settings = &planner->settings;
    const Target *target = settings->target;
    // For a target that this machine cannot run, jit_compile_graph has made no code.
    if (!target->runs_here && program_is_static(asked->program))
        TRY(jit_program_prepare(asked->program, NULL, 0, error));
    SavedProgram saved = {
        .graph = asked->program->debugger.program.source,
        .needs = list_needs(scratch, &settings->rules, settings->user_passes, settings->constant_inputs),
        .release = jit_version(),
        .build = BUILD_DIGEST,
        .target = target->name,
        .cache_bytes = {target->l1_bytes, target->l2_bytes, target->l3_bytes},
    };
    if (!settings->fuses) PUSH(scratch, &saved.options, (Setting){"fuse", "off"});
    if (settings->passes) PUSH(scratch, &saved.options, (Setting){"passes", settings->passes});
    KeyedObjects objects = kernel_cache_objects(scratch, planner->kernels);
    EACH (each, objects)
        PUSH(scratch, &saved.kernels,
             (SavedKernel){each->key, each->object.symbol, {each->object.bytes, each->object.size}});
    return saved_write(scratch, asked->path, &saved, error);
}

jit_status jit_program_save(jit_program *program, const char *path, jit_error *error) {
    REQUIRE(program, error);
    REQUIRE(path, error);
    return on_own_stack(save, &(Saving){program, path}, error);
}

// ---- Loading

static bool is_among(Settings settings, const Setting *wanted) {
    EACH (setting, settings)
        if (!strcmp(setting->name, wanted->name) && !strcmp(setting->value, wanted->value)) return true;
    return false;
}

static bool is_from_this_build(const SavedProgram *saved) { return saved->target != NULL; }

static jit_status refuse_code(const SavedProgram *saved, const Target *chosen, jit_error *error) {
    const Target *host = NULL;
    TRY(target_named("host", &host, error));
    if (!is_from_this_build(saved))
        return fail(
            error, JIT_ERR_UNSUPPORTED,
            "the saved code is from jitfuse %.30s (build %.8s), and this is libjitfuse_runtime %s (build %.8s); "
            "make the file again with `jitfuse compile` of this build, which takes the old file as its model",
            saved->release, saved->build, jit_version(), BUILD_DIGEST);
    if (chosen)
        return fail(error, JIT_ERR_UNSUPPORTED, "the saved code is for %.30s, but the option target asks for %s",
                    saved->target, chosen->name);
    return fail(error, JIT_ERR_UNSUPPORTED,
                "the saved code is for %.30s, which this CPU cannot run; make the file again with `jitfuse compile "
                "--set target=%s`",
                saved->target, host->name);
}

// The scheduler reads the sizes of the caches, so the target takes those of the machine that saved the file.
static jit_status adopt_target(const SavedProgram *saved, jit_options *options, jit_error *error) {
    const Target *row = NULL;
    bool serves = is_from_this_build(saved) && target_named(saved->target, &row, NULL) == JIT_OK &&
                  (options->target ? options->target == row : row->runs_here);
    if (!serves) return has_code_generator ? JIT_OK : refuse_code(saved, options->target, error);
    Target *target = COPY(options->arena, Target, row, 1);
    target->l1_bytes = saved->cache_bytes[0];
    target->l2_bytes = saved->cache_bytes[1];
    target->l3_bytes = saved->cache_bytes[2];
    options->target = target;
    return JIT_OK;
}

jit_status adopt_saved_options(const SavedProgram *saved, const RuleSet *rules, jit_options *options,
                               jit_error *error) {
    Settings given = list_needs(options->arena, rules, options->user_passes, options->constant_inputs);
    EACH (need, saved->needs)
        if (!is_among(given, need))
            return fail(error, JIT_ERR_ARGUMENT, "the program was saved with the %.30s '%.200s'; load it with that too",
                        need->name, need->value);
    EACH (option, saved->options) {
        if (strcmp(option->name, "fuse") != 0 && strcmp(option->name, "passes") != 0)
            return fail(error, JIT_ERR_UNSUPPORTED, "the saved option '%.100s' is unknown here", option->name);
        TRY(options_set_unless_given(options, option->name, option->value, error));
    }
    return adopt_target(saved, options, error);
}

void offer_saved_work(const SavedProgram *saved, jit_program *program) {
    EACH (planner, program->phases.planners)
        EACH (block, saved->blocks) planner_learn_weight(*planner, block->bytes, block->checksum);
    KernelCache *cache = program->planner->kernels;
    if (!is_from_this_build(saved) || strcmp(saved->target, cache->disk.target->name) != 0) return;
    EACH (kernel, saved->kernels)
        kernel_cache_offer(program->arena, cache,
                           (KeyedObject){kernel->key, {kernel->symbol, kernel->object.data, kernel->object.size}});
}

jit_status jit_program_load(const char *path, const jit_options *options, jit_program **program, jit_error *error) {
    REQUIRE(program, error);
    *program = NULL;
    REQUIRE(path, error);
    jit_graph *graph = NULL;
    TRY(graph_load_with_code(path, options, &graph, error));
    jit_status status = jit_compile_graph(graph, options, program, error);
    jit_graph_destroy(graph);
    return blame(error, status, "%s", path);
}
