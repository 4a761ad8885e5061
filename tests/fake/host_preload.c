// Sends the paths that describe NVIDIA hardware into the folder $FAKE_HOST_ROOT. In C, to bring no runtime with it.
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char* redirect(const char* path, char* buffer, size_t size) {
  static const char* const prefixes[] = {"/proc/driver/nvidia", "/dev/nvidia", "/dev/dxg",    "/sys/bus/pci",
                                         "/dev/nvmap",          "/dev/nvgpu",  "/dev/nvhost", "/etc/nv_tegra_release"};
  const char* root = getenv("FAKE_HOST_ROOT");
  const char* figures = getenv("FAKE_HOST_MEMINFO");
  if (figures != NULL && path != NULL && strcmp(path, "/proc/meminfo") == 0) return figures;
  for (size_t i = 0; root != NULL && path != NULL && i < sizeof prefixes / sizeof *prefixes; ++i) {
    if (strncmp(path, prefixes[i], strlen(prefixes[i])) != 0) continue;
    snprintf(buffer, size, "%s%s", root, path);
    return buffer;
  }
  return path;
}

#define REDIRECT(path) \
  char buffer[512];    \
  (path) = redirect(path, buffer, sizeof buffer)

// A file with no permissions is refused even to root, which tests often run as. With the sticky bit it is
// refused as a device cgroup does it.
static int is_denied(const char* path, const char* buffer) {
  struct stat status;
  if (path != buffer || syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 || (status.st_mode & 0777) != 0)
    return 0;
  errno = (status.st_mode & S_ISVTX) != 0 ? EPERM : EACCES;
  return 1;
}

// System calls are made directly: a lookup of the next function would disturb dlerror, which tests watch.
static int open_redirected(int folder, const char* path, int flags, va_list rest) {
  const int mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  REDIRECT(path);
  return is_denied(path, buffer) ? -1 : (int)syscall(SYS_openat, folder, path, flags, mode);
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_redirected(folder, path, flags, rest);
  va_end(rest);
  return descriptor;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_redirected(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return descriptor;
}

int open64(const char* path, int flags, ...) __attribute__((alias("open")));
int __open_2(const char* path, int flags) { return open(path, flags); }

int access(const char* path, int mode) {
  REDIRECT(path);
  return mode != F_OK && is_denied(path, buffer) ? -1 : (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

DIR* opendir(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return descriptor < 0 ? NULL : fdopendir(descriptor);
}

// Before glibc 2.33, stat is an inline function that calls __xstat.
int stat_redirected(const char* path, struct stat* status) __asm__("stat");
int stat_redirected(const char* path, struct stat* status) {
  REDIRECT(path);
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

int __xstat(int version, const char* path, struct stat* status) {
  (void)version;
  return stat_redirected(path, status);
}
