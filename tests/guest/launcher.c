// launcher HOW PROGRAM: starts PROGRAM with the argument "it's", having cleared the environment but for KEPT=1.
// launcher print: prints the environment.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char* kept[] = {"KEPT=1", NULL};
static char* words[] = {NULL, "it's", NULL};

static void replace(const char* how) {
  char* program = words[0];
  if (strcmp(how, "execv") == 0) execv(program, words);
  if (strcmp(how, "execvp") == 0) execvp(program, words);
  if (strcmp(how, "execve") == 0) execve(program, words, kept);
  if (strcmp(how, "execvpe") == 0) execvpe(program, words, kept);
  if (strcmp(how, "fexecve") == 0) fexecve(open(program, O_RDONLY), words, kept);
  if (strcmp(how, "execl") == 0) execl(program, program, words[1], NULL);
  if (strcmp(how, "execlp") == 0) execlp(program, program, words[1], NULL);
  if (strcmp(how, "execle") == 0) execle(program, program, words[1], NULL, kept);
}

static void replace_in_handler(int signal) {
  (void)signal;
  execve(words[0], words, kept);
}

static pid_t spawn(const char* how) {
  pid_t child = -1;
  if (strcmp(how, "posix_spawn") == 0) errno = posix_spawn(&child, words[0], NULL, NULL, words, kept);
  if (strcmp(how, "posix_spawnp") == 0) errno = posix_spawnp(&child, words[0], NULL, NULL, words, kept);
  if (strcmp(how, "vfork") == 0 && (child = vfork()) == 0) {  // NOLINT(bugprone-unsafe-functions)
    execve(words[0], words, kept);
    _exit(127);
  }
  return child;
}

static int read_from(const char* command) {
  FILE* pipe = popen(command, "r");
  for (int byte = fgetc(pipe); byte != EOF; byte = fgetc(pipe)) putchar(byte);
  return pclose(pipe);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    for (char** variable = environ; *variable != NULL; ++variable) puts(*variable);
    return 0;
  }
  const char* how = argv[1];
  words[0] = argv[2];
  environ = kept;

  char command[4096];
  snprintf(command, sizeof command, "'%s' \"it's\"", words[0]);
  if (strcmp(how, "system") == 0) return system(command) >> 8;
  if (strcmp(how, "popen") == 0) return read_from(command) >> 8;
  if (strcmp(how, "signal") == 0) {
    signal(SIGUSR1, replace_in_handler);
    raise(SIGUSR1);
  }
  replace(how);
  int status = 0;
  const pid_t child = spawn(how);
  if (child > 0 && waitpid(child, &status, 0) == child) return status >> 8;
  printf("not started: %s\n", strerror(errno));
  return 1;
}
