/* CUDA: modules and launches. */
#include "cuda_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ptx.h"

enum { MAX_THREADS_PER_BLOCK = 1024 };

static void unload_module(CUmodule *link)
{
    CUmodule module = *link;
    *link = module->next;
    free(module);
}

void unload_modules(CUcontext context)
{
    while (context->modules) unload_module(&context->modules);
}

static CUresult find_module(CUmodule module, CUmodule **link)
{
    CUcontext context;
    struct gpu gpu;
    TRY(find_context(&context, &gpu));
    for (*link = &context->modules; **link; *link = &(**link)->next)
        if (**link == module) return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_HANDLE;
}

static bool is_loaded(CUcontext context, CUfunction kernel)
{
    for (CUmodule module = context->modules; module; module = module->next)
        if (kernel >= module->kernels && kernel < module->kernels + module->kernel_count) return true;
    return false;
}

CUresult cuModuleLoadData(CUmodule *result, const void *image)
{
    HOLD(&driver_mutex);
    CUcontext context;
    struct gpu gpu;
    TRY(find_context(&context, &gpu));
    REQUIRE(result && image);
    CUmodule module = calloc(1, sizeof *module);
    if (!module) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!parse_ptx(image, module) || module->target > gpu.capability_major * 10 + gpu.capability_minor) {
        free(module);
        return CUDA_ERROR_INVALID_PTX;
    }
    module->next = context->modules;
    *result = context->modules = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    HOLD(&driver_mutex);
    CUmodule *link;
    TRY(find_module(module, &link));
    unload_module(link);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name)
{
    HOLD(&driver_mutex);
    CUmodule *link;
    TRY(find_module(module, &link));
    REQUIRE(kernel && name);
    for (unsigned i = 0; i < module->kernel_count; i++) {
        if (strcmp(module->kernels[i].name, name)) continue;
        *kernel = &module->kernels[i];
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

/* Publishes the busy share of the last sample period, or of this one so far if that is more. Never 0, so that any
 * launch shows. */
static void record_busy(struct card *card, uint64_t end_us, uint64_t busy_us)
{
    card->period_busy_us += busy_us;
    unsigned percent = card->period_busy_us * 100 / SAMPLE_PERIOD_US;
    uint64_t elapsed_us = end_us - card->period_start_us;
    if (elapsed_us >= SAMPLE_PERIOD_US) {
        percent = card->last_period_percent = (card->period_busy_us * 100 + elapsed_us / 2) / elapsed_us;
        card->period_start_us = end_us;
        card->period_busy_us = 0;
    }
    if (percent < card->last_period_percent) percent = card->last_period_percent;
    publish_busy(card->minor, card->slot, percent ? percent : 1, end_us);
}

static CUresult run(struct launch *launch, uint64_t *end_us)
{
    HOLD(&driver_mutex);
    struct gpu gpu;
    TRY(find_context(&launch->context, &gpu));
    if (!is_loaded(launch->context, launch->kernel)) return CUDA_ERROR_INVALID_HANDLE;
    REQUIRE(launch->parameters || !launch->kernel->parameter_count);
    uint64_t threads = 1;
    for (int axis = 0; axis < AXES; axis++) {
        threads *= launch->block[axis];
        REQUIRE(launch->grid[axis] && threads && threads <= MAX_THREADS_PER_BLOCK);
    }
    launch->corrupt = gpu.corrupt;
    uint64_t start_us = monotonic_us();
    /* Real launches are asynchronous, so a kernel's failure comes out of the next call, not this one. */
    launch->context->fault = run_ptx(launch);
    if (launch->context->fault) return CUDA_SUCCESS;
    *end_us = start_us + launch->steps;
    record_busy(launch->context->card, *end_us, launch->steps);
    return CUDA_SUCCESS;
}

/* An instruction costs the card a microsecond, most of which the caller sleeps: a busy GPU leaves the CPU idle. */
CUresult cuLaunchKernel(
    CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
    unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra)
{
    REQUIRE(!extra);
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) return CUDA_ERROR_INVALID_HANDLE;
    struct launch launch = {
        .kernel = kernel,
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .parameters = parameters};
    uint64_t end_us = 0;
    TRY(run(&launch, &end_us));
    struct timespec end = {end_us / 1000000, end_us % 1000000 * 1000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) continue;
    return CUDA_SUCCESS;
}
