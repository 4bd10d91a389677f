// What the test programs share. `burn` is always inlined, so its time is its caller's.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noipa))
#define CHECK(condition) \
    do { if (!(condition)) { printf("line %d: %s\n", __LINE__, #condition); exit(99); } } while (0)

static inline double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// Returns the milliseconds that it really took, since it overshoots.
static inline __attribute__((always_inline)) double burn(double ms) {
    double start = cpu_ms(), taken;
    while ((taken = cpu_ms() - start) < ms)
        for (int i = 0; i < 100000; i++) __asm__ volatile("");
    return taken;
}

static inline void raw_mask(int how, int signal) {
    unsigned long set = 1ul << (signal - 1);
    syscall(SYS_rt_sigprocmask, how, &set, NULL, sizeof set);
}

// As Go installs a filter, where no wrapper sees it.
static inline long inline_seccomp(const void *program) {
#ifdef __x86_64__
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"(1), "S"(0), "d"(program) : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = 1, flags __asm__("x1") = 0, number __asm__("x8") = SYS_seccomp;
    register const void *address __asm__("x2") = program;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(flags), "r"(address), "r"(number) : "memory");
#endif
    return result;
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}
