#include "lib/formats/format.h"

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
