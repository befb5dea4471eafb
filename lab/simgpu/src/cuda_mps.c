/* CUDA: being an MPS client.
 *
 * A live daemon is whoever holds an exclusive flock on the file `control` in CUDA_MPS_PIPE_DIRECTORY.
 * Each line of it has a card's UUID and the MiB that one client may use there.
 */
#include "cuda_internal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

static FILE *control;

bool mps_daemon_lives(void)
{
    if (!control) return false;
    if (flock(fileno(control), LOCK_SH | LOCK_NB)) return errno == EWOULDBLOCK;
    flock(fileno(control), LOCK_UN);
    return false;
}

uint64_t ask_mps_limit(const struct gpu *gpu)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    if (folder && !control) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/control", folder);
        control = fopen(path, "re");
    }
    if (!mps_daemon_lives()) return 0;
    rewind(control);
    char uuid[sizeof gpu->uuid];
    unsigned mib;
    while (fscanf(control, "%47s %u", uuid, &mib) == 2)
        if (!strcmp(uuid, gpu->uuid)) return mib * MIB;
    return 0;
}
