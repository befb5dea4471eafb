/* NVML: values that are asked for by field id. The recovery action is the only one. */
#include "nvml_internal.h"

#include <sys/time.h>

/* The packaged 550 driver is older than this field. */
#define KNOWS_RECOVERY_ACTION (DRIVER_CUDA_VERSION > 12040)

/* The call succeeds though a field fails: each has its own status. */
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t handle, int count, nvmlFieldValue_t *values)
{
    struct device device;
    TRY(find_card(handle, NULL, &device));
    REQUIRE(values);
    struct timeval now;
    gettimeofday(&now, NULL);
    bool known = KNOWS_RECOVERY_ACTION && supports(&device.gpu, "recovery_action");
    for (nvmlFieldValue_t *field = values; field < values + count; field++) {
        field->timestamp = now.tv_sec * 1000000LL + now.tv_usec;
        field->latencyUsec = 0;
        field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
        if (!known || field->fieldId != NVML_FI_DEV_GET_GPU_RECOVERY_ACTION) continue;
        field->nvmlReturn = NVML_SUCCESS;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->value.uiVal = device.gpu.needs_reset ? NVML_GPU_RECOVERY_ACTION_GPU_RESET : NVML_GPU_RECOVERY_ACTION_NONE;
    }
    return NVML_SUCCESS;
}
