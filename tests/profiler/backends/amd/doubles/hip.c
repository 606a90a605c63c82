/* HIP, with two GPUs whose memory is the host's. Compiled against AMD's header. */
#include "double.h"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <search.h>
#include <unistd.h>

#define COPY_NS 7000
#define FILL_NS 3000
#define REGISTERED_KERNEL_NS 20000

/* The reverse of amdsmi's order. The second has no name, as in a container without libdrm's. */
static const struct gpu {
    const char *name, *architecture, *address;
} gpus[] = {
    {"AMD Instinct MI300X", "gfx942:sramecc+:xnack-", "0000:C1:00.0"},
    {"", "gfx1030", "0000:05:00.0"},
};

/* Held for the rest of a block. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

static const struct hook *hook;
static int current_device;
static uint64_t last_correlation_id;

/* Finished commands that the tracer has not yet heard of. */
static struct command unreported[1 << 16];
static size_t unreported_count;

/* rocprofiler-sdk is found now or never, and only among the global symbols. */
__attribute__((constructor)) static void find_sdk(void) {
    const struct hook *(*attach)(void) = dlsym(RTLD_DEFAULT, "double_attach_sdk");
    if (attach) hook = attach();
}

void double_set_hook(const struct hook *new_hook) { hook = new_hook; }

static const struct gpu *visible(int ordinal) {
    const char *list = getenv("HIP_VISIBLE_DEVICES");
    if (!list) list = "0,1";
    if (ordinal < 0 || 2u * ordinal >= strlen(list)) return NULL;
    unsigned index = list[2 * ordinal] - '0';
    return index < COUNT(gpus) ? &gpus[index] : NULL;
}

static void report_all_but(size_t kept) {
    LOCKED;
    if (unreported_count <= kept) return;
    size_t reported = unreported_count - kept;
    for (size_t i = 0; hook && i < reported; i++) hook->command_finished(&unreported[i]);
    memmove(unreported, unreported + reported, kept * sizeof *unreported);
    unreported_count = kept;
}

static void execute(struct command command, uint64_t duration_ns) {
    uint64_t called_ns = now_ns();
    bool times_calls = hook && hook->times_calls();
    command.caller = gettid();
    command.start_ns = called_ns + 1000;
    command.end_ns = command.start_ns + duration_ns;
    if (has_fault("host-idles")) { /* so that a busy host cannot open gaps between the commands */
        usleep(duration_ns / 1000 + 1);
        command.end_ns = now_ns();
    }
    while (now_ns() < command.end_ns) {}
    LOCKED;
    command.correlation_id = times_calls ? ++last_correlation_id : 0;
    if (hook && hook->times_commands()) {
        if (unreported_count == COUNT(unreported)) report_all_but(0);
        unreported[unreported_count++] = command;
    }
    if (times_calls) hook->call_finished(command.correlation_id, called_ns, now_ns());
}

/* Code is loaded when it is first launched. */
static char *loaded[4096];

static uint64_t kernel_id(const char *name) {
    LOCKED;
    size_t id = 1;
    while (loaded[id] && strcmp(loaded[id], name)) id++;
    if (!loaded[id]) {
        loaded[id] = strdup(name);
        if (hook && hook->kernel_loaded) hook->kernel_loaded(id, name);
    }
    return id;
}

static void launch(enum command_type type, const char *name, uint64_t duration_ns) {
    uint64_t id = kernel_id(name);
    if (has_fault("first-gpu-slow") && current_device == 0 && strstr(name, "gemm")) duration_ns *= 3;
    execute((struct command){type, loaded[id], id, .threads = {1000, 2, 1}, .block = {256, 1, 1}},
            duration_ns);
}

void double_launch(const char *name, uint64_t duration_ns) { launch(KERNEL, name, duration_ns); }

hipError_t hipRuntimeGetVersion(int *version) {
    *version = has_fault("rocm-6.2") ? 60241134 : 70253211;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
    for (*count = 0; visible(*count);) ++*count;
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipSetDevice(int ordinal) {
    if (!visible(ordinal)) return hipErrorInvalidDevice;
    current_device = ordinal;
    return hipSuccess;
}

hipError_t hipGetDevice(int *ordinal) {
    *ordinal = current_device;
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {
    const struct gpu *gpu = visible(ordinal);
    if (!gpu) return hipErrorInvalidDevice;
    if (has_fault("like-gpus")) gpu = &gpus[0];
    *properties = (hipDeviceProp_t){.major = 9, .warpSize = 64, .maxThreadsPerBlock = 1024,
                                    .maxGridSize = {1 << 30, 1 << 16, 1 << 16},
                                    .multiProcessorCount = 304};
    strcpy(properties->name, gpu->name);
    strcpy(properties->gcnArchName, gpu->architecture);
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int size, int ordinal) {
    if (!visible(ordinal)) return hipErrorInvalidDevice;
    snprintf(address, size, "%s", visible(ordinal)->address);
    return hipSuccess;
}

const char *hipGetErrorName(hipError_t error) { return hipGetErrorString(error); }

const char *hipGetErrorString(hipError_t error) {
    return error == hipErrorNoDevice ? "no ROCm-capable device is detected" : "invalid argument";
}

/* The last command of a run is reported late: at the next wait, or by waiting for the device. */
hipError_t hipStreamSynchronize(hipStream_t stream) { return report_all_but(1), hipSuccess; }
hipError_t hipStreamQuery(hipStream_t stream) { return report_all_but(1), hipSuccess; }
hipError_t hipDeviceSynchronize(void) { return report_all_but(0), hipSuccess; }

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    static char the_stream;
    *stream = (hipStream_t)&the_stream;
    return hipSuccess;
}

hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void *data) {
    function(data);
    return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = 1ull << 36;
    return hipSuccess;
}

hipError_t hipMalloc(void **memory, size_t size) {
    note("allocate on %s", visible(current_device)->address);
    return hipHostMalloc(memory, size, 0);
}

hipError_t hipHostMalloc(void **memory, size_t size, unsigned flags) {
    return posix_memalign(memory, 256, size) ? hipErrorOutOfMemory : hipSuccess;
}

hipError_t hipFree(void *memory) { return free(memory), hipSuccess; }
hipError_t hipHostFree(void *memory) { return free(memory), hipSuccess; }

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    memmove(to, from, size);
    if (kind == hipMemcpyHostToDevice) execute((struct command){HOST_TO_DEVICE}, COPY_NS);
    if (kind == hipMemcpyDeviceToHost) execute((struct command){DEVICE_TO_HOST}, COPY_NS);
    if (kind == hipMemcpyDeviceToDevice)
        launch(DEVICE_TO_DEVICE, "__amd_rocclr_copyBuffer", COPY_NS);
    return hipSuccess;
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
    return hipMemcpy(to, from, size, kind);
}

hipError_t hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind,
                               hipStream_t stream) {
    return hipMemcpy(to, from, size, kind);
}

hipError_t hipMemset(void *memory, int value, size_t size) {
    memset(memory, value, size);
    launch(FILL, "__amd_rocclr_fillBufferAligned", FILL_NS);
    return hipSuccess;
}

/* The ROCm provider registers its own kernels when it is loaded, and launches them by address. */
struct function {
    const void *address;
    const char *name;
};
static void *functions;

static int by_address(const void *a, const void *b) { return memcmp(a, b, sizeof(void *)); }

void __hipRegisterFunction(void **module, const void *address, char *symbol, const char *name) {
    struct function *function = malloc(sizeof *function);
    *function = (struct function){address, name};
    tsearch(function, &functions, by_address);
}

hipError_t hipLaunchKernel(const void *address, dim3 blocks, dim3 block, void **arguments,
                           size_t shared_bytes, hipStream_t stream) {
    struct function **found = tfind(&address, &functions, by_address);
    REQUIRE(found, "a kernel is registered before it is launched");
    double_launch((*found)->name, REGISTERED_KERNEL_NS);
    return hipSuccess;
}
