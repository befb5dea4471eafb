/* What the files of the stand-in libnvidia-ml.so.1 share. */
#pragma once
/* Without this the plain names are macros for the newest versions, and the old ABI could not be defined. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "state.h"

#pragma GCC visibility push(hidden)

#define REQUIRE(condition) do { if (!(condition)) return NVML_ERROR_INVALID_ARGUMENT; } while (0)
#define NO_INSTANCE 0xFFFFFFFFu

/* What a handle stands for, as it is now. */
struct device {
    unsigned minor, index;
    struct gpu gpu;
    /* Null for a whole card. They point into gpu. */
    const struct mig_instance *instance;
    const struct mig_profile *profile;
};

nvmlReturn_t check_initialized(void);
bool is_privileged(void);
/* False where there is no instance, and for one that a container was not given. */
bool sees_instance(unsigned minor, const struct mig_instance *instance);
nvmlDevice_t card_handle(unsigned minor);
nvmlDevice_t instance_handle(unsigned minor, const struct gpu *gpu, unsigned position);
/* Fails as NVML does for a bad handle, a lost GPU, or a field (which may be null) that the card cannot report. */
nvmlReturn_t find_device(nvmlDevice_t handle, const char *field, struct device *device);
/* The same, for questions that a MIG instance cannot answer. */
nvmlReturn_t find_card(nvmlDevice_t handle, const char *field, struct device *device);
nvmlReturn_t copy_text(char *buffer, unsigned size, const char *text);

#pragma GCC visibility pop
