/* NVML: reading a MIG layout. A GPU instance holds one compute instance, so one handle serves for all three kinds. */
#include "nvml_internal.h"

enum { MULTIPROCESSORS_PER_SLICE = 14 };

static nvmlReturn_t find_instance(void *handle, struct device *device)
{
    TRY(find_device(handle, NULL, device));
    return device->instance ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

bool sees_instance(unsigned minor, const struct mig_instance *instance)
{
    return instance->uuid[0] && (is_privileged() || may_use_instance(minor, instance));
}

static unsigned position_of(const struct device *device) { return device->instance - device->gpu.mig_instances; }

static unsigned compute_profile(unsigned slices)
{
    return slices == 7 ? NVML_COMPUTE_INSTANCE_PROFILE_7_SLICE : NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE + slices - 1;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t handle, unsigned *current, unsigned *pending)
{
    struct device device;
    TRY(find_card(handle, "mig", &device));
    REQUIRE(current && pending);
    *current = *pending = device.gpu.mig_enabled ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t handle, unsigned *count)
{
    struct device device;
    TRY(find_card(handle, NULL, &device));
    REQUIRE(count);
    *count = supports(&device.gpu, "mig") ? MIG_SLICES : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t handle, unsigned index, nvmlDevice_t *instance)
{
    struct device device;
    TRY(find_card(handle, "mig", &device));
    REQUIRE(instance && index < MIG_SLICES);
    if (!sees_instance(device.minor, &device.gpu.mig_instances[index])) return NVML_ERROR_NOT_FOUND;
    *instance = instance_handle(device.minor, &device.gpu, index);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t handle, unsigned *is_instance)
{
    struct device device;
    TRY(find_device(handle, NULL, &device));
    REQUIRE(is_instance);
    *is_instance = device.instance != NULL;
    return NVML_SUCCESS;
}

/* Defines a function that answers with one value, computed from `device`. */
#define INSTANCE_GETTER(function, handle_type, type, ...)   \
    nvmlReturn_t function(handle_type handle, type *result) \
    {                                                       \
        struct device device;                               \
        TRY(find_instance(handle, &device));                \
        REQUIRE(result);                                    \
        *result = (type){__VA_ARGS__};                      \
        return NVML_SUCCESS;                                \
    }

INSTANCE_GETTER(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, nvmlDevice_t, nvmlDevice_t, card_handle(device.minor))
INSTANCE_GETTER(nvmlDeviceGetGpuInstanceId, nvmlDevice_t, unsigned, device.instance->gpu_instance_id)
INSTANCE_GETTER(nvmlDeviceGetComputeInstanceId, nvmlDevice_t, unsigned, 0)

INSTANCE_GETTER(nvmlDeviceGetAttributes_v2, nvmlDevice_t, nvmlDeviceAttributes_t,
    .multiprocessorCount = device.profile->slices * MULTIPROCESSORS_PER_SLICE,
    .sharedCopyEngineCount = device.profile->slices,
    .gpuInstanceSliceCount = device.profile->slices,
    .computeInstanceSliceCount = device.profile->slices,
    .memorySizeMB = device.profile->memory_mib)

INSTANCE_GETTER(nvmlGpuInstanceGetInfo, nvmlGpuInstance_t, nvmlGpuInstanceInfo_t,
    .device = card_handle(device.minor),
    .id = device.instance->gpu_instance_id,
    .profileId = device.profile->id,
    .placement = {position_of(&device), device.profile->slices})

INSTANCE_GETTER(nvmlComputeInstanceGetInfo_v2, nvmlComputeInstance_t, nvmlComputeInstanceInfo_t,
    .device = card_handle(device.minor),
    .gpuInstance = (nvmlGpuInstance_t)handle,
    .profileId = compute_profile(device.profile->slices),
    .placement = {0, device.profile->slices})

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t handle, unsigned id, nvmlGpuInstance_t *result)
{
    struct device device;
    TRY(find_card(handle, "mig", &device));
    REQUIRE(result);
    if (!device.gpu.mig_enabled) return NVML_ERROR_NOT_SUPPORTED;
    for (unsigned position = 0; position < MIG_SLICES; position++) {
        const struct mig_instance *instance = &device.gpu.mig_instances[position];
        if (!instance->uuid[0] || instance->gpu_instance_id != id) continue;
        *result = (nvmlGpuInstance_t)instance_handle(device.minor, &device.gpu, position);
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceById(nvmlGpuInstance_t handle, unsigned id, nvmlComputeInstance_t *result)
{
    struct device device;
    TRY(find_instance(handle, &device));
    REQUIRE(result);
    if (id != 0) return NVML_ERROR_NOT_FOUND;
    *result = (nvmlComputeInstance_t)handle;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t handle, unsigned kind, nvmlGpuInstanceProfileInfo_t *info)
{
    struct device device;
    TRY(find_card(handle, "mig", &device));
    REQUIRE(info && kind < NVML_GPU_INSTANCE_PROFILE_COUNT);
    for (unsigned i = 0; i < MIG_PROFILES; i++) {
        const struct mig_profile *profile = &device.gpu.mig_profiles[i];
        if (profile->kind != kind) continue;
        *info = (nvmlGpuInstanceProfileInfo_t){
            .id = profile->id,
            .sliceCount = profile->slices,
            .instanceCount = profile->max_instances,
            .multiprocessorCount = profile->slices * MULTIPROCESSORS_PER_SLICE,
            .copyEngineCount = profile->slices,
            .memorySizeMB = profile->memory_mib};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(
    nvmlGpuInstance_t handle, unsigned kind, unsigned engine_kind, nvmlComputeInstanceProfileInfo_t *info)
{
    struct device device;
    TRY(find_instance(handle, &device));
    REQUIRE(info && engine_kind == NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED);
    unsigned slices = device.profile->slices;
    if (kind != compute_profile(slices)) return NVML_ERROR_NOT_SUPPORTED;
    *info = (nvmlComputeInstanceProfileInfo_t){
        .id = kind,
        .sliceCount = slices,
        .instanceCount = 1,
        .multiprocessorCount = slices * MULTIPROCESSORS_PER_SLICE,
        .sharedCopyEngineCount = slices};
    return NVML_SUCCESS;
}
