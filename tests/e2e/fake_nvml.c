/* Two GPUs, as NVIDIA's management library would describe them. */
#include <stdio.h>

typedef long *Device;
static long numbers[] = {0, 1};

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
    *device = &numbers[index];
    return 0;
}
int nvmlDeviceGetName(Device device, char *name, unsigned size) {
    snprintf(name, size, *device ? "Large" : "Small");
    return 0;
}
int nvmlDeviceGetUUID(Device device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%08ld-aaaa-bbbb-cccc-dddddddddddd", *device);
    return 0;
}
int nvmlDeviceGetMemoryInfo(Device device, unsigned long long *memory) {
    memory[0] = (*device ? 80ULL : 8ULL) << 30;
    return 0;
}
int nvmlDeviceGetCudaComputeCapability(Device device, int *major, int *minor) {
    *major = *device ? 9 : 7;
    *minor = *device ? 0 : 5;
    return 0;
}
int nvmlDeviceGetEccMode(Device device, int *current, int *pending) { return 3; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12040; return 0; }
