// waits HOW [PLUGIN or CALL]: stands still in one way, and checks that nothing woke it.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/attach/program.h"

static void wait_in_read(void) {
  char byte;
  say("ready");
  REQUIRE(read(0, &byte, 1) == 0);
}

static void wait_in_epoll(int timeout_ms) {
  struct epoll_event event = {.events = EPOLLIN};
  const int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  say("ready");
  REQUIRE(epoll_wait(set, &event, 1, timeout_ms) == 1);
}

static void wait_with_timeout(void) {
  say("ready");
  REQUIRE(input_is_closed(600000));
}

static void ignore(int signal_number) { (void)signal_number; }

static void wait_for_signal(void) {
  sigset_t user;
  sigset_t none;
  sigset_t after;
  sigemptyset(&user);
  sigemptyset(&none);
  sigaddset(&user, SIGUSR1);
  signal(SIGUSR1, ignore);
  sigprocmask(SIG_BLOCK, &user, NULL);
  say("ready");
  REQUIRE(sigsuspend(&none) == -1 && errno == EINTR);
  sigprocmask(SIG_BLOCK, NULL, &after);
  REQUIRE(sigismember(&after, SIGUSR1) && !sigismember(&after, SIGTERM));
}

static void handle_by_waiting(int signal_number) {
  (void)signal_number;
  wait_in_read();
}

static void* wait_as_worker(void* unused) {
  input_is_closed(-1);
  return unused;
}

static void wait_with_workers(void) {
  pthread_t workers[3];
  for (int i = 0; i < 3; ++i) pthread_create(&workers[i], NULL, wait_as_worker, NULL);
  wait_in_read();
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Each wait must end as a timeout, and not before its time.
static void time_out_again_and_again(const char* how) {
  const struct timespec length = {.tv_nsec = 300000000};
  int sockets[2];
  sigset_t none;
  struct epoll_event event;
  const int set = epoll_create1(0);
  sigemptyset(&none);
  socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 300000}, sizeof(struct timeval));
  say("ready");
  do {
    const double start = seconds_now();
    if (strcmp(how, "sleep") == 0) REQUIRE(nanosleep(&length, NULL) == 0);
    if (strcmp(how, "epoll") == 0) REQUIRE(epoll_wait(set, &event, 1, 300) == 0);
    if (strcmp(how, "signal") == 0) REQUIRE(sigtimedwait(&none, NULL, &length) == -1 && errno == EAGAIN);
    if (strcmp(how, "socket") == 0) REQUIRE(read(sockets[0], &event, 1) == -1 && errno == EAGAIN);
    REQUIRE(seconds_now() - start > 0.28);
  } while (!input_is_closed(0));
}

static char big[4 << 20];

static void* write_much(void* unused) {
  REQUIRE(write(1, big, sizeof big) == sizeof big);
  return unused;
}

static void write_beside_reader(void) {
  pthread_t writer;
  char byte;
  say("ready");
  pthread_create(&writer, NULL, write_much, NULL);
  REQUIRE(read(0, &byte, 1) == 0);
  pthread_join(writer, NULL);
}

static char coroutine_stack[16384];

// Everything below the frame of read() must be as it was.
static void wait_on_painted_stack(void) {
  enum { kPaint = 0x5a, kRoomForRead = 160 };
  char byte;
  REQUIRE(read(0, &byte, 0) == 0 && write(1, "ready\n", 6) == 6);
  volatile char* const end = (char*)__builtin_frame_address(0) - kRoomForRead;
  for (volatile char* at = coroutine_stack; at < end; ++at) *at = kPaint;
  REQUIRE(read(0, &byte, 1) == 0);
  for (volatile char* at = coroutine_stack; at < end; ++at) REQUIRE(*at == kPaint);
}

static void wait_in_coroutine(void) {
  ucontext_t outer;
  ucontext_t inner;
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = sizeof coroutine_stack};
  inner.uc_link = &outer;
  makecontext(&inner, wait_on_painted_stack, 0);
  swapcontext(&outer, &inner);
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  if (strcmp(how, "read") == 0) wait_in_read();
  if (strcmp(how, "epoll") == 0) wait_in_epoll(-1);
  if (strcmp(how, "timed_epoll") == 0) wait_in_epoll(600000);
  if (strcmp(how, "timeout") == 0) wait_with_timeout();
  if (strcmp(how, "signal") == 0) wait_for_signal();
  if (strcmp(how, "workers") == 0) wait_with_workers();
  if (strcmp(how, "time_out") == 0) time_out_again_and_again(argv[2]);
  if (strcmp(how, "coroutine") == 0) wait_in_coroutine();
  if (strcmp(how, "write_in_thread") == 0) write_beside_reader();
  if (strcmp(how, "write") == 0) {
    say("ready");
    write_much(NULL);
  }
  if (strcmp(how, "private") == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    wait_in_read();
  }
  if (strcmp(how, "handler") == 0) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_by_waiting, .sa_flags = SA_RESTART}, NULL);
    raise(SIGUSR1);
  }
#ifndef NO_LOADER
  if (strcmp(how, "constructor") == 0) {
    setenv("WAIT_IN_CONSTRUCTOR", "1", 1);
    REQUIRE(dlopen(argv[2], RTLD_NOW) != NULL);
  }
#endif
  say("unharmed");
}
