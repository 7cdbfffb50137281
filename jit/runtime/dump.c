#include "jit/runtime/dump.h"

#include "jit/runtime/arguments.h"
#include "jit/runtime/kernels.h"
#include "jit/runtime/profile.h"
#include "lib/base/stack.h"
#include "lib/formats/graphviz.h"
#include "lib/formats/jit.h"

#include <inttypes.h>
#include <stdlib.h>

const PlannedStage planned_stages[] = {{"fused", "fused.jit"},
                                       {"dot", "fused.dot"},
                                       {"plan", "plan.txt"},
                                       {"llvm", "kernels.ll"},
                                       {"asm", "kernels.s"},
                                       {"explain", "explain.txt"},
                                       {0}};

void print_origin(Text *text, const Origin *origin) {
    if (origin->name) text_printf(text, "%s = ", origin->name);
    text_put(text, origin->op);
}

void print_origins(Text *text, const Task *task, int most) {
    int count = task->launch->origins.count;
    if (!count) text_put(text, "a copy");
    for (int i = 0; i < count && i < most; i++) {
        if (i) text_put(text, ", ");
        print_origin(text, task->launch->origins.items[i]);
    }
    if (count > most) text_printf(text, " and %d more", count - most);
}

static void print_buffer(Text *text, const Draft *draft, const Buffer *buffer) {
    const Value *value = buffer->value;
    if (buffer->storage == IN_PORT)
        text_printf(text, "%s %s", buffer->port < draft->program->input_count ? "input" : "output",
                    draft->program->ports[buffer->port].name);
    else if (buffer->storage == IN_BLOCK)
        text_printf(text, "block+%" PRId64, buffer->offset);
    else
        text_put(text, buffer->storage == IN_CONSTANT ? "constant" : "precomputed");
    if (value && value->name && buffer->storage != IN_PORT) text_printf(text, " %s", value->name);
    text_printf(text, ": %s, %" PRId64 " bytes\n", value ? show(&value->type).text : "a temporary", buffer->bytes);
}

static void print_task(Text *text, const Draft *draft, const Task *task) {
    const Launch *launch = task->launch;
    if (launch->kernel)
        text_printf(text, "%s: %" PRId64 " chunk%s, %" PRId64 " bytes of scratch, about %" PRId64 " ns\n",
                    kernel_symbol(draft->arena, task->first_alike), launch->chunks, launch->chunks == 1 ? "" : "s",
                    launch->scratch_bytes, (int64_t)launch->nanoseconds);
    else
        text_printf(text, "host op %s\n", task->node->op->name);
    EACH (binding, launch->bindings) {
        text_put(text, binding->writes ? "  writes " : "  reads ");
        print_buffer(text, draft, bound_buffer(task, binding));
    }
}

static void print_plan(Text *text, const Draft *draft, TaskList kernels) {
    text_printf(text, "target %s, a block of %" PRId64 " bytes\n", draft->program->options.target->name,
                draft->block_bytes);
    int steps = 0;
    EACH (task, draft->tasks) {
        if ((*task)->is_precomputed)
            text_put(text, "once: ");
        else
            text_printf(text, "step %d: ", steps++);
        print_task(text, draft, *task);
    }
    EACH (task, kernels) {
        text_printf(text, "\nkernel %s\n", kernel_symbol(draft->arena, *task));
        kernel_print((*task)->launch->kernel, text);
    }
}

// All kernels go into one module, so that LLVM's tools can read the text as one file.
static jit_status print_code(Text *text, const Draft *draft, TaskList tasks, CodeForm form, jit_error *error) {
    NamedKernel *kernels = NEW(draft->arena, NamedKernel, tasks.count);
    for (int i = 0; i < tasks.count; i++)
        kernels[i] = (NamedKernel){tasks.items[i]->launch->kernel, kernel_symbol(draft->arena, tasks.items[i])};
    return kernels_generate(kernels, tasks.count, draft->program->options.target, form, text, error);
}

jit_status dump_planned_stage(Arena *scratch, jit_program *program, const Request *request, const char *stage,
                              Text *text, jit_error *error) {
    Draft draft = {.arena = scratch, .program = program, .passes.verifies = program->options.verifies};
    draft.passes.wants_remarks = !strcmp(stage, "explain");
    TRY(draft_fuse(&draft, request, program_pipeline(program), error));
    if (!strcmp(stage, "fused") || !strcmp(stage, "dot")) {
        (strcmp(stage, "dot") ? print_jit : print_graphviz)(text, draft.graph);
        return JIT_OK;
    }
    TRY(draft_schedule(&draft, request, error));
    if (!strcmp(stage, "explain")) return explain(&draft, request, text, error);
    identify_kernels(&draft);
    TaskList kernels = distinct_kernels(scratch, draft.tasks);
    if (strcmp(stage, "plan") != 0)
        return print_code(text, &draft, kernels, strcmp(stage, "llvm") ? CODE_ASSEMBLY : CODE_LLVM, error);
    print_plan(text, &draft, kernels);
    return JIT_OK;
}

static jit_status dump_stage(jit_program *program, const char *stage, const jit_tensor *inputs, size_t input_count,
                             Text *text, jit_error *error) {
    if (!strcmp(stage, "graph")) {
        print_jit(text, program->source);
        return JIT_OK;
    }
    if (!strcmp(stage, "profile") || !strcmp(stage, "trace")) {
        if (!program->profile) return fail(error, JIT_ERR_ARGUMENT, "the stage %s needs the option profile=on", stage);
        (strcmp(stage, "trace") ? print_profile_table : print_chrome_trace)(text, program->profile);
        return JIT_OK;
    }
    const PlannedStage *known = planned_stages;
    while (known->name && strcmp(known->name, stage) != 0) known++;
    if (!known->name)
        return fail(error, JIT_ERR_ARGUMENT,
                    "unknown stage '%s'; the stages are graph, fused, dot, plan, llvm, asm, explain, profile, trace",
                    stage);
    Request request;
    TRY(input_count ? request_from_inputs(text->arena, program, inputs, input_count, &request, error)
                    : request_from_declarations(text->arena, program, NULL, 0, &request, error));
    return dump_planned_stage(text->arena, program, &request, stage, text, error);
}

typedef struct {
    jit_program *program;
    const char *stage;
    const jit_tensor *inputs;
    size_t input_count;
    char **text;
} DumpRequest;

static jit_status dump(Arena *scratch, void *argument, jit_error *error) {
    const DumpRequest *asked = argument;
    Text text = {.arena = scratch};
    TRY(dump_stage(asked->program, asked->stage, asked->inputs, asked->input_count, &text, error));
    *asked->text = memcpy(heap_alloc(text.size + 1, 1), text_string(&text), text.size + 1);
    return JIT_OK;
}

jit_status jit_program_dump(jit_program *program, const char *stage, const jit_tensor *inputs, size_t input_count,
                            char **text, jit_error *error) {
    REQUIRE(text, error);
    *text = NULL;
    REQUIRE(program, error);
    REQUIRE(stage, error);
    return on_own_stack(dump, &(DumpRequest){program, stage, inputs, input_count, text}, error);
}

void jit_string_destroy(char *text) { free(text); }
