// Looks at thousands of files for statuses.py, in half the time that Python would take.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNKNOWN = 0, ABSENT = 1 };
// Paths in one folder come in runs, and opening the folder pays for a run of this length.
enum { LONG_RUN = 4 };

static uint64_t status_at(int folder, const char* path, int64_t settled_ns) {
  struct stat status;
  if (fstatat(folder, path, &status, 0)) return errno == ENOENT || errno == ENOTDIR ? ABSENT : UNKNOWN;
  const int64_t changed_ns = status.st_ctim.tv_sec * INT64_C(1000000000) + status.st_ctim.tv_nsec;
  if (changed_ns > settled_ns) return UNKNOWN;
  const uint64_t parts[] = {status.st_dev, status.st_ino, status.st_size, changed_ns};
  uint64_t mixed = 0;
  for (int at = 0; at < 4; at++) {
    mixed = (mixed ^ parts[at]) * UINT64_C(0x9e3779b97f4a7c15);
    mixed ^= mixed >> 32;
  }
  return mixed;
}

// `names` are facts' names, each ended by two zero bytes. Each gets a number that changes whenever its file does. The
// number is UNKNOWN if the fact is about more than one file, or if that file has changed since `settled_ns`.
void read_statuses(const char* names, size_t size, int64_t settled_ns, uint64_t* statuses) {
  char last[PATH_MAX] = "";
  int folder = -1, run = 0;
  for (const char *name = names, *end; (end = memmem(name, names + size - name, "\0\0", 2)); name = end + 2) {
    const char *path = name + 1, *slash = strrchr(path, '/');
    const size_t length = slash ? slash + 1 - path : 0;
    if ((*name != 'c' && *name != 'k') || length >= PATH_MAX || !path[length]) {
      *statuses++ = UNKNOWN;
      continue;
    }
    if (strncmp(last, path, length) || last[length]) {
      if (folder >= 0) close(folder);
      folder = -1, run = 0;
      memcpy(last, path, length);
      last[length] = 0;
    }
    if (++run == LONG_RUN) folder = open(last, O_PATH | O_CLOEXEC);
    *statuses++ = folder >= 0 ? status_at(folder, path + length, settled_ns) : status_at(AT_FDCWD, path, settled_ns);
  }
  if (folder >= 0) close(folder);
}
