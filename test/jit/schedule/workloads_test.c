// What the benchmark's workloads compile to: few kernels, little memory between them, and vector code.
#include "lib/base/arithmetic.h"
#include "lib/base/file.h"
#include "lib/base/list.h"
#include "test/support/test.h"

#include <glob.h>
#include <jitfuse/jitfuse.h>

static glob_t workloads;

static int most_launches(const char *path) {
    static const struct {
        const char *name;
        int launches;
    } several[] = {{"box_iou.jit", 2},
                   {"layernorm_backward.jit", 2},
                   {"pairwise_distances.jit", 2},
                   {"standardize_columns.jit", 3}};
    for (int i = 0; i < COUNT_OF(several); i++)
        if (!strcmp(path_base_name(path), several[i].name)) return several[i].launches;
    return 1;
}

static int64_t port_bytes(const jit_port *port) {
    int64_t bytes = (int64_t)jit_dtype_size(port->spec.dtype);
    for (int axis = 0; axis < port->spec.rank; axis++) bytes *= port->spec.shape[axis];
    return bytes;
}

static int64_t largest_port(const jit_program *program) {
    int64_t bytes = 0;
    for (size_t i = 0; jit_program_input(program, i); i++)
        bytes = max64(bytes, port_bytes(jit_program_input(program, i)));
    for (size_t i = 0; jit_program_output(program, i); i++)
        bytes = max64(bytes, port_bytes(jit_program_output(program, i)));
    return bytes;
}

START_TEST(a_workload_fuses) {
    const char *path = workloads.gl_pathv[_i];
    jit_error error;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    char *plan = NULL;
    ASSERT_OK(jit_graph_load(NULL, path, &graph, &error), error);
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &error), error);
    ck_assert_msg(jit_program_counter(program, "launches") <= most_launches(path), "%s takes too many kernels", path);
    ck_assert_msg(jit_program_counter(program, "intermediate_bytes") < largest_port(program) / 8, "%s stores much",
                  path);
    ASSERT_OK(jit_program_dump(program, "plan", NULL, 0, &plan, &error), error);
    ck_assert_msg(strstr(plan, " vector i"), "%s has no vector loop", path);
    jit_string_destroy(plan);
    jit_program_destroy(program);
    jit_graph_destroy(graph);
}

void add_tests(TCase *tests) {
    glob(SOURCE_DIR "/bench/workloads/*.jit", GLOB_NOCHECK, NULL, &workloads);
    tcase_add_loop_test(tests, a_workload_fuses, 0, (int)workloads.gl_pathc);
}
