/* rocprofiler-sdk's types. The triton wheel has most of those of ROCm 7. The rest, and those that
 * ROCm 6 lays out otherwise, are declared here with the offsets found in AMD's source. */
#pragma once
typedef struct unused hipArrayMemoryRequirements; /* newer than the wheel's HIP header */

#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/registration.h>
#include <stddef.h>

#if SDK_MAJOR == 0
typedef struct {
    uint64_t internal, external;
} correlation_id;

typedef struct {
    const char *name;
    uint32_t handle;
} client_id;

typedef struct {
    rocprofiler_context_id_t context_id;
    uint64_t thread_id;
    correlation_id correlation_id;
    int kind, operation, phase;
    void *payload;
} callback_record;
_Static_assert(sizeof(client_id) == 16 && offsetof(callback_record, payload) == 48, "SDK 0.4");
#else
typedef rocprofiler_correlation_id_t correlation_id;
typedef rocprofiler_client_id_t client_id;
typedef rocprofiler_callback_tracing_record_t callback_record;
#endif

typedef struct {
    uint64_t size;
    int kind, operation;
    correlation_id correlation_id;
    uint64_t start_timestamp, end_timestamp, thread_id;
} hip_api_record;
_Static_assert(offsetof(hip_api_record, start_timestamp) == (SDK_MAJOR ? 40 : 32), "SDK 1.0, 0.4");

typedef struct {
    uint64_t size;
    int kind, operation;
    rocprofiler_async_correlation_id_t correlation_id;
    uint64_t thread_id, start_timestamp, end_timestamp, dst_agent_id, src_agent_id, bytes;
} memory_copy_record;
_Static_assert(offsetof(memory_copy_record, start_timestamp) == 40, "SDK 0.4 and 1.0");
