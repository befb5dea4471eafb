/* CUDA: initialising, errors and devices. */
#include "cuda_internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pthread_mutex_t driver_mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t initialized_in;
static struct card cards[MAX_GPUS];
static int card_count;

/* A card under MIG offers only the first instance that this process may use. */
static void add_card(unsigned minor, const struct gpu *gpu)
{
    if (!gpu->mig_enabled) {
        cards[card_count++] = (struct card){.minor = minor, .mps_limit = ask_mps_limit(gpu)};
        return;
    }
    for (unsigned position = 0; position < MIG_SLICES; position++) {
        if (!may_use_instance(minor, &gpu->mig_instances[position])) continue;
        cards[card_count++] = (struct card){.minor = minor, .instance = gpu->mig_instances[position]};
        return;
    }
}

/* The card that an index or the start of a UUID names, or -1 unless there is just one. */
static int find_named(const struct node *node, const char *word, size_t length)
{
    if (strspn(word, "0123456789") == length) {
        unsigned long index = strtoul(word, NULL, 10);
        return length && index < (unsigned)card_count ? (int)index : -1;
    }
    int found = -1, matches = 0;
    for (int i = 0; i < card_count; i++) {
        const char *uuid = cards[i].instance.uuid[0] ? cards[i].instance.uuid : node->gpus[cards[i].minor].uuid;
        if (strncmp(uuid, word, length)) continue;
        found = i;
        matches++;
    }
    return matches == 1 ? found : -1;
}

/* The list ends at the first entry that names no further card. */
static void keep_chosen(const struct node *node, const char *list)
{
    struct card chosen[MAX_GPUS];
    bool taken[MAX_GPUS] = {0};
    int count = 0;
    while (*list) {
        size_t length = strcspn(list, ",");
        int index = find_named(node, list, length);
        if (index < 0 || taken[index]) break;
        taken[index] = true;
        chosen[count++] = cards[index];
        list += length + (list[length] == ',');
    }
    memcpy(cards, chosen, count * sizeof *cards);
    card_count = count;
}

CUresult cuInit(unsigned flags)
{
    HOLD(&driver_mutex);
    REQUIRE(flags == 0);
    if (initialized_in) return check_initialized();
    struct node node;
    if (!read_node(&node) || control_access() != ACCESS_ALLOWED) return CUDA_ERROR_NO_DEVICE;
    if (node.mismatch) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    for (unsigned minor = 0; minor < node.gpu_count; minor++)
        if (!node.gpus[minor].lost && gpu_access(minor) == ACCESS_ALLOWED) add_card(minor, &node.gpus[minor]);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (list) keep_chosen(&node, list);
    if (!card_count) return CUDA_ERROR_NO_DEVICE;
    initialized_in = getpid();
    return CUDA_SUCCESS;
}

/* As with the real driver, a child forked after cuInit cannot use CUDA. */
CUresult check_initialized(void) { return initialized_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }

CUresult find_card(CUdevice device, struct card **card, struct gpu *gpu)
{
    TRY(check_initialized());
    if (device < 0 || device >= card_count) return CUDA_ERROR_INVALID_DEVICE;
    *card = &cards[device];
    if (!gpu) return CUDA_SUCCESS;
    return read_gpu(cards[device].minor, gpu) && !gpu->lost ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

static CUresult describe(CUdevice device, struct gpu *gpu)
{
    HOLD(&driver_mutex);
    struct card *card;
    return find_card(device, &card, gpu);
}

CUresult cuDriverGetVersion(int *version)
{
    REQUIRE(version);
    *version = DRIVER_CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    HOLD(&driver_mutex);
    TRY(check_initialized());
    REQUIRE(count);
    *count = card_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    TRY(describe(ordinal, NULL));
    REQUIRE(device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    struct gpu gpu;
    TRY(describe(device, &gpu));
    REQUIRE(name && length > 0);
    const struct mig_instance *instance = &cards[device].instance;
    if (instance->uuid[0]) snprintf(name, length, "%s MIG %s", gpu.name, gpu.mig_profiles[instance->profile].name);
    else snprintf(name, length, "%s", gpu.name);
    return CUDA_SUCCESS;
}

static CUresult parse_uuid(CUuuid *uuid, const char *text)
{
    REQUIRE(uuid);
    const char *digits = strchr(text, '-');
    for (unsigned i = 0; i < sizeof uuid->bytes; i++, digits += 2) {
        if (*digits == '-') digits++;
        sscanf(digits, "%2hhx", (unsigned char *)&uuid->bytes[i]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    struct gpu gpu;
    TRY(describe(device, &gpu));
    return parse_uuid(uuid, cards[device].instance.uuid[0] ? cards[device].instance.uuid : gpu.uuid);
}

/* This version names the card even on a MIG instance. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    struct gpu gpu;
    TRY(describe(device, &gpu));
    return parse_uuid(uuid, gpu.uuid);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    struct gpu gpu;
    TRY(describe(device, &gpu));
    REQUIRE(bytes);
    *bytes = capacity(&cards[device], &gpu);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    HOLD(&driver_mutex);
    struct card *card;
    struct gpu gpu;
    TRY(find_card(device, &card, &gpu));
    REQUIRE(value);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED: *value = card->mps_limit != 0; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = gpu.compute_mode; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu.capability_major; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu.capability_minor; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

#define ERROR(code, text) {code, #code, text}
static const struct error { CUresult code; const char *name, *text; } errors[] = {
    ERROR(CUDA_SUCCESS, "no error"),
    ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE, "CUDA-capable device(s) is/are busy or unavailable"),
    ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    ERROR(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "system has unsupported display driver / cuda driver combination"),
    ERROR(CUDA_ERROR_MPS_RPC_FAILURE, "the remote procedural call between the MPS server and the MPS client failed"),
    ERROR(CUDA_ERROR_UNKNOWN, "unknown error"),
};

static struct error find_error(CUresult code)
{
    for (unsigned i = 0; i < LENGTH(errors); i++)
        if (errors[i].code == code) return errors[i];
    return (struct error){code, NULL, NULL};
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    REQUIRE(name);
    *name = find_error(code).name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    REQUIRE(text);
    *text = find_error(code).text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
