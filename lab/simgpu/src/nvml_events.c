/* NVML: event sets. Xid errors are the only events that ever happen. */
#include "nvml_internal.h"

#include <stdlib.h>
#include <unistd.h>

#define SUPPORTED_EVENTS \
    (nvmlEventTypeXidCriticalError | nvmlEventTypeSingleBitEccError | nvmlEventTypeDoubleBitEccError)
enum { POLL_US = 50000 };

struct nvmlEventSet_st {
    struct watch { bool active; uint32_t xids_seen; } watches[MAX_GPUS]; /* by minor number */
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    TRY(check_initialized());
    REQUIRE(set);
    *set = calloc(1, sizeof **set);
    return *set ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
    free(set);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t handle, unsigned long long *types)
{
    struct device device;
    TRY(find_card(handle, "events", &device));
    REQUIRE(types);
    *types = SUPPORTED_EVENTS;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t handle, unsigned long long types, nvmlEventSet_t set)
{
    struct device device;
    TRY(find_card(handle, "events", &device));
    REQUIRE(set);
    if (types & ~SUPPORTED_EVENTS) return NVML_ERROR_NOT_SUPPORTED;
    struct watch *watch = &set->watches[device.minor];
    if (types & nvmlEventTypeXidCriticalError && !watch->active) *watch = (struct watch){true, device.gpu.xid_count};
    return NVML_SUCCESS;
}

static nvmlReturn_t next_event(nvmlEventSet_t set, nvmlEventData_t *event)
{
    struct node node;
    if (!read_node(&node)) return NVML_ERROR_DRIVER_NOT_LOADED;
    nvmlReturn_t nothing = NVML_ERROR_TIMEOUT;
    for (unsigned minor = 0; minor < node.gpu_count; minor++) {
        const struct gpu *gpu = &node.gpus[minor];
        struct watch *watch = &set->watches[minor];
        if (!watch->active) continue;
        if (gpu->lost) nothing = NVML_ERROR_GPU_IS_LOST;
        if (watch->xids_seen >= gpu->xid_count) continue;
        if (gpu->xid_count - watch->xids_seen > XID_HISTORY) watch->xids_seen = gpu->xid_count - XID_HISTORY;
        uint32_t xid = gpu->xids[watch->xids_seen++ % XID_HISTORY];
        *event = (nvmlEventData_t){card_handle(minor), nvmlEventTypeXidCriticalError, xid, NO_INSTANCE, NO_INSTANCE};
        return NVML_SUCCESS;
    }
    return nothing;
}

/* With a lost card in the set, a wait that finds no event ends in GPU_IS_LOST, and does not say which card. */
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms)
{
    TRY(check_initialized());
    REQUIRE(set && event);
    uint64_t deadline = monotonic_us() + timeout_ms * 1000ULL;
    for (;;) {
        nvmlReturn_t status = next_event(set, event);
        uint64_t now = monotonic_us();
        if (status == NVML_SUCCESS || now >= deadline) return status;
        usleep(deadline - now < POLL_US ? deadline - now : POLL_US);
    }
}
