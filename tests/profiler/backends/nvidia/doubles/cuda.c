/* A stand-in for libcuda.so.1: an H200 and a T4, or none if CUDA_VISIBLE_DEVICES is empty. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

static int is_initialised;

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    is_initialised = !visible || *visible;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE ? "no device is detected" : NULL;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 12080;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = 2;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

/* A handle is not the ordinal, so that mixing them up shows. */
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = 100 + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, length, "%s", device == 100 ? "NVIDIA H200" : "Tesla T4");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int length, CUdevice device) {
    snprintf(address, length, "0000:%02X:00.0", device == 100 ? 0x18 : 0xc1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = device == 100 ? 9 : 7;
    int is_known = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    return is_known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
