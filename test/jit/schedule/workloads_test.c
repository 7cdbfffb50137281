// What the benchmark's workloads compile to: few kernels, little memory between them, and vector code.
#include "lib/base/arithmetic.h"
#include "lib/base/file.h"
#include "lib/base/list.h"
#include "test/support/test.h"

#include <glob.h>
#include <jitfuse/jitfuse.h>
#include <stdlib.h>

static glob_t workloads;

static int most_launches(const char *path) {
    static const struct {
        const char *name;
        int launches;
    } several[] = {{"box_iou.jit", 2},
                   {"greedy_token.jit", 2},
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

// The share of all iterations that run in nests with several lanes and a vector loop that is not tiny. It reads the
// dump "nests:vectorize", in which each group is one nest.
static double vectorized_share(char *dump) {
    double all = 0, vectorized = 0, iterations = 0;
    bool has_lanes = false, has_long_vector = false;
    for (char *rest = NULL, *line = strtok_r(dump, "\n", &rest);; line = strtok_r(NULL, "\n", &rest)) {
        if (!line || !strncmp(line, "group ", strlen("group "))) {
            all += iterations;
            vectorized += has_lanes && has_long_vector ? iterations : 0;
            if (!line) return vectorized / all;
            iterations = 1;
            has_lanes = has_long_vector = false;
        } else if (strstr(line, " < ")) {
            double extent = strtod(strstr(line, " < ") + strlen(" < "), NULL);
            iterations *= extent;
            has_long_vector |= strstr(line, " vector i") && extent > 4;
        } else if (strstr(line, " lanes")) {
            has_lanes = !strstr(line, " x 1 lanes");
        }
    }
}

START_TEST(a_workload_fuses_and_vectorizes) {
    const char *path = workloads.gl_pathv[_i];
    jit_error error;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    char *nests = NULL;
    ASSERT_OK(jit_graph_load(NULL, path, &graph, &error), error);
    ASSERT_OK(jit_compile_graph(graph, NULL, &program, &error), error);
    int64_t launches = jit_program_counter(program, "launches"); // 0 if nothing was planned
    ck_assert_msg(launches >= 1 && launches <= most_launches(path), "%s takes %d kernels", path, (int)launches);
    // The partial totals of a sum of columns take a sixteenth of its input, and layernorm_backward has two.
    ck_assert_msg(jit_program_counter(program, "intermediate_bytes") < largest_port(program) / 6, "%s stores much",
                  path);
    ASSERT_OK(jit_program_dump(program, "nests:vectorize", NULL, 0, &nests, &error), error);
    double share = vectorized_share(nests);
    ck_assert_msg(share > 0.99, "only %.2f of %s runs in full vectors", share, path);
    jit_string_destroy(nests);
    jit_program_destroy(program);
    jit_graph_destroy(graph);
}

void add_tests(TCase *tests) {
    setenv("JITFUSE_VERIFY", "1", 1);
    glob(SOURCE_DIR "/bench/workloads/*.jit", GLOB_NOCHECK, NULL, &workloads);
    tcase_add_loop_test(tests, a_workload_fuses_and_vectorizes, 0, (int)workloads.gl_pathc);
}
