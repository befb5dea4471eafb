#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static const char *setting(const char *variable, const char *fallback)
{
    const char *value = getenv(variable);
    return value && *value ? value : fallback;
}

/* Never closed: closing any descriptor of the file would drop the locks that record this process's memory. */
int state_descriptor(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int descriptor = -1;
    static pid_t opener;
    HOLD(&mutex);
    /* A forked child needs its own, or it would share its parent's flock. */
    if (descriptor < 0 || opener != getpid()) {
        const char *path = setting("SIMGPU_STATE", STATE_PATH);
        descriptor = open(path, O_RDWR | O_CLOEXEC);
        if (descriptor < 0) descriptor = open(path, O_RDONLY | O_CLOEXEC);
        opener = getpid();
    }
    return descriptor;
}

bool read_node(struct node *node)
{
    return pread(state_descriptor(), node, sizeof *node, 0) == sizeof *node
        && !memcmp(node->magic, STATE_MAGIC, sizeof node->magic) && node->gpu_count <= MAX_GPUS && !node->unloaded;
}

bool read_gpu(unsigned minor, struct gpu *gpu)
{
    struct node node;
    if (!read_node(&node) || minor >= node.gpu_count) return false;
    *gpu = node.gpus[minor];
    return true;
}

bool state_is_writable(void) { return (fcntl(state_descriptor(), F_GETFL) & O_ACCMODE) == O_RDWR; }

bool write_gpu_setting(unsigned minor, size_t offset_in_gpu, uint32_t value)
{
    off_t offset = offsetof(struct node, gpus) + minor * sizeof(struct gpu) + offset_in_gpu;
    lock_node();
    bool written = pwrite(state_descriptor(), &value, sizeof value, offset) == sizeof value;
    unlock_node();
    return written;
}

void lock_node(void)
{
    while (flock(state_descriptor(), LOCK_EX) && errno == EINTR) continue;
}

void unlock_node(void) { flock(state_descriptor(), LOCK_UN); }

bool supports(const struct gpu *gpu, const char *field)
{
    char list[sizeof gpu->unsupported + 3], word[64];
    snprintf(list, sizeof list, " %s ", gpu->unsupported);
    snprintf(word, sizeof word, " %s ", field);
    return !strstr(list, word);
}

uint64_t usable_bytes(const struct gpu *gpu) { return (gpu->total_mib - gpu->reserved_mib) * MIB; }

static enum access device_access(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", setting("SIMGPU_DEV", "/dev"), name);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor >= 0) {
        close(descriptor);
        return ACCESS_ALLOWED;
    }
    switch (errno) {
    case ENXIO: return ACCESS_ALLOWED; /* past the device cgroup, the kernel found no driver for the major */
    case EPERM: return ACCESS_DENIED_BY_CGROUP;
    case EACCES: return ACCESS_DENIED_BY_MODE;
    default: return ACCESS_ABSENT;
    }
}

enum access control_access(void) { return device_access("nvidiactl"); }

enum access gpu_access(unsigned minor)
{
    char name[24];
    snprintf(name, sizeof name, "nvidia%u", minor);
    return device_access(name);
}

/* The numbering is the real driver's, as in mig.py. */
bool may_use_instance(unsigned minor, const struct mig_instance *instance)
{
    char name[48];
    snprintf(name, sizeof name, "nvidia-caps/nvidia-cap%u", 3 + 135 * minor + 9 * instance->gpu_instance_id);
    return instance->uuid[0] && device_access(name) == ACCESS_ALLOWED;
}

uint64_t monotonic_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}
