/* CUPTI's activity API, compiled against NVIDIA's header, and a GPU to launch on.
 *
 * It aborts where the real one would crash: when it is detached during a launch, or before a graph
 * is replayed. Each detachment loses DOUBLE_LEAK bytes. */
#include <cupti.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition, rule) \
    if (!(condition)) fprintf(stderr, "broken rule: %s\n", rule), abort()

typedef CUpti_ActivityKernel9 Kernel;

static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take_back;
static atomic_int launching, count;
static atomic_bool is_on, is_detaching, has_graph, has_subscriber;
static Kernel records[1024];
int double_detachments;
bool double_is_attached;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void double_launch(int duration_ns) {
    launching++;
    REQUIRE(!is_detaching, "nothing is launched while CUPTI detaches");
    uint64_t start_ns = now_ns();
    usleep(duration_ns / 1000);
    if (is_on)
        records[count++] = (Kernel){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "gemm",
                                    .start = start_ns, .end = start_ns + duration_ns};
    launching--;
}

void double_capture_graph(void) { has_graph = true; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    return atomic_exchange(&has_subscriber, true) ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                                  : CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return has_subscriber = false; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
    REQUIRE(!has_subscriber, "another profiler keeps its records");
    lend = requested, take_back = completed, double_is_attached = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { is_on = true; return CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_on = false; }
CUptiResult cuptiGetTimestamp(uint64_t *timestamp) { return *timestamp = now_ns(), CUPTI_SUCCESS; }

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    return *text = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    uint8_t *buffer;
    size_t size, most, used = atomic_exchange(&count, 0) * sizeof(Kernel);
    lend(&buffer, &size, &most);
    take_back(NULL, 0, memcpy(buffer, records, used), size, used);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(Kernel) : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiFinalize(void) {
    static void *volatile lost;
    is_detaching = true;
    REQUIRE(!launching, "CUPTI does not detach during a launch");
    REQUIRE(!has_graph, "CUPTI does not detach from a captured graph");
    size_t bytes = atol(getenv("DOUBLE_LEAK") ?: "78000");
    memset(lost = malloc(bytes), 1, bytes);
    (void)lost;
    usleep(2000);
    double_detachments++, double_is_attached = is_detaching = false;
    return CUPTI_SUCCESS;
}
