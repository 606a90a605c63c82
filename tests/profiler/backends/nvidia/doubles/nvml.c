/* A stand-in for libnvidia-ml.so.1: two GPUs with known readings.
 *
 * DRIVER is the release of the driver. TemperatureV is absent from an old one, and the calls that
 * CUDA 14 removes from any other. The environment gives DOUBLE_REASONS, the name of a reason for
 * lowered clocks, and DOUBLE_FAULT, which is `no-driver`, `no-energy`, `no-tensor` or `lost`.
 */
#include <nvml.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct nvmlDevice_st {
    const char *name;
    unsigned bus, milliwatts;
};
static struct nvmlDevice_st gpus[] = {{"NVIDIA H200", 0x18, 569000}, {"NVIDIA L4", 0xc1, 31500}};
static int users;

static int is(const char *variable, const char *value) {
    return getenv(variable) && !strcmp(getenv(variable), value);
}

static nvmlReturn_t state(void) {
    if (!users) return NVML_ERROR_UNINITIALIZED;
    return is("DOUBLE_FAULT", "lost") ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) { return "an error of the stand-in"; }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    if (is("DOUBLE_FAULT", "no-driver")) return NVML_ERROR_DRIVER_NOT_LOADED;
    users++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
    if (!users) return NVML_ERROR_UNINITIALIZED;
    users--;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 2;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *gpu) {
    *gpu = &gpus[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *gpu) {
    unsigned bus = 0;
    sscanf(address, "%*x:%x", &bus);
    *gpu = &gpus[bus == gpus[1].bus];
    return (*gpu)->bus == bus ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char *name, unsigned length) {
    snprintf(name, length, "%s", gpu->name);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t gpu, nvmlPciInfo_t *pci) {
    *pci = (nvmlPciInfo_t){.bus = gpu->bus};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t gpu, unsigned *milliwatts) {
    *milliwatts = gpu->milliwatts;
    return state();
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t gpu, unsigned *milliwatts) {
    *milliwatts = 700000;
    return state();
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t gpu, unsigned long long *millijoules) {
    *millijoules = 81234500;
    return is("DOUBLE_FAULT", "no-energy") ? NVML_ERROR_NOT_SUPPORTED : state();
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t gpu, nvmlUtilization_t *rates) {
    *rates = (nvmlUtilization_t){.gpu = 98, .memory = 41};
    return state();
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t gpu, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = 140ull << 30;
    memory->reserved = 1ull << 30;
    memory->used = 3ull << 30;
    return state();
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t clock, unsigned *megahertz) {
    *megahertz = clock == NVML_CLOCK_SM ? 1980 : clock == NVML_CLOCK_MEM ? 3201 : 1;
    return state();
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t gpu, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
    unsigned room = *count;
    *count = 2;
    return state() ? state() : room < 2 ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define REASON(name) (is("DOUBLE_REASONS", #name) ? nvmlClocks##name : 0)

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long *reasons) {
    *reasons = REASON(EventReasonGpuIdle) | REASON(EventReasonApplicationsClocksSetting) |
               REASON(EventReasonSwPowerCap) | REASON(EventReasonSwThermalSlowdown) |
               REASON(ThrottleReasonHwSlowdown) | REASON(ThrottleReasonHwThermalSlowdown) |
               REASON(ThrottleReasonHwPowerBrakeSlowdown);
    return state();
}

#if DRIVER >= 570
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t gpu, nvmlTemperature_t *reading) {
    if (reading->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    reading->temperature = reading->sensorType == NVML_TEMPERATURE_GPU ? 71 : 1;
    return state();
}
#else
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t sensor,
                                      unsigned *celsius) {
    *celsius = sensor == NVML_TEMPERATURE_GPU ? 71 : 1;
    return state();
}
#endif

/* GPM. The first GPU has it, with the figures of ResNet-50 at batch 64. */
struct nvmlGpmSample_st {
    double taken_s;
};
int double_samples;

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t gpu, nvmlGpmSupport_t *support) {
    if (support->version != NVML_GPM_SUPPORT_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    support->isSupportedDevice = gpu == gpus;
    return state();
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = calloc(1, sizeof **sample);
    double_samples++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    free(sample);
    double_samples--;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t gpu, nvmlGpmSample_t sample) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sample->taken_s = now.tv_sec + now.tv_nsec / 1e9;
    return gpu == gpus ? state() : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (request->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    double first_s = request->sample1->taken_s;
    if (!first_s || request->sample2->taken_s - first_s <= 0.1) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < request->numMetrics; i++) {
        nvmlGpmMetric_t *each = &request->metrics[i];
        bool is_tensor = each->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL;
        bool is_lacking = is_tensor && is("DOUBLE_FAULT", "no-tensor");
        each->nvmlReturn = is_lacking ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
        each->value = is_tensor                                        ? 13
                      : each->metricId == NVML_GPM_METRIC_SM_UTIL      ? 89
                      : each->metricId == NVML_GPM_METRIC_DRAM_BW_UTIL ? 45
                                                                       : 1;
    }
    return state();
}
