/* Makes a plain xrootd look like a tape front end, and keeps it on loopback.
 *
 * A file that its owner cannot read is offline. One is on tape unless the file "slow" is in the server's folder,
 * and is older than it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { FLAGS_SHIFT = 56, HAS_BACKUP = 0x40, IS_OFFLINE = 0x80 };

static int is_waiting_for_tape(const struct stat *file) {
    char path[4096];
    struct stat slow;
    snprintf(path, sizeof path, "%s/slow", getenv("HOME"));
    if (stat(path, &slow)) return 0;
    if (file->st_mtim.tv_sec != slow.st_mtim.tv_sec) return file->st_mtim.tv_sec > slow.st_mtim.tv_sec;
    return file->st_mtim.tv_nsec >= slow.st_mtim.tv_nsec;
}

static int describe(const char *path, struct stat *status, int options, void *environment) {
    int outcome = stat(path, status);
    if (outcome == 0 && S_ISREG(status->st_mode)) {
        dev_t flags = (is_waiting_for_tape(status) ? 0 : HAS_BACKUP) | (status->st_mode & S_IRUSR ? 0 : IS_OFFLINE);
        status->st_rdev |= flags << FLAGS_SHIFT;
    }
    return outcome;
}

void *XrdOssStatInfoInit(void *storage, void *log, void *config, void *parameters) { return describe; }

/* The version stamp that the server looks for in a plug-in. */
struct { int number; char options, mark[3], text[64]; } XrdOssStatInfoInit_ = {50000, 4, "@V:", "stand-in v5.0.0"};

/* The server has no setting for the address that it listens on. */
int bind(int socket, const struct sockaddr *address, socklen_t length) {
    int (*real)(int, const struct sockaddr *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    if (address->sa_family != AF_INET) return address->sa_family == AF_INET6 ? -1 : real(socket, address, length);
    struct sockaddr_in local = *(const struct sockaddr_in *)address;
    local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return real(socket, (struct sockaddr *)&local, sizeof local);
}
