/* A whole stack profiler of your own, for every thread. Link it into a program, or preload it. At exit
 * it prints folded stacks with their milliseconds, which flamegraph.pl reads. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <sigring_std.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORDS = 1 << 20, FRAMES = 128, PERIOD_NS = 1000000 };
static sigring_stack_table stacks;
static timer_t timer;

static void on_sigprof(int signal, siginfo_t *info, void *context) {
    uint64_t frames[FRAMES];
    sigring_walked walked;
    /* CPU timers fire on the kernel's tick, so one signal may stand for several periods. */
    if (signal == SIGPROF && sigring_backtrace(context, frames, FRAMES, &walked) == SIGRING_OK)
        sigring_stack_table_add(&stacks, frames, walked.len, 1 + info->si_overrun, NULL);
}

/* Functions come innermost first, so each goes in front of the line. */
static void prepend(void *line, const sigring_symbol *symbol) {
    char *inner = *(char **)line, *both = malloc(strlen(symbol->name) + (inner ? strlen(inner) : 0) + 2);
    if (!both) abort();
    sprintf(*(char **)line = both, "%s%s%s", symbol->name, inner ? ";" : "", inner ? inner : "");
    free(inner);
}

__attribute__((constructor)) static void start(void) {
    sigring_layout layout;
    struct sigaction action = {.sa_sigaction = on_sigprof, .sa_flags = SA_SIGINFO | SA_RESTART};
    /* From Linux 6.4 on, this timer signals the thread that is running. */
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    if (sigring_backtrace_init() || sigring_stack_table_layout(WORDS, &layout) ||
        sigring_stack_table_init(&stacks, aligned_alloc(layout.align, layout.size), layout.size, WORDS) ||
        sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}}, NULL))
        fputs("profiler: cannot start\n", stderr), exit(1);
}

__attribute__((destructor)) static void print(void) {
    static sigring_stack_entry entries[WORDS / 8];
    sigring_symbolizer names;
    size_t len = 0;
    uint64_t dropped = 0;
    timer_delete(timer);
    sigring_symbolizer_open(&names);
    sigring_stack_table_read(&stacks, entries, WORDS / 8, &len);
    for (sigring_stack_entry *entry = entries; entry < entries + len; entry++) {
        char *line = NULL;
        sigring_symbolize_stack(&names, entry->frames, entry->len, prepend, &line);
        printf("%s %llu\n", line ? line : "[unknown]", (unsigned long long)entry->count);
        free(line);
    }
    sigring_stack_table_dropped(&stacks, &dropped);
    if (dropped) printf("[dropped] %llu\n", (unsigned long long)dropped);
}
