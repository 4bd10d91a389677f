/* A whole stack profiler of its own main thread. It prints folded stacks with their milliseconds,
 * which flamegraph.pl reads. Link it with -rdynamic, so that dladdr can name its functions. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RANGES = 1024, RULES = 1 << 14, WORDS = 1 << 16, FRAMES = 128, PERIOD_NS = 1000000 };
static sigring_range_table modules;
static sigring_rule_cache rules;
static sigring_stack_table stacks;
static void *stack_start;
static size_t stack_size;

static void check(sigring_status status) {
    if (status != SIGRING_OK) fprintf(stderr, "%s\n", sigring_status_text(status)), exit(1);
}

#define INIT(family, object, capacity)                   \
    check(sigring_##family##_layout(capacity, &layout)); \
    check(sigring_##family##_init(object, aligned_alloc(layout.align, layout.size), layout.size, capacity))

static void on_sigprof(int signal, siginfo_t *info, void *context) {
    (void)signal;
    sigring_registers registers;
    sigring_registers_from_context(context, &registers);
    /* The stack is mapped from its pointer up. On another stack, read nothing. */
    uint64_t start = (uintptr_t)stack_start, frames[FRAMES + 1];
    sigring_memory stack = {.start = registers.sp};
    if (registers.sp - start < stack_size) stack.end = start + stack_size;
    sigring_walked walked;
    sigring_loaded_code_walk(&modules, &rules, &registers, &stack, frames, FRAMES, &walked);
    frames[0]++; /* Like the return addresses, it now lies just after its instruction. */
    if (walked.stop != SIGRING_STOP_ROOT) frames[walked.len++] = 0;
    /* CPU timers fire on the kernel's tick, so one signal may stand for several periods. */
    sigring_stack_table_add(&stacks, frames, walked.len, 1 + info->si_overrun, NULL);
}

static int add_module(struct dl_phdr_info *module, size_t len, void *publisher) {
    sigring_range ranges[16];
    check(sigring_loaded_code_ranges(module->dlpi_addr, module->dlpi_phdr, module->dlpi_phnum,
                                     ranges, 16, &len));
    for (size_t i = 0; i < len; i++) check(sigring_publisher_insert(publisher, &ranges[i], NULL));
    return 0;
}

static const char *name(uint64_t frame) {
    Dl_info found;
    if (!frame) return "[cut]";
    if (!dladdr((void *)(uintptr_t)(frame - 1), &found)) return "[unknown]";
    return found.dli_sname ? found.dli_sname : basename(found.dli_fname);
}

/* The work. Each step outlasts a tick: a thread that reads its clock more often can dodge them. */
static volatile uint64_t sink;
static char hay[1 << 20];
void multiply(void) { for (int i = 0; i < 10000000; i++) sink = sink * 31 + 7; }
void shift(void) { for (int i = 0; i < 10000000; i++) sink ^= sink << 3; }
void search(void) { for (int i = 0; i < 500; i++) sink = !memchr(hay, sink | 1, sizeof hay); }

__attribute__((noinline)) void spend(double seconds, void (*volatile step)(void)) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;) step();
}

int main(void) {
    sigring_layout layout;
    INIT(range_table, &modules, RANGES);
    INIT(rule_cache, &rules, RULES);
    INIT(stack_table, &stacks, WORDS);
    sigring_publisher publisher;
    check(sigring_range_table_publisher(&modules, &publisher));
    dl_iterate_phdr(add_module, &publisher);
    check(sigring_publisher_publish(&publisher));

    struct sigaction action = {.sa_sigaction = on_sigprof, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = gettid();
    pthread_attr_t attributes;
    timer_t timer;
    if (pthread_getattr_np(pthread_self(), &attributes) ||
        pthread_attr_getstack(&attributes, &stack_start, &stack_size) ||
        sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}}, NULL))
        return perror("profiler"), 1;
    spend(0.5, multiply), spend(0.2, shift), spend(0.3, search);
    timer_delete(timer);

    static sigring_stack_entry entries[WORDS / 8];
    size_t len;
    check(sigring_stack_table_read(&stacks, entries, WORDS / 8, &len));
    for (sigring_stack_entry *entry = entries; entry < entries + len; entry++) {
        for (size_t i = entry->len; i--;) printf("%s%c", name(entry->frames[i]), i ? ';' : ' ');
        printf("%" PRIu64 "\n", entry->count);
    }
    uint64_t dropped;
    check(sigring_stack_table_dropped(&stacks, &dropped));
    fprintf(stderr, "%" PRIu64 " ms dropped\n", dropped);
}
