// Preloaded into a function's processes, so that they tell the time from a file that the test writes.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

// How long a wait lasts in real time before it looks at the clock again, unless SIGURG ends it sooner.
enum { LOOK_EVERY_MS = 250 };

// The file, as dial.rs reads it. Times are milliseconds since 1970.
static struct {
  _Atomic uint64_t now;
  _Atomic uint64_t alarm;  // When the timed program next wants to wake, or 0.
  _Atomic uint64_t newest_process;
} *dial;

// Whether this is the program whose timers follow the clock too.
static bool timed;

static void interrupt(int signal) { (void)signal; }

__attribute__((constructor)) static void attach(void) {
  const char *path = getenv("SKIPPING_CLOCK_DIAL");
  const char *program = getenv("SKIPPING_CLOCK_PROGRAM");
  int file = path && program ? open(path, O_RDWR) : -1;
  void *mapped = mmap(NULL, sizeof *dial, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (!program || mapped == MAP_FAILED) abort();
  close(file);
  dial = mapped;
  dial->newest_process = (uint64_t)getpid();
  timed = strcmp(program, program_invocation_short_name) == 0;
  if (timed) sigaction(SIGURG, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  bool skips = clock == CLOCK_REALTIME || (timed && clock == CLOCK_MONOTONIC);
  if (!dial || !skips) return (int)syscall(SYS_clock_gettime, clock, time);
  uint64_t now = dial->now;
  *time = (struct timespec){.tv_sec = (time_t)(now / 1000), .tv_nsec = (long)(now % 1000) * 1000000};
  return 0;
}

int gettimeofday(struct timeval *time, void *zone) {
  (void)zone;
  struct timespec now;
  int result = clock_gettime(CLOCK_REALTIME, &now);
  *time = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
  return result;
}

// Where tokio waits for its next timer.
int epoll_wait(int epoll, struct epoll_event *events, int most, int timeout) {
  if (!timed || timeout <= 0) return epoll_pwait(epoll, events, most, timeout, NULL);
  uint64_t alarm = dial->now + (uint64_t)timeout;
  dial->alarm = alarm;
  int ready = 0;
  while (ready == 0 && dial->now < alarm) ready = epoll_pwait(epoll, events, most, LOOK_EVERY_MS, NULL);
  dial->alarm = 0;
  return ready;
}
