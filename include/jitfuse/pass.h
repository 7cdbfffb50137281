// Passes of your own, written in C. docs/inspecting.md has an example.
#ifndef JITFUSE_PASS_H
#define JITFUSE_PASS_H

#include <jitfuse/listing.h>

typedef struct jit_pass {
    size_t size;
    const char *name; // "user_", and then letters, digits and underscores
    void *context;    // must stay valid while any options or program has the pass

    // Called for each operator in order. `op` and its listing show the graph as it was when the pass began, and last
    // until the pass ends. `results` holds the ids of op's results. A visitor leaves them alone. To replace one, add
    // operators to `graph` and overwrite the id with that of a value of the same type. The new operators may read the
    // results of `op` and of those before it. From then on, the old id stands for the replacement.
    //
    // `graph` is only lent: it takes no new inputs or outputs, and no ops but built-in ones and those of its engine.
    // A failure becomes JIT_ERR_HOST, with what the callback wrote to error->message. Any thread may call it, for each
    // plan, dump or listing, so it must decide alike each time, and must not use the program.
    jit_status (*visit)(void *context, jit_graph *graph, const jit_operator *op, jit_id *results, jit_error *error);
} jit_pass;

// By default such passes run first, oldest first. Where the option "passes" is set, they run where it names them, so
// add them before setting it.
JIT_API jit_status jit_options_add_pass(jit_options *options, const jit_pass *pass, jit_error *error);

#endif
