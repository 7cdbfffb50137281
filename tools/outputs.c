#include "tools/outputs.h"

// Any other suffix promises no format, so it may hold ours.
static const char *const tensor_suffixes[] = {".npy", ".pb", NULL};
static const char *const text_suffixes[] = {".jit", ".txt", ".csv", ".tsv", ".json", ".yaml",
                                            ".xml", ".ll",  ".s",   ".dot", NULL};
static const char *const foreign_suffixes[] = {
    SAVED_SUFFIX, ".npz",     ".onnx", ".safetensors", ".gguf", ".pt",  ".pth", ".pkl", ".h5",  ".hdf5", ".nc",
    ".mat",       ".parquet", ".xlsx", ".raw",         ".zip",  ".gz",  ".bz2", ".xz",  ".zst", ".tar",  ".png",
    ".jpg",       ".jpeg",    ".tif",  ".tiff",        ".svg",  ".pdf", ".wav", ".bc",  ".o",   ".so",   NULL};

static const char *suffix_among(const char *path, const char *const *suffixes) {
    while (*suffixes && !path_has_suffix(path, *suffixes)) suffixes++;
    return *suffixes;
}

static jit_status check_suffix(const char *path, Contents contents, jit_error *error) {
    if (contents == HOLDS_PROGRAM)
        return path_has_suffix(path, SAVED_SUFFIX) || is_stream(path)
                   ? JIT_OK
                   : fail(error, JIT_ERR_ARGUMENT, "%s: the name of a saved program ends in " SAVED_SUFFIX, path);
    const char *suffix = suffix_among(path, foreign_suffixes);
    if (!suffix) suffix = suffix_among(path, contents == HOLDS_TEXT ? tensor_suffixes : text_suffixes);
    if (!suffix) return JIT_OK;
    return fail(error, JIT_ERR_ARGUMENT, "%s: cannot write the format %s; this output is %s", path, suffix,
                contents == HOLDS_TEXT ? "text" : "a tensor, for a .npy or .pb file");
}

static jit_status check_keeps_model(Arena *arena, const Model *model, const char *path, jit_error *error) {
    if (is_same_file(arena, path, model->path))
        return fail(error, JIT_ERR_ARGUMENT, "%s: the output would replace the model", path);
    EACH (weights, model->graph->weight_files)
        if (is_same_file(arena, path, *weights))
            return fail(error, JIT_ERR_ARGUMENT, "%s: the output would replace weights of %s", path, model->path);
    return JIT_OK;
}

jit_status check_replaces_nothing_read(Arena *arena, const Model *model, const Arguments *arguments, const char *path,
                                       jit_error *error) {
    EACH (input, arguments->inputs)
        if (is_same_file(arena, path, input->value))
            return fail(error, JIT_ERR_ARGUMENT, "%s: the output would replace an input", path);
    return check_keeps_model(arena, model, path, error);
}

jit_status check_output_paths(Arena *arena, const Model *model, const Arguments *arguments, Strings paths,
                              Contents contents, jit_error *error) {
    EACH (path, paths) {
        TRY(contents == HOLDS_TENSORS ? check_keeps_model(arena, model, *path, error)
                                      : check_replaces_nothing_read(arena, model, arguments, *path, error));
        TRY(check_suffix(*path, contents, error));
        if (is_stream(*path)) continue; // it takes one output after another
        for (const char **earlier = paths.items; earlier < path; earlier++)
            if (is_same_file(arena, *path, *earlier))
                return fail(error, JIT_ERR_ARGUMENT, "%s: two outputs would go to this file", *path);
    }
    return JIT_OK;
}
