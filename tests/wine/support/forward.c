// Starts another command with this program's arguments. It uses no C runtime, as there is none to link yet.

typedef unsigned short wide;
wide *GetCommandLineW(void);
void *GetStdHandle(int);
int WriteFile(void *, const char *, unsigned, unsigned *, void *);
int CreateProcessW(wide *, wide *, void *, void *, int, unsigned, void *, wide *, void *, void *);
unsigned WaitForSingleObject(void *, unsigned);
int GetExitCodeProcess(void *, unsigned *);
void ExitProcess(unsigned);

// cmd.exe's limit, the lowest that a command may meet on Windows.
enum { LIMIT = 8191, STANDARD_ERROR = -12 };

// visual_studio.py writes the command over this text.
wide command[1024 + LIMIT] = L"THE COMMAND";
static struct { unsigned size; void *rest[12]; } startup = {sizeof startup};
static struct { void *process, *rest[2]; } started;

static void fail(const char *message, unsigned size) {
  WriteFile(GetStdHandle(STANDARD_ERROR), message, size, &size, 0);
  ExitProcess(1);
}

void start(void) {
  wide *line = GetCommandLineW(), *from = line, *to = command;
  for (int quoted = 0; *from && (quoted || *from != ' '); from++) quoted ^= *from == '"';
  while (*to) to++;
  while ((*to++ = *from++))
    if (from - line > LIMIT) fail("The command line is too long.\n", 30);
  if (!CreateProcessW(0, command, 0, 0, 1, 0, 0, 0, &startup, &started)) fail("Cannot start the command.\n", 26);
  unsigned status;
  WaitForSingleObject(started.process, -1);
  GetExitCodeProcess(started.process, &status);
  ExitProcess(status);
}
