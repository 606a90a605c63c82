/* The saved program that goes with the five kernels of the MIGraphX stand-in, as msgpack. */
#pragma once
#include "double.h"

enum { BINARY = 0xc6, NUMBER = 0xce, TEXT = 0xdb, ARRAY = 0xdd, MAP = 0xdf };

static void put_header(FILE *file, int kind, uint32_t size) {
    fputc(kind, file);
    for (int shift = 24; shift >= 0; shift -= 8) fputc(size >> shift, file);
}

static void put_text(FILE *file, const char *text) {
    put_header(file, TEXT, strlen(text));
    fputs(text, file);
}

static void put_key(FILE *file, const char *key, int kind, uint32_t size) {
    put_text(file, key);
    put_header(file, kind, size);
}

static void put_pair(FILE *file, const char *key, const char *text) {
    put_text(file, key);
    put_text(file, text);
}

struct instruction {
    const char *output, *name, *key, *value, *inputs[4];
};

/* Every tensor is a column of the input's size. */
static void put_instruction(FILE *file, const struct instruction *it, const char *type, size_t size) {
    put_header(file, MAP, 5);
    put_pair(file, "output", it->output);
    put_pair(file, "name", it->name);
    put_key(file, "shape", MAP, 3);
    put_pair(file, "type", type);
    put_key(file, "lens", ARRAY, 2);
    put_header(file, NUMBER, size);
    put_header(file, NUMBER, 1);
    put_key(file, "strides", ARRAY, 2);
    fputs("\x01\x01", file);
    put_key(file, "operator", MAP, it->key != NULL);
    if (it->key) put_pair(file, it->key, it->value);
    size_t count = 0;
    while (count < COUNT(it->inputs) && it->inputs[count]) count++;
    put_key(file, "inputs", ARRAY, count);
    for (size_t i = 0; i < count; i++) put_text(file, it->inputs[i]);
}

/* The map is left open for one more entry. */
static void put_five_kernels(FILE *file, const char *input, const char *type, size_t size,
                             bool uses_rocblas) {
    const char *code = "gpu::code_object", *symbol = "symbol_name";
    const struct instruction instructions[] = {
        {input, "@param", "parameter", input},
        {"@1", "hip::hip_copy_literal", "id", "main:@literal:0"},
        {"@2", "hip::allocate"},
        {"@3", code, symbol, "mlir_convolution_add_relu", {input, "@1", "@2"}},
        {"@4", "hip::allocate"},
        {"@5", "gpu::convolution", NULL, NULL, {"@3", "@1", "@4"}},
        {"@6", "hip::allocate"},
        {"@7", code, symbol, "mlir_convolution_add_relu", {"@5", "@1", "@6"}},
        {"@8", "hip::allocate"},
        {"@9", uses_rocblas ? "gpu::gemm" : "gpu::hip_gemm", NULL, NULL, {"@7", "@1", "@8"}},
        {"@10", "hip::allocate"},
        {"@11", code, symbol, "reduce_max_sub_exp_kernel", {"@9", "@10"}},
    };
    put_header(file, MAP, 3);
    put_key(file, "version", NUMBER, 7);
    put_key(file, "modules", MAP, 1);
    put_key(file, "main", MAP, 1);
    put_key(file, "nodes", ARRAY, COUNT(instructions));
    for (size_t i = 0; i < COUNT(instructions); i++)
        put_instruction(file, &instructions[i], type, size);
}
