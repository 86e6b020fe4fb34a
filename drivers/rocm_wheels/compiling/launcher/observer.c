// Preloaded into a compiler and all that it starts. It notes each path and variable that they ask the C library for.
//
// A note is a letter, a name and a zero byte; observer.py explains the letters. The file includes no header, so it
// compiles in any build environment. On x86-64 every argument here is passed in a register, so one signature fits all
// the wrapped functions.

typedef long word;
#define PARAMETERS word a, word b, word c, word d, word e, word f
#define ARGUMENTS a, b, c, d, e, f

enum { ENOENT = 2, ENOTDIR = 20, AT_FDCWD = -100, AT_SYMLINK_NOFOLLOW = 0x100, X_OK = 1 };
enum { O_WRONLY = 1, O_RDWR = 2, O_CREAT = 0100 };
enum { SYS_writev = 20, SYS_readlink = 89, SYS_newfstatat = 262 };

extern char** environ;
int* __errno_location(void);
void* dlsym(void*, const char*);
word syscall(word, ...);
struct library { word address; const char* name; };
int dl_iterate_phdr(int (*)(struct library*, word, void*), void*);

#define NEXT(name) ({ \
  static word (*next)(PARAMETERS); \
  if (!next) next = dlsym((void*)-1, #name); \
  next; \
})

static char* variable(const char* name) {
  for (char** entry = environ; entry && *entry; entry++) {
    word at = 0;
    while (name[at] && name[at] == (*entry)[at]) at++;
    if (!name[at] && (*entry)[at] == '=') return *entry + at + 1;
  }
  return 0;
}

static void note(char letter, word name) {
  static int log;
  if (!log) {
    int number = 0;
    for (const char* digit = variable("ROCM_WHEELS_OBSERVER"); digit && *digit; digit++) number = number * 10 + *digit - '0';
    log = number;
  }
  if (!log || !name || !*(char*)name) return;
  word length = 0;
  while (((char*)name)[length++]) {}
  int error = *__errno_location();
  // One write, so that the notes of several processes do not mix.
  word parts[] = {(word)&letter, 1, name, length};
  syscall(SYS_writev, (word)log, parts, 2L);
  *__errno_location() = error;
}

static void note_use(char letter, word folder, word path, int failed) {
  int error = *__errno_location();
  if ((int)folder != AT_FDCWD && path && *(char*)path != '/') letter = '?';
  else if (failed && letter != 'w' && letter != 'X') letter = error == ENOENT || error == ENOTDIR ? 'n' : 'l';
  note(letter, path);
}

static char by_flags(word flags) { return flags & (O_WRONLY | O_RDWR | O_CREAT) ? 'w' : 'r'; }

static char by_mode(word mode) {
  for (char* letter = (char*)mode; *letter; letter++)
    if (*letter == 'w' || *letter == 'a' || *letter == '+') return 'w';
  return 'r';
}

#define WATCH(name, letter, folder, path, failed) \
  word name(PARAMETERS) { \
    word result = NEXT(name)(ARGUMENTS); \
    note_use(letter, folder, path, failed); \
    return result; \
  }
#define BY_PATH(name, letter) WATCH(name, letter, AT_FDCWD, a, (int)result < 0)
#define IN_FOLDER(name, letter) WATCH(name, letter, a, b, (int)result < 0)
#define GIVES_POINTER(name, letter) WATCH(name, letter, AT_FDCWD, a, !result)
#define AND_64(watch, name, letter) watch(name, letter) watch(name##64, letter)

AND_64(BY_PATH, open, by_flags(b))
BY_PATH(__open_2, by_flags(b))
BY_PATH(__open64_2, by_flags(b))
AND_64(IN_FOLDER, openat, by_flags(c))
IN_FOLDER(__openat_2, by_flags(c))
IN_FOLDER(__openat64_2, by_flags(c))
AND_64(GIVES_POINTER, fopen, by_mode(b))
AND_64(GIVES_POINTER, freopen, by_mode(b))

AND_64(BY_PATH, stat, 'l')
AND_64(BY_PATH, lstat, 'l')
AND_64(IN_FOLDER, fstatat, 'l')
IN_FOLDER(statx, 'l')
BY_PATH(access, b & X_OK ? 'X' : 'l')
BY_PATH(eaccess, b & X_OK ? 'X' : 'l')
BY_PATH(euidaccess, b & X_OK ? 'X' : 'l')
IN_FOLDER(faccessat, c & X_OK ? 'X' : 'l')

GIVES_POINTER(opendir, 'd')
AND_64(BY_PATH, scandir, 'd')
GIVES_POINTER(realpath, 'p')
GIVES_POINTER(__realpath_chk, 'p')
GIVES_POINTER(canonicalize_file_name, 'p')
BY_PATH(readlink, 'p')
BY_PATH(__readlink_chk, 'p')
IN_FOLDER(readlinkat, 'p')

AND_64(BY_PATH, creat, 'w')
AND_64(BY_PATH, mkstemp, 'w')
AND_64(BY_PATH, mkstemps, 'w')
AND_64(BY_PATH, mkostemp, 'w')
GIVES_POINTER(mkdtemp, 'w')
WATCH(mkdir, (int)result < 0 ? 'l' : 'w', AT_FDCWD, a, (int)result < 0)
WATCH(rename, 'w', AT_FDCWD, b, 0)
WATCH(renameat, 'w', c, d, 0)
WATCH(renameat2, 'w', c, d, 0)
WATCH(link, 'w', AT_FDCWD, b, 0)
WATCH(symlink, 'w', AT_FDCWD, b, 0)
// After these, a relative path no longer means what it does to the launcher.
WATCH(chdir, '?', AT_FDCWD, a, 0)
WATCH(fchdir, '?', AT_FDCWD, (word)"another folder", 0)

// A compiler that was built for glibc before 2.33 calls these, and dlsym does not find them.
#define OLD_STAT(name, folder, path, status, flags) \
  word name(PARAMETERS) { \
    word result = syscall(SYS_newfstatat, (word)(folder), path, status, (word)(flags)); \
    note_use('l', folder, path, result < 0); \
    return result; \
  }
OLD_STAT(__xstat, AT_FDCWD, b, c, 0)
OLD_STAT(__xstat64, AT_FDCWD, b, c, 0)
OLD_STAT(__lxstat, AT_FDCWD, b, c, AT_SYMLINK_NOFOLLOW)
OLD_STAT(__lxstat64, AT_FDCWD, b, c, AT_SYMLINK_NOFOLLOW)
OLD_STAT(__fxstatat, b, c, d, e)
OLD_STAT(__fxstatat64, b, c, d, e)

// These are noted first and then tail-called: an exec does not return, and dlopen must see its real caller.
#define ANNOUNCE(name, letter, path) \
  word name(PARAMETERS) { \
    note(letter, path); \
    __attribute__((musttail)) return NEXT(name)(ARGUMENTS); \
  }
ANNOUNCE(execv, 'x', a)
ANNOUNCE(execve, 'x', a)
ANNOUNCE(execvp, 'x', a)
ANNOUNCE(execvpe, 'x', a)
ANNOUNCE(posix_spawn, 'x', b)
ANNOUNCE(posix_spawnp, 'x', b)
ANNOUNCE(dlopen, 'o', a)

char* getenv(const char* name) {
  note('e', (word)name);
  return variable(name);
}

char* secure_getenv(const char* name) { return getenv(name); }

static int note_library(struct library* library, word size, void* unused) {
  if (*library->name == '/' || *library->name == '.') note('L', (word)library->name);
  return 0;
}

__attribute__((constructor)) static void note_start(void) {
  static char program[4096];
  syscall(SYS_readlink, "/proc/self/exe", program, sizeof program - 1);
  note('S', (word)program);
  dl_iterate_phdr(note_library, 0);
}
