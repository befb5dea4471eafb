/* NVML: initialising, versions, errors and handles. */
#include "nvml_internal.h"

#include <stdio.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned init_count;
/* The cards that this process could see when it initialised, by index. */
static struct { unsigned minor; bool permitted; } visible[MAX_GPUS];
static unsigned visible_count;

nvmlReturn_t nvmlInit_v2(void)
{
    HOLD(&mutex);
    struct node node;
    if (!read_node(&node)) return NVML_ERROR_DRIVER_NOT_LOADED;
    switch (control_access()) {
    case ACCESS_ABSENT: return NVML_ERROR_DRIVER_NOT_LOADED;
    case ACCESS_DENIED_BY_CGROUP: return NVML_ERROR_UNKNOWN; /* as unhelpful as the real library */
    case ACCESS_DENIED_BY_MODE: return NVML_ERROR_NO_PERMISSION;
    case ACCESS_ALLOWED: break;
    }
    if (node.mismatch) return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    if (init_count++) return NVML_SUCCESS;

    visible_count = 0;
    for (unsigned minor = 0; minor < node.gpu_count; minor++) {
        enum access access = gpu_access(minor);
        if (access != ACCESS_ALLOWED && access != ACCESS_DENIED_BY_MODE) continue;
        visible[visible_count].minor = minor;
        visible[visible_count++].permitted = access == ACCESS_ALLOWED;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit(void) { return nvmlInit_v2(); }
nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown(void)
{
    HOLD(&mutex);
    if (!init_count) return NVML_ERROR_UNINITIALIZED;
    init_count--;
    return NVML_SUCCESS;
}

nvmlReturn_t check_initialized(void)
{
    HOLD(&mutex);
    struct node node;
    if (!init_count) return NVML_ERROR_UNINITIALIZED;
    return read_node(&node) ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_TIMEOUT: return "Timeout";
    case NVML_ERROR_FUNCTION_NOT_FOUND: return "Function Not Found";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_MEMORY: return "Insufficient Memory";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH: return "Argument version mismatch";
    default: return "Unknown Error";
    }
}

nvmlReturn_t copy_text(char *buffer, unsigned size, const char *text)
{
    REQUIRE(buffer);
    if (strlen(text) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(buffer, text);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
    TRY(check_initialized());
    return copy_text(version, length, DRIVER_VERSION);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned length)
{
    char text[NVML_SYSTEM_NVML_VERSION_BUFFER_SIZE];
    snprintf(text, sizeof text, "%d.%s", DRIVER_CUDA_VERSION / 1000, DRIVER_VERSION);
    return copy_text(version, length, text);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    REQUIRE(version);
    *version = DRIVER_CUDA_VERSION;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { return nvmlSystemGetCudaDriverVersion_v2(version); }

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *name, unsigned length)
{
    TRY(check_initialized());
    REQUIRE(name && length);
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/cmdline", pid);
    FILE *file = fopen(path, "re");
    if (!file) return NVML_ERROR_NOT_FOUND;
    name[fread(name, 1, length - 1, file)] = '\0';
    fclose(file);
    return NVML_SUCCESS;
}

/* A handle is a number, not a pointer. Its low byte is the minor + 1. For a MIG instance the next byte is its
 * position + 1, and the rest is the layout's generation, so that the handle goes stale when the layout changes. */
nvmlDevice_t card_handle(unsigned minor) { return (nvmlDevice_t)(uintptr_t)(minor + 1); }

nvmlDevice_t instance_handle(unsigned minor, const struct gpu *gpu, unsigned position)
{
    return (nvmlDevice_t)((uintptr_t)gpu->mig_generation << 16 | (position + 1) << 8 | (minor + 1));
}

nvmlReturn_t find_device(nvmlDevice_t handle, const char *field, struct device *device)
{
    TRY(check_initialized());
    *device = (struct device){.minor = ((uintptr_t)handle & 0xFF) - 1};
    while (device->index < visible_count && visible[device->index].minor != device->minor) device->index++;
    REQUIRE(device->index < visible_count);
    if (!visible[device->index].permitted) return NVML_ERROR_NO_PERMISSION;
    if (!read_gpu(device->minor, &device->gpu) || device->gpu.lost) return NVML_ERROR_GPU_IS_LOST;

    if (handle != card_handle(device->minor)) {
        unsigned position = ((uintptr_t)handle >> 8 & 0xFF) - 1;
        REQUIRE(position < MIG_SLICES && handle == instance_handle(device->minor, &device->gpu, position));
        device->instance = &device->gpu.mig_instances[position];
        device->profile = &device->gpu.mig_profiles[device->instance->profile];
    }
    return !field || supports(&device->gpu, field) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t find_card(nvmlDevice_t handle, const char *field, struct device *device)
{
    TRY(find_device(handle, field, device));
    REQUIRE(!device->instance);
    return NVML_SUCCESS;
}

static nvmlReturn_t hand_out(nvmlDevice_t handle, nvmlDevice_t *result)
{
    struct device device;
    REQUIRE(result);
    TRY(find_device(handle, NULL, &device));
    *result = handle;
    return NVML_SUCCESS;
}

/* The count includes cards whose handle then fails. */
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    TRY(check_initialized());
    REQUIRE(count);
    *count = visible_count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { return nvmlDeviceGetCount_v2(count); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *handle)
{
    TRY(check_initialized());
    REQUIRE(index < visible_count);
    return hand_out(card_handle(visible[index].minor), handle);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *handle)
{
    return nvmlDeviceGetHandleByIndex_v2(index, handle);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *handle)
{
    TRY(check_initialized());
    REQUIRE(uuid && *uuid);
    struct gpu gpu;
    for (unsigned index = 0; index < visible_count && read_gpu(visible[index].minor, &gpu); index++) {
        unsigned minor = visible[index].minor;
        if (!strcmp(uuid, gpu.uuid)) return hand_out(card_handle(minor), handle);
        for (unsigned position = 0; position < MIG_SLICES; position++)
            if (!strcmp(uuid, gpu.mig_instances[position].uuid) && sees_instance(minor, &gpu.mig_instances[position]))
                return hand_out(instance_handle(minor, &gpu, position), handle);
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvmlDevice_t *handle)
{
    TRY(check_initialized());
    unsigned domain, bus, slot;
    REQUIRE(bus_id && sscanf(bus_id, "%x:%x:%x", &domain, &bus, &slot) == 3);
    struct gpu gpu;
    for (unsigned index = 0; index < visible_count && read_gpu(visible[index].minor, &gpu); index++)
        if (domain == 0 && bus == gpu.pci_bus && slot == 0) return hand_out(card_handle(visible[index].minor), handle);
    return NVML_ERROR_NOT_FOUND;
}
