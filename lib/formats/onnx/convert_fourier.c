// DFT and STFT.
#include "lib/formats/onnx/converters.h"

Value *convert_dft(const Conversion *c) {
    Attr axis = c->node->opset < 20 ? INT_ATTR("axis", int_or(c, "axis", 1)) : optional_input(c, 2, "axis");
    return DO_WITH(DFT, input_of(c, 0), optional_input(c, 1, "length"), axis,
                   BOOL_ATTR("inverse", flag_or(c, "inverse", false)),
                   BOOL_ATTR("onesided", flag_or(c, "onesided", false)));
}

Value *convert_stft(const Conversion *c) {
    Value *signal = input_of(c, 0), *window = input_of(c, 2), *length = input_of(c, 3);
    signal =
        DO_WITH(RESHAPE, signal, LIST_ATTR("shape", 0, 0, -1), BOOL_ATTR("copy_zeros", true)); // PyTorch's has rank 2
    if (!length) length = window ? DO(SIZE, window) : size_along(signal, 1);
    Value *frames =
        DO_WITH(WINDOW, signal, LATE_ATTR("sizes", length), INT_ATTR("axes", 1), LATE_ATTR("strides", input_of(c, 1)));
    if (window) frames = times(frames, with_sizes(window, length)); // the two must agree
    frames = DO_WITH(PERMUTE_DIMS, frames, INTS_ATTR("axes", ((int64_t[]){0, 1, 3, 2}), 4));
    return DO_WITH(DFT, frames, BOOL_ATTR("onesided", flag_or(c, "onesided", true)));
}
