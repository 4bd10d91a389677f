/* Preloaded into a program, it walks the main thread's stack under signals, both with sigring and
 * with libgcc. At exit it prints how many stacks there were, and how many were whole, and wrong. */
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { FRAMES = 1024 };
static sigring_range_table modules;
static sigring_rule_cache rules;
static uint64_t stack_end;
static timer_t timer;
static long stacks, whole, wrong;

static void arm(void) { timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {0, 200000}}, NULL); }

static void on_sigprof(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    static uint64_t ours[FRAMES], theirs[FRAMES + 2];
    int saved = errno;
    sigring_registers registers;
    sigring_walked walked;
    OK(sigring_registers_from_context(context, &registers));
    sigring_memory stack = {.start = registers.sp, .end = stack_end};
    OK(sigring_loaded_code_walk(&modules, &rules, &registers, &stack, ours, FRAMES, &walked));
    /* Its first two are this handler and the trampoline. It stops where there is no rule. */
    size_t len = backtrace((void **)theirs, FRAMES + 2) - 2;
    bool is_whole = walked.stop == SIGRING_STOP_ROOT && !walked.frame_pointer_steps;
    bool differs = memcmp(ours, theirs + 2, 8 * (len < walked.len ? len : walked.len));
    stacks++, whole += is_whole, wrong += differs || (is_whole && len != walked.len);
    arm();
    errno = saved;
}

static int add_module(struct dl_phdr_info *module, size_t len, void *publisher) {
    sigring_range ranges[16];
    OK(sigring_loaded_code_ranges(module->dlpi_addr, module->dlpi_phdr, module->dlpi_phnum, ranges,
                                  16, &len));
    while (len--) OK(sigring_publisher_insert(publisher, &ranges[len], NULL));
    return 0;
}

__attribute__((constructor)) static void start(void) {
    void *first;
    backtrace(&first, 1); /* This loads libgcc. */
    sigring_publisher publisher;
    INIT(range_table, &modules, 1024);
    INIT(rule_cache, &rules, 1 << 14);
    OK(sigring_range_table_publisher(&modules, &publisher));
    dl_iterate_phdr(add_module, &publisher);
    OK(sigring_publisher_publish(&publisher));

    pthread_attr_t attributes;
    size_t size;
    CHECK(!pthread_getattr_np(pthread_self(), &attributes));
    CHECK(!pthread_attr_getstack(&attributes, &first, &size));
    stack_end = (uintptr_t)first + size;
    struct sigaction action = {.sa_sigaction = on_sigprof, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = gettid();
    CHECK(!sigaction(SIGPROF, &action, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
    arm();
}

__attribute__((destructor)) static void report(void) {
    timer_delete(timer);
    fprintf(stderr, "%ld %ld %ld\n", stacks, whole, wrong);
}
