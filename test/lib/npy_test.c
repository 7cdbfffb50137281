// .npy files, against those that NumPy wrote into test/data.
#include "lib/base/list.h"
#include "lib/formats/npy.h"
#include "test/support/test.h"

#include <stdio.h>
#include <unistd.h>

static Blob *data_file(const char *name) {
    Blob *file;
    jit_error error;
    ASSERT_OK(
        blob_map(test_arena, arena_printf(test_arena, SOURCE_DIR "/test/data/%s.npy", name), SIZE_MAX, &file, &error),
        error);
    return file;
}

static Tensor read_ok(Blob *file) {
    Tensor tensor;
    jit_error error;
    ASSERT_OK(parse_npy(test_arena, "x.npy", file, &tensor, &error), error);
    return tensor;
}

static void assert_refused(Blob *file, const char *cause) {
    Tensor tensor;
    jit_error error;
    ck_assert_int_ne(parse_npy(test_arena, "x.npy", file, &tensor, &error), JIT_OK);
    ASSERT_CONTAINS(error.message, arena_printf(test_arena, "x.npy: %s", cause));
}

// Each is arange(24).reshape(2, 3, 4).
static const struct {
    const char *name;
    jit_dtype dtype;
} counting[] = {
    {"bool", JIT_BOOL},
    {"int8", JIT_I8},
    {"uint16", JIT_U16},
    {"int64", JIT_I64},
    {"float16", JIT_F16},
    {"float32", JIT_F32},
    {"fortran", JIT_F32},
    {"big_endian", JIT_F32},
    {"version_2", JIT_F32},
    {"version_3", JIT_F32},
    {"fortran_big_endian", JIT_F64},
};

START_TEST(any_layout_and_version_reads_the_same) {
    Tensor tensor = read_ok(data_file(counting[_i].name));
    jit_dtype dtype = counting[_i].dtype;
    ck_assert(type_equal(&tensor.type, &FIXED_TYPE(dtype, 2, 3, 4)));
    for (int i = 0; i < 24; i++)
        ck_assert_int_eq(scalar_convert(tensor_get(&tensor, i), dtype, JIT_I64).i, dtype == JIT_BOOL ? i > 0 : i);
}

static const char *const plain[] = {"bool", "int8", "uint16", "int64", "float16", "float32", "scalar", "empty", "bias"};

START_TEST(we_write_the_bytes_that_numpy_does) {
    Blob *original = data_file(plain[_i]), *written;
    Tensor tensor = read_ok(original);
    const char *path = arena_printf(test_arena, P_tmpdir "/jitfuse-%d.npy", getpid());
    jit_error error;
    FileToWrite file = npy_file(test_arena, path, &tensor);
    ASSERT_OK(file_write(test_arena, path, file.parts, file.part_count, &error), error);
    ASSERT_OK(blob_map(test_arena, path, SIZE_MAX, &written, &error), error);
    unlink(path);
    ck_assert_uint_eq(written->size, original->size);
    ck_assert_mem_eq(written->data, original->data, original->size);
}

// A version 1 file with no padding, so its data, the i16s 1 and 2, may be misaligned.
static Blob *file_with_header(const char *header) {
    int length = (int)strlen(header);
    return blob_borrow(test_arena, arena_printf(test_arena, "\x93NUMPY\1%c%c%c%s\1%c\2", 0, length, 0, header, 0),
                       14 + (size_t)length);
}

static const char *const other_writers[] = {
    "{'descr': '<i2', 'fortran_order': False, 'shape': (2L,), }\n",
    "{\"shape\":(2,),\"fortran_order\":True,\"descr\":\"=i2\"}",
};

START_TEST(headers_of_other_writers_are_read) {
    Tensor tensor = read_ok(file_with_header(other_writers[_i]));
    ck_assert(type_equal(&tensor.type, &FIXED_TYPE(JIT_I16, 2)));
    ck_assert_uint_eq((uintptr_t)tensor.data % sizeof(int16_t), 0);
    ck_assert_int_eq(tensor_get(&tensor, 1).i, 2);
}

#define SHAPED(shape) "{'descr': '<i2', 'fortran_order': False, 'shape': " shape "}"

static const struct {
    const char *header, *cause;
} bad_headers[] = {
    {"{}", "the header has no dtype"},
    {"{'descr': '|O'}", "dtype '|O' is not supported"},
    {"{'descr': '<i2'}", "the header has no fortran_order"},
    {SHAPED("2"), "the header has no shape"},
    {SHAPED("(-2,)"), "the header's shape is malformed"},
    {SHAPED("(2,"), "the header's shape is malformed"},
    {SHAPED("(3,)"), "the file is cut off: i16[3] needs 6 bytes of data, and it has 4"},
    {SHAPED("(4294967296, 4294967296)"), "the size overflows the limit of 2^56 elements"},
    {SHAPED("(0, 99999999999999999999)"), "the size overflows the limit of 2^56 elements"},
    {SHAPED("(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "the rank is past the limit of 16"},
};

START_TEST(a_bad_header_is_refused) { assert_refused(file_with_header(bad_headers[_i].header), bad_headers[_i].cause); }

START_TEST(other_files_are_refused) {
    assert_refused(data_file("complex"), "dtype '<c8' is not supported");
    assert_refused(data_file("structured"), "structured arrays are not supported");
    assert_refused(blob_borrow(test_arena, "PK\3\4", 4), "not a .npy file; unpack a .npz archive first");
    assert_refused(blob_borrow(test_arena, "\x93NUMPY\4\0\0\0\0", 12), ".npy version 4 is not supported");
}

START_TEST(a_file_cut_off_anywhere_says_so) {
    const Blob *whole = data_file("version_2");
    for (size_t size = 0; size < whole->size; size++)
        assert_refused(blob_borrow(test_arena, COPY(test_arena, char, whole->data, size), size),
                       size ? "the file is cut off" : "the file is empty");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_layout_and_version_reads_the_same, 0, COUNT_OF(counting));
    tcase_add_loop_test(tests, we_write_the_bytes_that_numpy_does, 0, COUNT_OF(plain));
    tcase_add_loop_test(tests, headers_of_other_writers_are_read, 0, COUNT_OF(other_writers));
    tcase_add_loop_test(tests, a_bad_header_is_refused, 0, COUNT_OF(bad_headers));
    tcase_add_test(tests, other_files_are_refused);
    tcase_add_test(tests, a_file_cut_off_anywhere_says_so);
}
