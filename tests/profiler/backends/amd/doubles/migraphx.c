/* MIGraphX's C interface. A program takes its shapes from the model, and whatever the model is,
 * it launches the same five kernels and yields zeros. A model of one node launches none.
 *
 * A test can script a program, with two files in the folder DOUBLE_PROGRAMS that are named for its
 * first input: NAME.mxr is what it saves, and NAME.kernels has a name and nanoseconds on each line. */
#include "double.h"
#include "mxr.h"

#include <signal.h>
#include <unistd.h>

enum { SUCCESS = 0, ERROR = 4, MAX_RANK = 8, MAX_TENSORS = 160, MAX_GIVEN = 1024 };

struct shape {
    int type;
    size_t rank, lengths[MAX_RANK], strides[MAX_RANK], bytes;
    char name[128];
};

struct shapes {
    size_t count;
    struct shape items[MAX_TENSORS];
};

/* The provider of ONNX Runtime 1.23 gives a shape for every weight too. */
struct given_shapes {
    size_t count;
    struct shape items[MAX_GIVEN];
};

struct program {
    struct shapes parameters, outputs; /* as on a GPU, each output is a parameter too */
    size_t nodes;
    bool compiled, uses_rocblas;
    char precision[32];
};

struct argument {
    struct shape shape;
    void *data;
};

struct arguments {
    size_t count;
    struct argument items[MAX_TENSORS];
};

#define COPY_OF(value) memcpy(malloc(sizeof(value)), &(value), sizeof(value))
#define APPEND(list, item)                                                                        \
    ({                                                                                            \
        REQUIRE((list)->count < COUNT((list)->items), "no more tensors than the stand-in holds"); \
        (list)->items[(list)->count++] = item;                                                    \
    })
#define FIND(list, name) find((list)->items, (list)->count, name)
#define DESTROY(name) int migraphx_##name##_destroy(void *object) { return free(object), SUCCESS; }
#define OBJECT(name, type)                                                                        \
    DESTROY(name)                                                                                 \
    int migraphx_##name##_create(void **out) { return *out = calloc(1, sizeof(type)), SUCCESS; }

OBJECT(program, struct program)
OBJECT(program_parameters, struct arguments)
OBJECT(onnx_options, struct given_shapes)
OBJECT(compile_options, bool)
OBJECT(file_options, char)
OBJECT(quantize_int8_options, char)
OBJECT(quantize_fp8_options, char)
OBJECT(target, char)
DESTROY(argument)
DESTROY(arguments)
DESTROY(program_parameter_shapes)
DESTROY(shape)
DESTROY(shapes)

static struct shape *find(struct shape *shapes, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(shapes[i].name, name)) return &shapes[i];
    return NULL;
}

/* Enough protobuf to find a graph's inputs and outputs. */
struct field {
    const uint8_t *data, *end;
    uint64_t number;
};

static uint64_t varint(const uint8_t **at) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint64_t)(**at & 127) << shift;
        if (*(*at)++ < 128) return value;
    }
}

/* The `index`-th field with this tag. Its `end` is null if there is none. */
static struct field get(struct field message, uint64_t tag, size_t index) {
    for (const uint8_t *at = message.data; at < message.end;) {
        uint64_t key = varint(&at), wire = key & 7;
        uint64_t number = wire == 0 || wire == 2 ? varint(&at) : 0;
        const uint8_t *data = at;
        at += wire == 2 ? number : wire == 1 ? 8 : wire == 5 ? 4 : 0;
        if (key >> 3 == tag && index-- == 0) return (struct field){data, at, number};
    }
    return (struct field){0};
}

static bool is_initializer(struct field graph, struct field name) {
    struct field tensor;
    for (size_t i = 0; (tensor = get(graph, 5, i)).end; i++) {
        struct field other = get(tensor, 8, 0);
        if (other.number == name.number && !memcmp(other.data, name.data, name.number)) return true;
    }
    return false;
}

/* A free size is the one that the options give, and else `batch`. */
static struct shape read_shape(struct field value, struct given_shapes *given, size_t batch) {
    static const struct { int type, bytes; } types[] = {
        [1] = {4, 4}, [6] = {10, 4}, [7] = {11, 8}, [10] = {3, 2}};
    struct field name = get(value, 1, 0), tensor = get(get(value, 2, 0), 1, 0), dim;
    uint64_t onnx_type = get(tensor, 1, 0).number;
    REQUIRE(onnx_type < COUNT(types) && types[onnx_type].bytes, "a type that the stand-in knows");
    struct shape shape = {types[onnx_type].type};
    REQUIRE(name.number < sizeof shape.name, "a name that the stand-in holds");
    memcpy(shape.name, name.data, name.number);
    while ((dim = get(get(tensor, 2, 0), 1, shape.rank)).end)
        shape.lengths[shape.rank++] = get(dim, 1, 0).number ?: batch;
    const struct shape *chosen = given ? FIND(given, shape.name) : NULL;
    if (chosen) {
        memcpy(shape.lengths, chosen->lengths, sizeof shape.lengths);
        shape.rank = chosen->rank;
    }
    size_t elements = 1;
    for (size_t i = shape.rank; i--; elements *= shape.lengths[i]) shape.strides[i] = elements;
    shape.bytes = elements * types[onnx_type].bytes;
    return shape;
}

int migraphx_parse_onnx_buffer(void **out, const uint8_t *data, size_t size,
                               struct given_shapes *given) {
    struct program program = {0};
    struct shapes *parameters = &program.parameters;
    struct field graph = get((struct field){data, data + size}, 7, 0), value;
    while (get(graph, 1, program.nodes).end) program.nodes++;
    for (size_t i = 0; (value = get(graph, 11, i)).end; i++)
        if (!is_initializer(graph, get(value, 1, 0)))
            APPEND(parameters, read_shape(value, given, 1));
    for (size_t i = 0; (value = get(graph, 12, i)).end; i++) {
        struct shape output = read_shape(value, NULL, parameters->items[0].lengths[0]);
        char past[sizeof output.name + 16];
        sprintf(past, "past_key_values%s", strchr(output.name, '.') ?: "");
        const struct shape *cache = FIND(parameters, past); /* attention keeps its length */
        if (cache) output = *cache;
        sprintf(output.name, "main:#output_%zu", i);
        APPEND(&program.outputs, output);
        APPEND(parameters, output);
    }
    *out = COPY_OF(program);
    return SUCCESS;
}

int migraphx_onnx_options_set_input_parameter_shape(struct given_shapes *given, const char *name,
                                                    size_t *lengths, size_t rank) {
    REQUIRE(rank <= MAX_RANK && strlen(name) < sizeof given->items->name, "a shape that fits");
    if (!FIND(given, name)) APPEND(given, (struct shape){0});
    struct shape *shape = FIND(given, name) ?: &given->items[given->count - 1];
    strcpy(shape->name, name);
    memcpy(shape->lengths, lengths, (shape->rank = rank) * sizeof *lengths);
    return SUCCESS;
}

#define QUANTIZE(type)                                                                            \
    int migraphx_quantize_##type(struct program *program) {                                       \
        return strcat(program->precision, " " #type), SUCCESS;                                    \
    }
QUANTIZE(fp16)
QUANTIZE(bf16)
QUANTIZE(fp8)
QUANTIZE(int8)

/* Logs the first number of each input that the scales would come from. */
#define CALIBRATE(type)                                                                           \
    int migraphx_quantize_##type##_options_add_calibration_data(void *_, struct arguments *all) { \
        for (struct argument *it = all->items; it < all->items + all->count; it++)                \
            note("calibrate %s %g", it->shape.name, *(float *)it->data);                          \
        return SUCCESS;                                                                           \
    }
CALIBRATE(fp8)
CALIBRATE(int8)

int migraphx_compile_options_set_exhaustive_tune_flag(bool *options, bool exhaustive) {
    return *options = exhaustive, SUCCESS;
}

int migraphx_program_compile(struct program *program, void *target, bool *exhaustive) {
    const char *gemm = getenv("MIGRAPHX_SET_GEMM_PROVIDER");
    program->uses_rocblas = gemm && !strcmp(gemm, "rocblas");
    program->compiled = true;
    if (program->nodes < 2) return SUCCESS;
    note("compile%s%s", program->precision, *exhaustive ? " exhaustive" : "");
    if (has_fault("compile-blocks")) note("blocked %d", getpid());
    while (has_fault("compile-blocks")) pause();
    return SUCCESS;
}

static FILE *open_script(const struct program *program, const char *suffix) {
    char path[4096];
    const char *folder = getenv("DOUBLE_PROGRAMS");
    const struct shape *input = &program->parameters.items[0];
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/%s-%zu.%s", folder, input->name, input->lengths[0], suffix);
    if (access(path, F_OK)) snprintf(path, sizeof path, "%s/%s.%s", folder, input->name, suffix);
    return fopen(path, "rb");
}

/* The file is MIGraphX's map with one more entry at its end, which is what `migraphx_load` reads. */
int migraphx_save(struct program *program, const char *path, void *options) {
    FILE *file = fopen(path, "wb"), *script = open_script(program, "mxr");
    if (!file) return ERROR;
    if (script) {
        fputc(fgetc(script) + 1, file);
        for (int byte; (byte = fgetc(script)) != EOF;) fputc(byte, file);
        fclose(script);
    } else {
        const char *type = strstr(program->precision, "fp16") ? "half_type" : "float_type";
        const struct shape *input = &program->parameters.items[0];
        size_t size = input->rank ? input->lengths[0] * input->strides[0] : 1;
        put_five_kernels(file, input->name, type, size, program->uses_rocblas);
    }
    put_text(file, "stand-in");
    put_header(file, BINARY, sizeof *program);
    bool killed = has_fault("killed-while-saving");
    fwrite(program, sizeof *program / (killed ? 2 : 1), 1, file);
    fclose(file);
    if (killed) raise(SIGKILL);
    return SUCCESS;
}

int migraphx_load(void **out, const char *path, void *options) {
    struct program program;
    FILE *file = fopen(path, "rb");
    bool whole = file && !fseek(file, -(long)sizeof program - 5, SEEK_END) &&
                 fgetc(file) == BINARY && !fseek(file, 4, SEEK_CUR) &&
                 fread(&program, sizeof program, 1, file);
    if (file) fclose(file);
    if (!whole) return ERROR;
    note("load%s", program.precision);
    *out = COPY_OF(program);
    return SUCCESS;
}

/* The byte that every output is made of. */
static int fill(void) {
    int hipGetDevice(int *), device;
    hipGetDevice(&device);
    return has_fault("second-gpu-wrong") && device == 1 ? 0x3f : 0;
}

int migraphx_program_run_async(void **out, struct program *program, struct arguments *given) {
    REQUIRE(program->compiled, "a program is compiled before it runs");
    REQUIRE(given->count == program->parameters.count, "every parameter is given");
    struct arguments outputs = {0};
    for (size_t i = 0; i < given->count; i++) {
        if (!strstr(given->items[i].shape.name, "#output_")) continue;
        size_t bytes = given->items[i].shape.bytes;
        if (bytes <= 4096 || !has_fault("host-idles")) memset(given->items[i].data, fill(), bytes);
        APPEND(&outputs, given->items[i]);
    }
    FILE *script = open_script(program, "kernels");
    if (script) {
        char name[1024];
        for (long ns; fscanf(script, "%1023s %ld", name, &ns) == 2;) double_launch(name, ns);
        fclose(script);
    } else if (program->nodes > 1) {
        double_launch("mlir_convolution_add_relu", 120000);
        double_launch("miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1", 80000);
        double_launch("mlir_convolution_add_relu", 110000);
        double_launch(program->uses_rocblas
                          ? "Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_ISA942"
                          : "Cijk_Ailk_Bljk_S_B_Bias_HA_S_SAV_UserArgs_MT64x64x32_MI16x16x1_ISA942",
                      program->uses_rocblas ? 90000 : 60000);
        double_launch("reduce_max_sub_exp_kernel", 15000);
    }
    *out = COPY_OF(outputs);
    return SUCCESS;
}

int migraphx_program_get_parameter_shapes(void **out, struct program *program) {
    return *out = COPY_OF(program->parameters), SUCCESS;
}

int migraphx_program_get_output_shapes(void **out, struct program *program) {
    return *out = COPY_OF(program->outputs), SUCCESS;
}

int migraphx_program_parameter_shapes_names(const char **out, struct shapes *shapes) {
    for (size_t i = 0; i < shapes->count; i++) out[i] = shapes->items[i].name;
    return SUCCESS;
}

int migraphx_program_parameter_shapes_get(const void **out, struct shapes *all, const char *name) {
    return (*out = FIND(all, name)) ? SUCCESS : ERROR;
}

int migraphx_program_parameters_add(struct arguments *all, const char *name, struct argument *one) {
    if (all->count < MAX_TENSORS) all->items[all->count++] = *one;
    return SUCCESS;
}

int migraphx_argument_create(void **out, struct shape *shape, void *data) {
    struct argument argument = {*shape, data};
    return *out = COPY_OF(argument), SUCCESS;
}

int migraphx_shape_create_scalar(void **out, int type) {
    struct shape shape = {type, 1, {1}};
    return *out = COPY_OF(shape), SUCCESS;
}

int migraphx_shape_lengths(const size_t **out, size_t *rank, struct shape *shape) {
    return *out = shape->lengths, *rank = shape->rank, SUCCESS;
}

int migraphx_shape_strides(const size_t **out, size_t *rank, struct shape *shape) {
    return *out = shape->strides, *rank = shape->rank, SUCCESS;
}

#define GETTER(name, result, owner, value)                                                        \
    int migraphx_##name(result *out, struct owner *it, size_t i) { return *out = value, SUCCESS; }
GETTER(argument_shape, void *, argument, &it->shape)
GETTER(arguments_size, size_t, arguments, it->count)
GETTER(program_parameter_shapes_size, size_t, shapes, it->count)
GETTER(shape_type, int, shape, it->type)
GETTER(shapes_get, void *, shapes, &it->items[i])
GETTER(shapes_size, size_t, shapes, it->count)
