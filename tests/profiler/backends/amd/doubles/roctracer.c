/* roctracer, compiled against AMD's header. */
#include "double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <roctracer/roctracer.h>
#include <signal.h>

enum { OP_DISPATCH, OP_COPY, OP_BARRIER, OP_COUNT };

static roctracer_properties_t properties;
static bool ops_on[OP_COUNT], calls_on;
static activity_record_t *records;
static size_t count;
static bool newest_is_ready;

__attribute__((constructor)) static void on_load(void) { note("roctracer loaded"); }

static void *call_back(void *end) {
    properties.buffer_callback_fun((char *)records, end, properties.buffer_callback_arg);
    return NULL;
}

/* On a thread of the pool's. Records and names are spoilt as soon as the callback returns. */
static void deliver(size_t ready) {
    if (!ready) return;
    pthread_t thread;
    pthread_create(&thread, NULL, call_back, records + ready);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < ready; i++) {
        char *name = (char *)records[i].kernel_name;
        if (records[i].op != OP_DISPATCH || !name) continue;
        memset(name, '?', strlen(name));
        free(name);
    }
    memmove(records, records + ready, (count - ready) * sizeof *records);
    count -= ready;
    memset(records + count, 0xff, ready * sizeof *records);
}

static void write_record(activity_record_t record) {
    if ((count + 1) * sizeof record > properties.buffer_size) deliver(count);
    records[count++] = record;
    newest_is_ready = false;
}

static bool times_commands(void) { return ops_on[OP_DISPATCH]; }
static bool times_calls(void) { return calls_on; }

static void call_finished(uint64_t correlation_id, uint64_t start_ns, uint64_t end_ns) {
    write_record((activity_record_t){ACTIVITY_DOMAIN_HIP_API, .op = 107,
                                     .correlation_id = correlation_id, .begin_ns = start_ns,
                                     .end_ns = end_ns});
}

static void command_finished(const struct command *command) {
    static const uint32_t kinds[] = {[KERNEL] = 0x11F0, [DEVICE_TO_HOST] = 0x11F3,
                                     [HOST_TO_DEVICE] = 0x11F4, [DEVICE_TO_DEVICE] = 0x11F5,
                                     [FILL] = 0x1207};
    uint32_t op = command->type == KERNEL ? OP_DISPATCH : OP_COPY;
    if (!ops_on[op] || has_fault("roctracer-silent")) return;
    static unsigned finished;
    if (++finished % 4 == 0 && has_fault("roctracer-loses-many")) return;
    if (finished % 23 == 0 && has_fault("roctracer-loses-few")) return;
    activity_record_t record = {ACTIVITY_DOMAIN_HIP_OPS, kinds[command->type], op,
                                .correlation_id = command->correlation_id,
                                .begin_ns = command->start_ns, .end_ns = command->end_ns,
                                .device_id = 7, .queue_id = command->caller};
    if (op == OP_COPY) record.bytes = 4096; /* where a kernel has a pointer */
    else if (!has_fault("roctracer-nameless")) record.kernel_name = strdup(command->name);
    write_record(record);
}

/* HIP is looked for once. Without it, every call succeeds and nothing is ever recorded. */
static void update_hook(void) {
    static const struct hook hook = {times_commands, times_calls, NULL, call_finished,
                                     command_finished};
    static void (*set_hook)(const struct hook *);
    static bool searched;
    if (!searched) {
        void *hip = dlopen("libamdhip64.so.7", RTLD_LAZY | RTLD_NOLOAD);
        set_hook = hip ? dlsym(hip, "double_set_hook") : NULL;
        searched = true;
    }
    if (set_hook) set_hook(ops_on[OP_DISPATCH] || ops_on[OP_COPY] || calls_on ? &hook : NULL);
}

roctracer_status_t roctracer_open_pool_expl(const roctracer_properties_t *given,
                                            roctracer_pool_t **pool) {
    REQUIRE(pool, "the default pool is left to ONNX Runtime");
    REQUIRE(!records, "one pool serves every burst");
    REQUIRE(!given->mode && !given->alloc_fun && given->buffer_callback_fun, "valid properties");
    properties = *given;
    records = malloc(properties.buffer_size);
    *pool = &properties;
    return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_op_activity_expl(activity_domain_t domain, uint32_t op,
                                                     roctracer_pool_t *pool) {
    REQUIRE(pool == &properties, "the pool is open");
    REQUIRE(domain == ACTIVITY_DOMAIN_HIP_OPS && op < OP_COUNT, "an operation of HIP's");
    if (has_fault("roctracer-fails")) return ROCTRACER_STATUS_ERROR;
    ops_on[op] = true;
    update_hook();
    return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_enable_domain_activity_expl(activity_domain_t domain,
                                                         roctracer_pool_t *pool) {
    REQUIRE(pool == &properties && domain == ACTIVITY_DOMAIN_HIP_API, "HIP's calls, to the pool");
    calls_on = true;
    update_hook();
    return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_disable_domain_activity(activity_domain_t domain) {
    if (domain == ACTIVITY_DOMAIN_HIP_API) calls_on = false;
    if (domain == ACTIVITY_DOMAIN_HIP_OPS) memset(ops_on, 0, sizeof ops_on);
    update_hook();
    return ROCTRACER_STATUS_SUCCESS;
}

/* The newest record is always one flush late. */
roctracer_status_t roctracer_flush_activity_expl(roctracer_pool_t *pool) {
    REQUIRE(pool == &properties, "the pool is open");
    if (has_fault("roctracer-crashes")) raise(SIGSEGV);
    if (count) deliver(newest_is_ready ? count : count - 1);
    newest_is_ready = true;
    return ROCTRACER_STATUS_SUCCESS;
}

roctracer_status_t roctracer_get_timestamp(roctracer_timestamp_t *timestamp) {
    *timestamp = now_ns();
    return ROCTRACER_STATUS_SUCCESS;
}

const char *roctracer_error_string(void) { return strdup("the stand-in was told to fail"); }
