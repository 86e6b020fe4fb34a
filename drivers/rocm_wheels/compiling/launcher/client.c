// Every compiler wrapper is a script that names this program after its #!. It offers the call to the server of
// server.py, and starts the launcher only if the server does not answer it.
//
// usage: client NAME WRAPPER ARGUMENTS...
// The macros SOCKET and LAUNCHER give those two paths.

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { NOT_FOUND = 127 };

// The server's reply, which server.py describes as Answer.
struct answer {
  unsigned char skipped;
  char program[PATH_MAX];
};

// The server reads the rest of the call from /proc.
static int is_answered(struct answer* answer) {
  const struct sockaddr_un address = {AF_UNIX, SOCKET};
  const int streams[] = {STDOUT_FILENO, STDERR_FILENO};
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof streams)];
  } control = {{.cmsg_len = CMSG_LEN(sizeof streams), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), streams, sizeof streams);
  char byte = 0;
  struct iovec data = {&byte, 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};

  int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return server > STDERR_FILENO && !connect(server, (const struct sockaddr*)&address, sizeof address) &&
         sendmsg(server, &message, MSG_NOSIGNAL) == 1 && read(server, answer, sizeof *answer - 1) > 0;
}

int main(int count, char** argv) {
  if (count < 3) return NOT_FOUND;
  static struct answer answer;
  if (!is_answered(&answer)) {
    argv[2] = argv[1];
    argv += 1;
    *argv = LAUNCHER;
  } else if (*answer.program) {
    argv += 2 + answer.skipped;
    *argv = answer.program;
  } else {
    return 0;
  }
  execv(*argv, argv);
  perror(*argv);
  return NOT_FOUND;
}
