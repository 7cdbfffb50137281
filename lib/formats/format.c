#include "lib/formats/format.h"

#include "lib/base/error.h"

enum { HEAD_SIZE = 4096 };

// Protocol buffers have no magic number. A message starts with the key of a field, which is its number times 8, plus 2
// if a length follows. Writers put ir_version, field 1, first; the other fields of a ModelProto are 2 to 8, 14, 20, 25
// and 26, and 5 is a number.
static bool starts_with_model_field(Bytes head) {
    static const unsigned char keys[] = {0x08, 0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72, 0xa2, 0xca, 0xd2};
    return head.size && memchr(keys, *(const unsigned char *)head.data, sizeof keys);
}

// Some of those keys are letters or signs, but the keys and lengths that follow are soon control characters.
static bool has_control_character(Bytes head) {
    for (const unsigned char *c = head.data; c < (const unsigned char *)head.data + head.size; c++)
        if (*c < '\t' || (*c > '\r' && *c < ' ')) return true;
    return false;
}

bool is_onnx(const char *name, Bytes contents) {
    Bytes head = {contents.data, contents.size < HEAD_SIZE ? contents.size : HEAD_SIZE};
    if (starts_with_model_field(head) && has_control_character(head)) return true;
    return path_has_suffix(name, ".onnx") && !memmem(head.data, head.size, "def ", strlen("def "));
}

bool is_onnx_file(Arena *scratch, const char *path) { return is_onnx(path, file_head(scratch, path, HEAD_SIZE)); }

static const struct {
    size_t offset;
    const char *magic, *what;
} other_formats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the model"},
    {0, "<", "a web page or XML, not ONNX; download or export the model itself"},
    {0, "PK\3\4", "a zip archive, as PyTorch and Keras save; export the model to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {4, "ORTM", "in ONNX Runtime's own format; use the ONNX file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
};

// An ONNX file that starts with its version may have any text at byte 4, in its producer's name.
jit_status refuse_other_formats(const char *name, Bytes contents, jit_error *error) {
    for (int i = 0; i < COUNT_OF(other_formats) && !starts_with_model_field(contents); i++) {
        size_t offset = other_formats[i].offset, size = strlen(other_formats[i].magic);
        if (contents.size >= offset + size &&
            !memcmp((const char *)contents.data + offset, other_formats[i].magic, size))
            return fail(error, JIT_ERR_FORMAT, "%s: the file is %s", name, other_formats[i].what);
    }
    return JIT_OK;
}

jit_status refuse_other_files(Arena *scratch, const char *path, jit_error *error) {
    return refuse_other_formats(path, file_head(scratch, path, HEAD_SIZE), error);
}
