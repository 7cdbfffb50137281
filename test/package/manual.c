// The C examples of docs/embedding.md, one after another, and the result that they must reach.
#include <cblas.h>
#include <jitfuse/jitfuse.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                                    \
    if ((call) != JIT_OK) return fprintf(stderr, "%s\n", error.message), 1

#include FUNCTIONS

int main(void) {
#include MANUAL
    return !(fabsf(out[2] - 6) + fabsf(ys[0] - 2) + fabsf(ys[1] - 3) + fabsf(ys[2] - 4) + fabsf(ys[3] - 5) < 1e-5f);
}
