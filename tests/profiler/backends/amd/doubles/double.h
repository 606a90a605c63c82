/* What the stand-ins for AMD's libraries share.
 *
 * They do no arithmetic. They keep the real libraries' rules on call order and on how long memory
 * stays valid, and abort when a rule is broken. Tests steer them with two variables:
 *   DOUBLE_FAULTS  words that name what should go wrong, such as "roctracer-silent"
 *   DOUBLE_LOG     a file that gets a line for each notable call
 */
#pragma once
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition, rule)                                                                  \
    do {                                                                                          \
        if (!(condition)) fprintf(stderr, "broken rule: %s\n", rule), abort();                    \
    } while (0)

enum command_type { KERNEL, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, FILL };

struct command {
    enum command_type type;
    const char *name;
    uint64_t kernel_id, correlation_id, start_ns, end_ns;
    uint32_t threads[3], block[3];
    uint64_t caller; /* each thread has a stream of its own */
};

/* How HIP talks to a tracer. */
struct hook {
    bool (*times_commands)(void);
    bool (*times_calls)(void);
    void (*kernel_loaded)(uint64_t kernel_id, const char *name);
    void (*call_finished)(uint64_t correlation_id, uint64_t start_ns, uint64_t end_ns);
    void (*command_finished)(const struct command *);
};

/* In the HIP stand-in. A kernel takes exactly `duration_ns` on the device's clock. */
void double_launch(const char *name, uint64_t duration_ns);
void double_set_hook(const struct hook *);

static inline uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static inline bool has_fault(const char *fault) {
    const char *faults = getenv("DOUBLE_FAULTS");
    return faults && strstr(faults, fault);
}

static inline void note(const char *format, ...) {
    const char *path = getenv("DOUBLE_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    fclose(log);
}
