// Reads the command line. Exits with 0; with 1 for bad input or a failed check; or with 2 for bad usage.
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/formats/npy.h"
#include "lib/formats/saved.h"
#include "tools/command.h"

#include <getopt.h>
#include <jitfuse/jitfuse.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BAD_INPUT = 1, BAD_USAGE = 2 };

static const char help[] =
    "usage: jitfuse COMMAND ...\n\n"
    "  run MODEL [INPUT]... [-o FILE]...  run it; one -o for each output, or none to print them\n"
    "  compile MODEL [INPUT]... -o FILE   save it with its machine code, as FILE.jitfuse\n"
    "      --dim NAME=1..512              the sizes to compile for; also as a list, such as 1,8,16..32\n"
    "  check MODEL [INPUT]...             judge each op against the reference, and fused against unfused\n"
    "      --expect NAME=FILE             compare an output with a file instead\n"
    "  check FOLDER...                    run ONNX test cases, or trees of them\n"
    "      --rtol X, --atol X             tolerances for files and cases (1e-3, 1e-7)\n"
    "      --skip FILE                    leave out the cases that start this file's lines\n"
    "      --min-passed N                 fail if fewer cases pass\n"
    "  bench MODEL... [INPUT]...          time fused against unfused\n"
    "      --json                         print JSON\n"
    "      --seconds X                    time spent on each model (0.5)\n"
    "      --shapes                       also time it with a dynamic dim, and the cost of a new size\n"
    "      --profile, --trace FILE        time each kernel, as a table or a Chrome trace\n"
    "  dump MODEL [INPUT]... [-o FILE]    print one stage\n"
    "      --stage STAGE                  graph (the default), fused, nests[:STEP], plan, llvm, asm or dot\n"
    "  explain MODEL [INPUT]...           what fused, what did not and why, and the bytes saved\n\n"
    "MODEL is ONNX, .jit text or a .jitfuse file. INPUT is [NAME=]FILE. A tensor FILE is .npy or ONNX .pb.\n"
    "Every command but run and compile makes up the inputs that are not given, and all take:\n"
    "  --threads N           at most this many threads\n"
    "  --dim NAME=SIZE       the size of a named dim\n"
    "  --set OPTION=VALUE    such as fuse=off, target=x86-64-v3 or outputs=a,b\n"
    "  -h, --help, --version\n\n"
    "Exit status: 0; 1 for bad input or a failed check; 2 for bad usage.\n";

static const struct option flags[] = {
    {"threads", required_argument, NULL, 't'},    {"dim", required_argument, NULL, 'd'},
    {"set", required_argument, NULL, 's'},        {"output", required_argument, NULL, 'o'},
    {"expect", required_argument, NULL, 'e'},     {"rtol", required_argument, NULL, 'r'},
    {"atol", required_argument, NULL, 'a'},       {"skip", required_argument, NULL, 'k'},
    {"min-passed", required_argument, NULL, 'm'}, {"json", no_argument, NULL, 'j'},
    {"seconds", required_argument, NULL, 'c'},    {"shapes", no_argument, NULL, 'y'},
    {"profile", no_argument, NULL, 'p'},          {"trace", required_argument, NULL, 'T'},
    {"stage", required_argument, NULL, 'S'},      {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},          {0},
};

typedef struct {
    const char *name;
    Command *run;
    const char *flags, *stage;
} Subcommand;

static const Subcommand subcommands[] = {
    {"run", run_command, "tdso", NULL},           {"check", check_command, "tdserakm", NULL},
    {"bench", bench_command, "tdsjcypT", NULL},   {"dump", dump_command, "tdsoS", "graph"},
    {"explain", dump_command, "tdso", "explain"}, {"compile", compile_command, "tdso", NULL},
};

#define MISUSE(...) fail(error, JIT_ERR_ARGUMENT, __VA_ARGS__)

static Pair split_pair(Arena *arena, const char *text) {
    const char *equals = strchr(text, '=');
    return equals ? (Pair){arena_string(arena, text, (size_t)(equals - text)), equals + 1} : (Pair){NULL, text};
}

static jit_status add_pair(Arena *arena, Pairs *pairs, const char *form, jit_error *error) {
    Pair pair = split_pair(arena, optarg);
    if (!pair.name || !*pair.name || !*pair.value) return MISUSE("expected %s, not '%s'", form, optarg);
    PUSH(arena, pairs, pair);
    return JIT_OK;
}

static bool is_count(const char *text, size_t most_digits) {
    return *text && strlen(text) <= most_digits && !text[strspn(text, "0123456789")];
}

static jit_status read_number(const char *flag, double *number, jit_error *error) {
    char *end;
    *number = strtod(optarg, &end);
    bool is_valid = end > optarg && !*end && *number >= 0 && isfinite(*number);
    return is_valid ? JIT_OK : MISUSE("%s takes a number of 0 or more, not '%s'", flag, optarg);
}

static jit_status read_flag(Arena *arena, int flag, Arguments *a, jit_error *error) {
    switch (flag) {
    case 't': PUSH(arena, &a->settings, (Pair){"threads", optarg}); break;
    case 'd': return add_pair(arena, &a->dims, "--dim NAME=SIZE", error);
    case 's': return add_pair(arena, &a->settings, "--set OPTION=VALUE", error);
    case 'e': return add_pair(arena, &a->expected, "--expect NAME=FILE", error);
    case 'o': PUSH(arena, &a->outputs, optarg); break;
    case 'r': return read_number("--rtol", &a->rtol, error);
    case 'a': return read_number("--atol", &a->atol, error);
    case 'c': return read_number("--seconds", &a->seconds, error);
    case 'k': a->skip = optarg; break;
    case 'm':
        if (!is_count(optarg, 9)) return MISUSE("--min-passed takes a count, not '%s'", optarg);
        a->min_passed = (int)strtol(optarg, NULL, 10);
        break;
    case 'j': a->json = true; break;
    case 'y': a->shapes = true; break;
    case 'p': a->profile = true; break;
    case 'T': a->trace = optarg; break;
    default: a->stage = optarg;
    }
    return JIT_OK;
}

// In bench's list, a file that is no tensor is the next model, whatever its name.
static bool is_model(Arena *arena, const Subcommand *command, const char *word) {
    if (path_has_suffix(word, ".npy") || path_has_suffix(word, ".pb")) return false;
    Bytes head = file_head(arena, word, NPY_MAGIC_SIZE);
    if (starts_as_npy(head)) return false;
    return path_has_suffix(word, ".jit") || path_has_suffix(word, ".onnx") || path_has_suffix(word, SAVED_SUFFIX) ||
           (command->run == bench_command && head.size);
}

static void add_operand(Arena *arena, const Subcommand *command, Arguments *a, const char *word) {
    if (!a->models.count || is_folder(a->models.items[0]) || is_model(arena, command, word))
        PUSH(arena, &a->models, word);
    else
        PUSH(arena, &a->inputs, access(word, F_OK) ? split_pair(arena, word) : (Pair){NULL, word});
}

static jit_status check_settings(const Arguments *a, jit_error *error) {
    jit_options *options = jit_options_create();
    jit_status status = JIT_OK;
    EACH (setting, a->settings)
        if (!status) status = jit_options_set(options, setting->name, setting->value, error);
    jit_options_destroy(options);
    return status;
}

static const char *flag_name(int letter) {
    const struct option *flag = flags;
    while (flag->val != letter) flag++;
    return flag->name;
}

// `given` holds the letters of the flags on the command line.
static jit_status refuse_flags(const char *given, const char *letters, const char *use, jit_error *error) {
    const char *flag = strpbrk(given, letters);
    return flag ? MISUSE("%s does not take --%s", use, flag_name(*flag)) : JIT_OK;
}

// A command has several uses, and a flag that only another use would read is refused.
static jit_status check_flags_apply(const Subcommand *command, const Arguments *a, const char *given,
                                    jit_error *error) {
    if (command->run == check_command && is_folder(a->models.items[0])) {
        if (find_setting(a, "outputs")) return MISUSE("check on folders does not take --set outputs");
        return refuse_flags(given, "de", "check on folders", error);
    }
    if (command->run == check_command) {
        TRY(refuse_flags(given, "km", "check on a model", error));
        return refuse_flags(given, a->expected.count ? "" : "ra", "check without --expect", error);
    }
    EACH (setting, a->settings)
        if (a->stage && !strcmp(a->stage, "graph") && strcmp(setting->name, "outputs") != 0 &&
            strcmp(setting->name, "threads") != 0)
            return MISUSE("the stage graph does not take --set %s; choose a later --stage", setting->name);
    return JIT_OK;
}

// One of two values would be dropped.
static jit_status check_nothing_repeats(const Arguments *a, const char *given, jit_error *error) {
    for (const char *flag = given; (flag = strpbrk(flag, "rakmcTS")); flag++)
        if (strchr(flag + 1, *flag)) return MISUSE("--%s is given twice", flag_name(*flag));
    EACH (setting, a->settings)
        if (strcmp(setting->value, find_setting(a, setting->name)) != 0)
            return MISUSE("the option %s is given two values", setting->name);
    return JIT_OK;
}

static jit_status check_compile_usage(Arena *arena, const Arguments *a, jit_error *error) {
    if (a->outputs.count != 1) return MISUSE("compile takes one -o, such as -o model" SAVED_SUFFIX);
    EACH (dim, a->dims) {
        if (!read_size_ranges(arena, dim, &(DimRanges){0}))
            return MISUSE("--dim %s takes sizes such as 64, 1..512 or 1,8,16..32, not '%s'", dim->name, dim->value);
        for (const Pair *earlier = a->dims.items; earlier < dim; earlier++)
            if (!strcmp(earlier->name, dim->name))
                return MISUSE("--dim %s is given twice; put commas between its sizes", dim->name);
    }
    return JIT_OK;
}

static jit_status check_usage(Arena *arena, const Subcommand *command, const Arguments *a, jit_error *error) {
    static const char *const stages[] = {"graph", "fused", "nests", "plan", "llvm", "asm", "dot", "explain"};
    bool takes_many = command->run == bench_command || (command->run == check_command && is_folder(a->models.items[0]));
    if (a->models.count > 1 && !takes_many) return MISUSE("%s takes one model, not %d", command->name, a->models.count);
    if (command->run == compile_command) return check_compile_usage(arena, a, error);
    if (a->trace && a->models.count > 1) return MISUSE("--trace takes one model");
    if (a->stage && a->outputs.count > 1) return MISUSE("%s takes one -o", command->name);
    EACH (dim, a->dims)
        if (!is_count(dim->value, 18)) return MISUSE("--dim %s takes a size, not '%s'", dim->name, dim->value);
    bool is_stage = !a->stage || !strncmp(a->stage, "nests:", strlen("nests:")); // the library checks the step
    for (int i = 0; i < COUNT_OF(stages) && !is_stage; i++) is_stage = !strcmp(a->stage, stages[i]);
    return is_stage
               ? JIT_OK
               : MISUSE("unknown stage '%s'; the stages are graph, fused, nests, plan, llvm, asm and dot", a->stage);
}

// argv starts at the subcommand's name.
static jit_status read_arguments(Arena *arena, const Subcommand *command, int argc, char **argv, Arguments *a,
                                 jit_error *error) {
    *a = (Arguments){.stage = command->stage, .rtol = 1e-3, .atol = 1e-7, .seconds = 0.5};
    Text given = {.arena = arena};
    for (int index = -1;; index = -1) {
        int flag = getopt_long(argc, argv, "-:o:", flags, &index);
        if (flag == -1) break;
        if (flag == ':') return MISUSE("%s needs a value", argv[optind - 1]);
        if (flag == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0) return MISUSE("unknown flag -%c", optopt);
        if (flag == '?') return MISUSE("unknown flag %s", argv[optind - 1]);
        if (flag == 1) {
            add_operand(arena, command, a, optarg);
            continue;
        }
        if (!strchr(command->flags, flag))
            return MISUSE("%s does not take %s%s", command->name, index < 0 ? "-" : "--",
                          index < 0 ? "o" : flags[index].name);
        text_printf(&given, "%c", flag);
        TRY(read_flag(arena, flag, a, error));
    }
    while (optind < argc) add_operand(arena, command, a, argv[optind++]);
    if (!a->models.count) return MISUSE("%s needs a model", command->name);
    TRY(check_usage(arena, command, a, error));
    TRY(check_flags_apply(command, a, text_string(&given), error));
    return check_nothing_repeats(a, text_string(&given), error);
}

static jit_status dispatch(Arena *arena, int argc, char **argv, int *exit_status, jit_error *error) {
    if (argc < 2) return MISUSE("no command; the commands are run, compile, check, bench, dump and explain");
    for (const Subcommand *command = subcommands; command < subcommands + COUNT_OF(subcommands); command++) {
        if (strcmp(argv[1], command->name) != 0) continue;
        Arguments arguments;
        TRY(read_arguments(arena, command, argc - 1, argv + 1, &arguments, error));
        *exit_status = BAD_INPUT;
        TRY(check_settings(&arguments, error));
        TRY(command->run(arena, &arguments, error));
        return fflush(stdout) || ferror(stdout) ? fail_on_file("standard output", error) : JIT_OK;
    }
    return MISUSE("unknown command '%s'; the commands are run, compile, check, bench, dump and explain", argv[1]);
}

static jit_status guarded_dispatch(int argc, char **argv, int *exit_status, jit_error *error) {
    Guard guard;
    if (setjmp(guard.out_of_memory)) return guard_fail(&guard, error);
    Arena *scratch = guard_enter(&guard);
    return guard_leave(&guard, dispatch(scratch, argc, argv, exit_status, error));
}

int jit_command_main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) return fputs(help, stdout) < 0;
        if (!strcmp(argv[i], "--version")) return printf("jitfuse %s\n", jit_version()) < 0;
    }
    jit_error error;
    int exit_status = BAD_USAGE;
    if (guarded_dispatch(argc, argv, &exit_status, &error) == JIT_OK) return 0;
    fflush(stdout);
    fprintf(stderr, "jitfuse: %s\n%s", error.message, exit_status == BAD_USAGE ? "See jitfuse --help.\n" : "");
    return exit_status;
}
