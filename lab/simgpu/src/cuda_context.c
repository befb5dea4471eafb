/* CUDA: contexts. A thread has one current context, not a stack of them. */
#include "cuda_internal.h"

#define CONTEXT_BYTES (100 * MIB)

static struct CUctx_st contexts[64];
static __thread CUcontext current;

static bool is_alive(CUcontext context)
{
    return context >= contexts && context < contexts + LENGTH(contexts) && context->card;
}

CUresult find_context(CUcontext *context, struct gpu *gpu)
{
    TRY(check_initialized());
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (!current->card) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (!read_gpu(current->card->minor, gpu) || gpu->lost) return CUDA_ERROR_UNKNOWN;
    if (current->card->mps_limit && !mps_daemon_lives()) return CUDA_ERROR_MPS_RPC_FAILURE;
    *context = current;
    return current->fault;
}

static CUresult create(CUcontext *result, struct card *card, const struct gpu *gpu)
{
    if (gpu->compute_mode == MODE_PROHIBITED) return CUDA_ERROR_DEVICE_UNAVAILABLE;
    for (CUcontext context = contexts; context < contexts + LENGTH(contexts); context++) {
        if (context->card) continue;
        TRY(take_memory(card, gpu, CONTEXT_BYTES));
        *context = (struct CUctx_st){.card = card};
        *result = context;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void destroy(CUcontext context)
{
    unload_modules(context);
    free_allocations(context);
    return_memory(context->card, CONTEXT_BYTES);
    context->card = NULL;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    HOLD(&driver_mutex);
    struct card *card;
    struct gpu gpu;
    TRY(find_card(device, &card, &gpu));
    REQUIRE(context);
    TRY(create(context, card, &gpu));
    current = *context;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    HOLD(&driver_mutex);
    TRY(check_initialized());
    if (!is_alive(context) || context == context->card->primary) return CUDA_ERROR_INVALID_CONTEXT;
    destroy(context);
    if (current == context) current = NULL;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    HOLD(&driver_mutex);
    struct card *card;
    struct gpu gpu;
    TRY(find_card(device, &card, &gpu));
    REQUIRE(context);
    if (!card->primary) TRY(create(&card->primary, card, &gpu));
    card->primary_users++;
    *context = card->primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    HOLD(&driver_mutex);
    struct card *card;
    TRY(find_card(device, &card, NULL));
    if (!card->primary) return CUDA_ERROR_INVALID_CONTEXT;
    if (--card->primary_users == 0) {
        destroy(card->primary);
        card->primary = NULL;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }

CUresult cuCtxSetCurrent(CUcontext context)
{
    HOLD(&driver_mutex);
    TRY(check_initialized());
    if (context && !is_alive(context)) return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    HOLD(&driver_mutex);
    TRY(check_initialized());
    REQUIRE(context);
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    HOLD(&driver_mutex);
    CUcontext context;
    struct gpu gpu;
    return find_context(&context, &gpu);
}
