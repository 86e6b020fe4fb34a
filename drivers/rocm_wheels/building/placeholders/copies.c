// Preloaded into a build that has placeholders. It logs each time that a placeholder, or any copy of one, is opened.
//
// A note is a slash, the file's identity, its content and a zero byte; guard.py reads them. The file includes no
// header, so it compiles in any build environment. On x86-64 every argument here is passed in a register, so one
// signature fits all the wrapped functions.

typedef long word;
#define PARAMETERS word a, word b, word c, word d
#define ARGUMENTS a, b, c, d

enum { O_WRONLY = 1, O_ACCMODE = 3, O_APPEND = 02000, O_CLOEXEC = 02000000, F_GETFL = 3, AT_EMPTY_PATH = 0x1000 };
enum { SYS_write = 1, SYS_open = 2, SYS_close = 3, SYS_pread = 17, SYS_fcntl = 72, SYS_statx = 332 };
enum { STATX_BASIC_AND_BIRTH = 0xfff, S_IFMT = 0170000, S_IFREG = 0100000 };
// Where the fields of struct statx lie, counted in words.
enum { MODE = 3, INODE = 4, SIZE = 5, BIRTH_SECONDS = 10, BIRTH_NANOSECONDS = 11, STATX_WORDS = 32 };
enum { MAX_PLACEHOLDER_BYTES = 4096 };

int* __errno_location(void);
void* dlsym(void*, const char*);
int fileno(void*);
int sprintf(char*, const char*, ...);
char* strstr(const char*, const char*);
word syscall(word, ...);

static void note(word file) {
  word status[STATX_WORDS];
  if (syscall(SYS_statx, file, "", (word)AT_EMPTY_PATH, (word)STATX_BASIC_AND_BIRTH, status)) return;
  if ((status[MODE] >> 32 & S_IFMT) != S_IFREG || status[SIZE] > MAX_PLACEHOLDER_BYTES) return;
  if ((syscall(SYS_fcntl, file, (word)F_GETFL) & O_ACCMODE) == O_WRONLY) return;

  char text[MAX_PLACEHOLDER_BYTES + 64];
  // A new file may get the inode of a deleted one, but not its time of birth.
  char* content = text + sprintf(text, "/%lx-%lx-%x ", status[INODE], status[BIRTH_SECONDS], (int)status[BIRTH_NANOSECONDS]);
  word size = syscall(SYS_pread, file, content, status[SIZE], 0L);
  if (size <= 0) return;
  content[size] = 0;
  if (!strstr(content, MARK)) return;
  word journal = syscall(SYS_open, JOURNAL, (word)(O_WRONLY | O_APPEND | O_CLOEXEC));
  if (journal < 0) return;
  // One write, so that the notes of several processes do not mix.
  syscall(SYS_write, journal, text, content + size + 1 - text);
  syscall(SYS_close, journal);
}

#define WATCH(name, file) \
  word name(PARAMETERS) { \
    static word (*next)(PARAMETERS); \
    if (!next) next = dlsym((void*)-1, #name); \
    word result = next(ARGUMENTS); \
    int error = *__errno_location(); \
    if ((file) >= 0) note(file); \
    *__errno_location() = error; \
    return result; \
  }
#define GIVES_NUMBER(name) WATCH(name, (int)result)
#define GIVES_STREAM(name) WATCH(name, result ? fileno((void*)result) : -1)

GIVES_NUMBER(open)
GIVES_NUMBER(open64)
GIVES_NUMBER(__open_2)
GIVES_NUMBER(__open64_2)
GIVES_NUMBER(openat)
GIVES_NUMBER(openat64)
GIVES_NUMBER(__openat_2)
GIVES_NUMBER(__openat64_2)
GIVES_STREAM(fopen)
GIVES_STREAM(fopen64)
GIVES_STREAM(freopen)
GIVES_STREAM(freopen64)
