// Targets by name, and loading and unloading code from several threads.
#include "test/support/op_loop.h"
#include "test/support/test.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const OpLoop fmod_loop = {OP_FMOD, {JIT_F64, JIT_F64}, JIT_F64, 4, 1, NULL,
                                 NULL}; // calls libm for huge quotients

static const Target *host(void) {
    const Target *target = NULL;
    ck_assert_int_eq(target_named("host", &target, NULL), JIT_OK);
    return target;
}

static Text object_of(Module *module) {
    Text object = {.arena = module->arena};
    jit_error error;
    ASSERT_OK(module_emit(module, CODE_OBJECT, &object, &error), error);
    return object;
}

static bool divides(const LoadedKernel *kernel) {
    double x[] = {1, 5, -7, 0x1p201}, three[] = {3, 3, 3, 3}, y[4] = {0};
    loop_run(kernel, (void *[]){y, x, three}, 3, 4);
    return y[0] == 1 && y[1] == 2 && y[2] == -1 && y[3] == 2;
}

static int mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    int lines = 0;
    for (int c = 0; (c = fgetc(maps)) != EOF;) lines += c == '\n';
    ck_assert_int_eq(fclose(maps), 0);
    return lines;
}

START_TEST(targets_come_only_from_the_table) {
    const Target *target = NULL;
    jit_error error;
    ck_assert(host()->runs_here);
    ASSERT_OK(target_named(host()->name, &target, &error), error);
    ck_assert_ptr_eq(target, host());
    ck_assert_int_eq(target_named("pentium", &target, &error), JIT_ERR_ARGUMENT);
    ASSERT_CONTAINS(error.message, "'pentium'");
    ASSERT_CONTAINS(error.message, "x86-64-v3");
}
END_TEST

START_TEST(unloading_frees_the_memory) {
    enum { ROUNDS = 300 };
    jit_error error;
    Text object = object_of(loop_build(test_arena, host(), &fmod_loop, "rest"));
    int before = mapping_count();
    for (int round = 0; round < ROUNDS; round++) {
        LoadedKernel kernel;
        ASSERT_OK(loader_load(&(Object){"rest", object.data, object.size}, _i ? ANNOUNCE_TO_GDB : 0, &kernel, &error),
                  error);
        ck_assert(divides(&kernel));
        loader_unload(&kernel);
    }
    ck_assert_int_lt(mapping_count() - before, ROUNDS / 2);
}
END_TEST

START_TEST(a_bad_object_is_an_error) {
    LoadedKernel kernel;
    jit_error error;
    ck_assert_int_ne(loader_load(&(Object){"kernel", (int64_t[16]){0}, 128}, 0, &kernel, &error), JIT_OK);

    Module *module = loop_build(test_arena, host(), &fmod_loop, "rest");
    LLVMSetValueName2(LLVMGetNamedFunction(module->module, "fmod"), "nowhere", strlen("nowhere"));
    Text object = object_of(module);
    ck_assert_int_ne(loader_load(&(Object){"rest", object.data, object.size}, 0, &kernel, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, "nowhere");
    ck_assert_ptr_null(kernel.pages);
}
END_TEST

// What does load is not run, since its code may be what was damaged.
START_TEST(a_damaged_object_never_crashes_the_loader) {
    Text object = object_of(loop_build(test_arena, host(), &fmod_loop, "rest"));
    unsigned char *bytes = COPY(test_arena, unsigned char, object.data, object.size);
    size_t refused = 0;
    for (size_t at = 0; at < object.size; at++) {
        LoadedKernel kernel;
        unsigned char flip = (unsigned char[]){0x01, 0x40, 0xFF}[_i];
        bytes[at] ^= flip;
        refused += loader_load(&(Object){"rest", bytes, object.size}, ANNOUNCE_TO_GDB, &kernel, NULL) != JIT_OK;
        loader_unload(&kernel);
        bytes[at] ^= flip;
    }
    ck_assert_uint_gt(refused, 0);
    ck_assert_uint_lt(refused, object.size);
}
END_TEST

START_TEST(invalid_ir_is_an_error) {
    Module *module = loop_build(test_arena, host(), &fmod_loop, "rest");
    add_block(module, "unfinished");
    Text object = {.arena = test_arena};
    jit_error error;
    ck_assert_int_eq(module_emit(module, CODE_OBJECT, &object, &error), JIT_ERR_INTERNAL);
    ASSERT_CONTAINS(error.message, "unfinished");
}
END_TEST

enum { THREADS = 4, KERNELS_PER_THREAD = 10 };

typedef struct {
    pthread_t thread;
    const Target *target;
    int number, successes;
} Worker;

static void *compile_and_run(void *argument) {
    Worker *worker = argument;
    for (int i = 0; i < KERNELS_PER_THREAD; i++) {
        Arena *arena = arena_create(NULL);
        const char *symbol = arena_printf(arena, "rest_%d", worker->number);
        LoadedKernel kernel = {0};
        if (loop_load_kernel(arena, worker->target, &fmod_loop, symbol, &kernel, NULL) == JIT_OK)
            worker->successes += divides(&kernel);
        loader_unload(&kernel);
        arena_release(arena);
    }
    return NULL;
}

START_TEST(threads_load_at_once) {
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (Worker){.target = host(), .number = i};
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, compile_and_run, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        ck_assert_int_eq(workers[i].successes, KERNELS_PER_THREAD);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, targets_come_only_from_the_table);
    tcase_add_loop_test(tests, unloading_frees_the_memory, 0, 2);
    tcase_add_test(tests, a_bad_object_is_an_error);
    tcase_add_loop_test(tests, a_damaged_object_never_crashes_the_loader, 0, 3);
    tcase_add_test(tests, invalid_ir_is_an_error);
    tcase_add_test(tests, threads_load_at_once);
}
