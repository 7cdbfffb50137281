#include "lib/formats/onnx/reader.h"

#include <stdarg.h>
#include <stdio.h>

jit_status refuse_file(Reader *reader, jit_status status, const char *format, ...) {
    if (reader->error->status) return reader->error->status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->error->message, sizeof reader->error->message, format, arguments);
    va_end(arguments);
    return reader->error->status = status;
}

static void refuse_damaged(Reader *reader) {
    refuse_file(reader, JIT_ERR_FORMAT, "the file is cut off, damaged or not ONNX");
}

static bool decode_number(pb_istream_t *stream, int width, uint64_t *number) {
    *number = 0;
    return width ? pb_read(stream, (pb_byte_t *)number, (size_t)width) : pb_decode_varint(stream, number);
}

static bool decode_field(Field *rest, Field *field) {
    pb_istream_t stream = pb_istream_from_buffer(rest->data, rest->size);
    pb_wire_type_t wire;
    bool ended;
    *field = (Field){0};
    if (!pb_decode_tag(&stream, &wire, &field->tag, &ended) || !field->tag) return false;
    int width = wire == PB_WT_32BIT ? 4 : wire == PB_WT_64BIT ? 8 : 0;
    if ((!width && wire != PB_WT_VARINT && wire != PB_WT_STRING) || !decode_number(&stream, width, &field->number))
        return false;
    rest->data += rest->size - stream.bytes_left;
    rest->size = stream.bytes_left;
    if (wire != PB_WT_STRING) return true;
    if (field->number > rest->size) return false;
    *field = (Field){.tag = field->tag, .data = rest->data, .size = field->number};
    rest->data += field->size;
    rest->size -= field->size;
    return true;
}

Field next_field(Reader *reader, Field *rest, uint32_t tag) {
    for (Field field; rest->size && !reader->error->status;) {
        if (!decode_field(rest, &field))
            refuse_damaged(reader);
        else if (field.tag == tag)
            return field;
    }
    return (Field){0};
}

Field field_of(Reader *reader, Field message, uint32_t tag) {
    Field last = {0};
    EACH_FIELD (field, reader, message, tag) last = field;
    return last;
}

const char *text_of(Arena *arena, Field field) {
    return field.size ? arena_string(arena, (const char *)field.data, field.size) : "";
}

const char *string_of(Reader *reader, Field message, uint32_t tag) {
    return text_of(reader->arena, field_of(reader, message, tag));
}

int64_t read_numbers(Reader *reader, Field message, uint32_t tag, int width, void *numbers, int size) {
    int64_t count = 0;
    EACH_FIELD (field, reader, message, tag) {
        pb_istream_t packed = pb_istream_from_buffer(field.data, field.size);
        for (bool single = !field.data; single || packed.bytes_left; single = false, count++) {
            if (!single && !decode_number(&packed, width, &field.number)) {
                refuse_damaged(reader);
                break;
            }
            if (numbers) memcpy((char *)numbers + count * size, &field.number, (size_t)size);
        }
    }
    return count;
}
