/* hold MIB [BUSY_PERCENT]: a workload for the simulated GPUs. Takes memory on its first GPU, prints the GPU's UUID,
 * and waits. Its CUDA context costs memory on top of MIB, as any program's does. */
#include <cuda.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* On a simulated card each thread of this kernel takes a microsecond, so a block takes one percent of a cycle. */
static const char IDLE_KERNEL[] = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry idle() { ret; }\n";
enum { THREADS_PER_BLOCK = 1000, PERCENT_US = 1000, MAX_MIB = 1 << 30 };

static void *driver;

/* The second step lets cuda.h turn a name into that of its newest version before it is quoted. */
#define QUOTE(name) #name
#define FUNCTION(name) ((__typeof__(&name))find_function(QUOTE(name)))
#define CALL(name, ...) check(#name, FUNCTION(name)(__VA_ARGS__))

static void *find_function(const char *name)
{
    void *function = dlsym(driver, name);
    if (function) return function;
    fprintf(stderr, "hold: libcuda.so.1 has no %s\n", name);
    exit(1);
}

static void check(const char *call, CUresult status)
{
    if (status == CUDA_SUCCESS) return;
    const char *name = NULL, *text = NULL;
    FUNCTION(cuGetErrorName)(status, &name);
    FUNCTION(cuGetErrorString)(status, &text);
    fprintf(stderr, "hold: %s failed: %s (%s)\n", call, text ? text : "error", name ? name : "unknown");
    exit(1);
}

static long parse_number(const char *text, long highest)
{
    char *end;
    long number = strtol(text, &end, 10);
    return end == text || *end || number > highest ? -1 : number;
}

static void print_uuid(CUdevice device)
{
    CUuuid card, uuid;
    typedef CUresult (*get_uuid)(CUuuid *, CUdevice);
    check("cuDeviceGetUuid", ((get_uuid)find_function("cuDeviceGetUuid"))(&card, device));
    check("cuDeviceGetUuid_v2", ((get_uuid)find_function("cuDeviceGetUuid_v2"))(&uuid, device));
    printf(memcmp(&card, &uuid, sizeof uuid) ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++)
        printf(i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", (unsigned char)uuid.bytes[i]);
    printf("\n");
    fflush(stdout);
}

static void stay_busy(unsigned percent)
{
    CUmodule module;
    CUfunction kernel;
    CALL(cuModuleLoadData, &module, IDLE_KERNEL);
    CALL(cuModuleGetFunction, &kernel, module, "idle");
    for (;;) {
        CALL(cuLaunchKernel, kernel, percent, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, NULL, NULL, NULL);
        CALL(cuCtxSynchronize);
        usleep((100 - percent) * PERCENT_US);
    }
}

static void stop(int signal_number) { _exit(0); }

int main(int argc, char **argv)
{
    /* A container's first process ignores signals that it has no handler for. A TERM that the caller
     * ignores stays ignored, which makes a workload that only KILL ends. */
    if (signal(SIGTERM, stop) == SIG_IGN) signal(SIGTERM, SIG_IGN);
    signal(SIGINT, stop);

    long mib = argc > 1 ? parse_number(argv[1], MAX_MIB) : -1;
    long busy_percent = argc > 2 ? parse_number(argv[2], 100) : 0;
    if (argc > 3 || mib < 0 || busy_percent < 0) {
        fprintf(stderr, "usage: hold MIB [BUSY_PERCENT]\n");
        return 2;
    }
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) {
        fprintf(stderr, "hold: no CUDA library, so the runtime gave this container no GPU (%s)\n", dlerror());
        return 1;
    }

    CUdevice device;
    CUcontext context;
    CUdeviceptr memory;
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    if (mib) CALL(cuMemAlloc, &memory, (size_t)mib << 20);
    print_uuid(device);
    if (busy_percent) stay_busy(busy_percent);
    for (;;) pause();
}
