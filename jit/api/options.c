#include "jit/api/options.h"

#include "jit/api/engine.h"
#include "jit/api/user_pass.h"
#include "jit/passes/passes.h"
#include "lib/base/arguments.h"
#include "lib/base/team.h"
#include "lib/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

typedef enum { SWITCH, NUMBER, TEXT, TARGET, PIPELINE } OptionKind;

typedef struct {
    const char *name;
    OptionKind kind;
    size_t offset;
    int64_t lowest, highest;
} Option;

#define OPTION(field, option_kind) .name = #field, .kind = (option_kind), .offset = offsetof(jit_options, field)
static const Option known_options[] = {
    {OPTION(threads, NUMBER), .lowest = 0, .highest = MAX_THREADS},
    {OPTION(fuse, SWITCH)},
    {OPTION(target, TARGET)},
    {OPTION(outputs, TEXT)},
    {OPTION(replace_defaults, TEXT)},
    {OPTION(constant_inputs, TEXT)},
    {OPTION(passes, PIPELINE)},
    {OPTION(cache_dir, TEXT)},
    {OPTION(cache_bytes, NUMBER), .lowest = 0, .highest = INT64_MAX},
    {OPTION(max_plans, NUMBER), .lowest = 1, .highest = INT32_MAX},
    {OPTION(profile, SWITCH)},
    {OPTION(map_file, SWITCH)},
};

static const jit_options defaults = {.fuse = true, .cache_bytes = 64 << 20, .max_plans = 256};

const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool is_switched_on(const char *variable) {
    const char *value = environment(variable);
    return value && strcmp(value, "0") != 0;
}

jit_options options_resolve(Arena *arena, const jit_options *given) {
    jit_options options = given ? *given : defaults;
    options.arena = arena;
    options.outputs = copy_name(arena, options.outputs);
    options.replace_defaults = copy_name(arena, options.replace_defaults);
    options.constant_inputs = copy_name(arena, options.constant_inputs);
    options.passes = copy_name(arena, options.passes);
    options.user_passes = pass_manager_clone(arena, &options.user_passes);
    EACH (pass, options.user_passes) *pass = user_pass_create(arena, pass->data);
    const char *cache_dir = options.cache_dir ? options.cache_dir : environment("JITFUSE_CACHE_DIR");
    options.cache_dir = cache_dir && *cache_dir ? copy_name(arena, cache_dir) : NULL;
    options.debug.dump_dir = copy_name(arena, environment("JITFUSE_DUMP_DIR"));
    options.debug.profile_dir = copy_name(arena, environment("JITFUSE_PROFILE_DIR"));
    options.profile |= options.debug.profile_dir != NULL;
    options.debug.forcing = copy_name(arena, environment("JITFUSE_FORCE"));
    options.debug.traces = is_switched_on("JITFUSE_LOG_REWRITES");
    options.debug.verifies = is_switched_on("JITFUSE_VERIFY");
    return options;
}

static jit_status set_switch(bool *field, const char *value, jit_error *error) {
    if (strcmp(value, "on") != 0 && strcmp(value, "off") != 0)
        return fail(error, JIT_ERR_ARGUMENT, "'%s' is neither on nor off", value);
    *field = !strcmp(value, "on");
    return JIT_OK;
}

static jit_status set_number(int64_t *field, const Option *option, const char *value, jit_error *error) {
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    if (errno || end == value || *end || number < option->lowest || number > option->highest)
        return fail(error, JIT_ERR_ARGUMENT, "'%s' is not a whole number from %" PRId64 " to %" PRId64, value,
                    option->lowest, option->highest);
    *field = number;
    return JIT_OK;
}

static jit_status set_field(Arena *scratch, jit_options *options, const Option *option, const char *value,
                            jit_error *error) {
    void *field = (char *)options + option->offset;
    if (option->kind == SWITCH) return set_switch(field, value, error);
    if (option->kind == NUMBER) return set_number(field, option, value, error);
    if (option->kind == TARGET) return target_named(value, (const Target **)field, error);
    PassContext context = {.user_passes = options->user_passes};
    if (option->kind == PIPELINE) TRY(run_pipeline(value, graph_create(scratch, "empty"), &context, error));
    *(const char **)field = copy_name(options->arena, value);
    return JIT_OK;
}

static jit_status set_option(Arena *scratch, jit_options *options, const char *name, const char *value,
                             jit_error *error) {
    Text accepted = {.arena = scratch};
    for (int i = 0; i < COUNT_OF(known_options); i++) {
        const Option *option = &known_options[i];
        if (!strcmp(name, option->name)) {
            TRY(blame(error, set_field(scratch, options, option, value, error), "option %s", name));
            options->given |= 1U << i;
            return JIT_OK;
        }
        text_printf(&accepted, "%s%s", i ? ", " : "", option->name);
    }
    return fail(error, JIT_ERR_ARGUMENT, "unknown option '%s'; the options are %s", name, accepted.data);
}

jit_status jit_options_set(jit_options *options, const char *name, const char *value, jit_error *error) {
    REQUIRE(options, error);
    REQUIRE(name, error);
    REQUIRE(value, error);
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, set_option(scratch, options, name, value, error));
}

jit_status options_set_unless_given(jit_options *options, const char *name, const char *value, jit_error *error) {
    for (int i = 0; i < COUNT_OF(known_options); i++)
        if (options->given >> i & 1 && !strcmp(name, known_options[i].name)) return JIT_OK;
    return jit_options_set(options, name, value, error);
}

static jit_status create_options(Arena *scratch, jit_options **created) {
    Arena *arena = arena_create(scratch);
    *created = COPY(arena, jit_options, &defaults, 1);
    (*created)->arena = arena;
    arena_detach(arena);
    return JIT_OK;
}

static jit_status try_to_create_options(jit_options **created) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, NULL);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, create_options(scratch, created));
}

jit_options *jit_options_create(void) {
    jit_options *options = NULL;
    try_to_create_options(&options);
    return options;
}

void jit_options_destroy(jit_options *options) {
    if (options) arena_release(options->arena);
}

static jit_status set_engine(jit_options *options, jit_engine *engine) {
    arena_hold(options->arena, engine->arena);
    options->engine = engine;
    return JIT_OK;
}

jit_status jit_options_set_engine(jit_options *options, jit_engine *engine, jit_error *error) {
    REQUIRE(options, error);
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, set_engine(options, engine_or_default(scratch, engine)));
}

jit_status jit_options_set_threads(jit_options *options, const jit_threads *threads, jit_error *error) {
    REQUIRE(options, error);
    return threads_from_host(threads, &options->host_threads, error);
}

jit_status jit_options_set_allocator(jit_options *options, const jit_allocator *allocator, jit_error *error) {
    REQUIRE(options, error);
    jit_allocator copy;
    TRY(copy_sized("allocator", allocator, &copy, sizeof copy, error));
    REQUIRE(allocator->allocate, error);
    REQUIRE(allocator->release, error);
    options->allocator = copy;
    return JIT_OK;
}

jit_status jit_options_set_cancel(jit_options *options, const jit_cancel *cancel, jit_error *error) {
    REQUIRE(options, error);
    jit_cancel copy;
    TRY(copy_sized("cancel", cancel, &copy, sizeof copy, error));
    REQUIRE(cancel->requested, error);
    options->cancel = copy;
    return JIT_OK;
}
