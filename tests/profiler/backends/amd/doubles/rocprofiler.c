/* rocprofiler-sdk, built once with SDK_MAJOR=0 (ROCm 6) and once with SDK_MAJOR=1 (ROCm 7). */
#include "double.h"
#include "rocprofiler_types.h"

#include <pthread.h>

#define SUCCESS ROCPROFILER_STATUS_SUCCESS
#define LOCKED ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED
#define CLIENT_HANDLE 0x51DE
#define HANDLE_BASE (1ull << 40) /* does not survive being passed as an int */
#define CAPACITY (1 << 16)

typedef rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t kernel_symbol;
typedef rocprofiler_buffer_tracing_kernel_dispatch_record_t dispatch_record;

static enum { NEW, INITIALISING, RUNNING, FINALISED } stage;
static client_id client = {.handle = CLIENT_HANDLE};

static struct context {
    bool started, traces[ROCPROFILER_BUFFER_TRACING_LAST];
    void (*code_object_callback)(callback_record, rocprofiler_user_data_t *, void *);
} contexts[8];
static size_t context_count;

static rocprofiler_buffer_tracing_cb_t buffer_callback;
static rocprofiler_record_header_t *headers[CAPACITY];
static size_t count, ready;
static bool newest_is_ready;

static struct context *context_of(rocprofiler_context_id_t id) {
    REQUIRE(id.handle - HANDLE_BASE < context_count, "the context exists");
    return &contexts[id.handle - HANDLE_BASE];
}

static bool is_traced(int kind) {
    for (size_t i = 0; i < context_count; i++)
        if (contexts[i].started && contexts[i].traces[kind]) return true;
    return false;
}

static void *call_back(void *unused) {
    buffer_callback((rocprofiler_context_id_t){HANDLE_BASE}, (rocprofiler_buffer_id_t){HANDLE_BASE},
                    headers, ready, NULL, 0);
    return NULL;
}

/* On a thread of the SDK's. Records are spoilt as soon as the callback returns. */
static void deliver(size_t records) {
    if (!(ready = records)) return;
    pthread_t thread;
    pthread_create(&thread, NULL, call_back, NULL);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < ready; i++) {
        memset(headers[i]->payload, 0xff, *(uint64_t *)headers[i]->payload);
        free(headers[i]->payload);
        free(headers[i]);
    }
    memmove(headers, headers + ready, (count -= ready) * sizeof *headers);
}

static void write_record(int kind, const void *record, size_t size) {
    if (!is_traced(kind) || has_fault("sdk-silent")) return;
    if (count == CAPACITY) deliver(count);
    rocprofiler_record_header_t *header = headers[count++] = malloc(sizeof *header);
    header->category = ROCPROFILER_BUFFER_CATEGORY_TRACING;
    header->kind = kind;
    header->payload = memcpy(malloc(size), record, size);
    newest_is_ready = false;
}

static void announce(int operation, int phase, void *payload) {
    callback_record record = {.kind = ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
                              .operation = operation, .phase = phase, .payload = payload};
    rocprofiler_user_data_t user_data = {0};
    for (size_t i = 0; i < context_count; i++)
        if (contexts[i].started && contexts[i].code_object_callback)
            contexts[i].code_object_callback(record, &user_data, NULL);
}

static void kernel_loaded(uint64_t kernel_id, const char *name) {
    uint64_t code_object[16];
    memset(code_object, 0x11, sizeof code_object); /* holds no name, and no valid pointer */
    announce(ROCPROFILER_CODE_OBJECT_LOAD, ROCPROFILER_CALLBACK_PHASE_LOAD, code_object);
    char symbol_name[4096];
    snprintf(symbol_name, sizeof symbol_name, "%s.kd", name);
    kernel_symbol symbol = {sizeof symbol, kernel_id, .kernel_name = symbol_name};
    announce(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, ROCPROFILER_CALLBACK_PHASE_LOAD,
             &symbol);
    explicit_bzero(symbol_name, sizeof symbol_name);
}

static bool times_commands(void) { return is_traced(ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH); }
static bool times_calls(void) { return is_traced(ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API); }

static void call_finished(uint64_t id, uint64_t start_ns, uint64_t end_ns) {
    hip_api_record record = {sizeof record, .correlation_id = {id}, start_ns, end_ns};
    write_record(ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API, &record, sizeof record);
}

/* The SDK sits below HIP, where a fill or a copy within the device is a kernel. */
static void command_finished(const struct command *c) {
    if (c->name) {
        dispatch_record record = {
            sizeof record, .correlation_id = {c->correlation_id}, .start_timestamp = c->start_ns,
            .end_timestamp = c->end_ns, .thread_id = c->caller,
            .dispatch_info = {.kernel_id = c->kernel_id,
                              .workgroup_size = {c->block[0], c->block[1], c->block[2]},
                              .grid_size = {c->threads[0], c->threads[1], c->threads[2]}}};
        write_record(ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, &record, sizeof record);
    } else {
        int operation = c->type == HOST_TO_DEVICE ? ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE
                                                  : ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST;
        memory_copy_record record = {sizeof record, .operation = operation, {c->correlation_id},
                                     c->caller, c->start_ns, c->end_ns};
        write_record(ROCPROFILER_BUFFER_TRACING_MEMORY_COPY, &record, sizeof record);
    }
}

/* HIP calls this as it loads. After that it is too late to configure. */
const struct hook *double_attach_sdk(void) {
    static const struct hook hook = {times_commands, times_calls, kernel_loaded, call_finished,
                                     command_finished};
    stage = RUNNING;
    return &hook;
}

/* Unloading calls back, so this crashes if it is left until Python has gone. */
static void finalise(void) {
    if (stage == FINALISED) return;
    kernel_symbol symbol = {sizeof symbol, 1, .kernel_name = "unloaded.kd"};
    announce(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER,
             ROCPROFILER_CALLBACK_PHASE_UNLOAD, &symbol);
    stage = FINALISED;
}

static void finalise_client(client_id id) {
    REQUIRE(id.handle == CLIENT_HANDLE, "a client finalises itself by its own id");
    finalise();
}

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    if (stage != NEW) return LOCKED;
    stage = INITIALISING;
    atexit(finalise);
    rocprofiler_tool_configure_result_t result = *configure(0, "", 0, (void *)&client);
    REQUIRE(result.size == sizeof result, "the result gives its size");
    REQUIRE(client.handle == CLIENT_HANDLE && !strcmp(client.name, "onnxtop"), "only name is set");
    result.initialize((rocprofiler_client_finalize_t)(void *)finalise_client, result.tool_data);
    stage = RUNNING;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *id) {
    if (stage != INITIALISING || has_fault("sdk-fails")) return LOCKED;
    REQUIRE(!id->handle, "an id is zero before it is made");
    id->handle = HANDLE_BASE + context_count++;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t context, size_t size,
                                               size_t watermark, rocprofiler_buffer_policy_t policy,
                                               rocprofiler_buffer_tracing_cb_t callback, void *data,
                                               rocprofiler_buffer_id_t *id) {
    if (stage != INITIALISING) return LOCKED;
    REQUIRE(context_of(context) && !id->handle && watermark <= size, "a valid buffer");
    REQUIRE(policy == ROCPROFILER_BUFFER_POLICY_LOSSLESS, "no record is dropped");
    buffer_callback = callback;
    id->handle = context.handle;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_buffer_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t *operations, size_t operation_count,
    rocprofiler_buffer_id_t buffer) {
    if (kind == ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API) note("hook HIP calls");
    if (stage != INITIALISING) return LOCKED;
    REQUIRE(buffer.handle == context.handle && !operation_count, "all operations, to its buffer");
    context_of(context)->traces[kind] = true;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t *operations, size_t operation_count,
    rocprofiler_callback_tracing_cb_t callback, void *data) {
    if (stage != INITIALISING) return LOCKED;
    REQUIRE(kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT && !operation_count, "code objects");
    context_of(context)->code_object_callback = (void *)callback;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context) {
    context_of(context)->started = true;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context) {
    if (!context_of(context)->started) return ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND;
    context_of(context)->started = false;
    return SUCCESS;
}

/* All buffers share one store, whose newest record is always one flush late. */
rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer) {
    REQUIRE(buffer.handle - HANDLE_BASE < context_count && stage == RUNNING, "a buffer in use");
    if (count) deliver(newest_is_ready ? count : count - 1);
    newest_is_ready = true;
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t *timestamp) {
    *timestamp = now_ns();
    return SUCCESS;
}

rocprofiler_status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    *major = has_fault("sdk-too-new") ? 2 : SDK_MAJOR;
    *minor = *major ? 0 : 6;
    *patch = 0;
    return SUCCESS;
}

const char *rocprofiler_get_status_string(rocprofiler_status_t status) {
    return status == LOCKED ? "Configuration is locked" : "Context ID not found";
}
