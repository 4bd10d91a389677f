/* A SIGPROF profiler of its own main thread. It prints `module+0xoffset milliseconds`. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <link.h>
#include <signal.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MODULES = 64, KEYS = 4096, PERIOD_NS = 1000000 };

static struct { const char *name; uint64_t base; } modules[MODULES] = {{"unknown", 0}};
static uint32_t module_count = 1;
static sigring_range_table code;
static sigring_tally tally;

static void check(sigring_status status) {
    if (status == SIGRING_OK) return;
    fprintf(stderr, "profiler: %s\n", sigring_status_text(status));
    exit(1);
}

static void on_sigprof(int signal, siginfo_t *info, void *context) {
    (void)signal;
#ifdef __aarch64__
    uint64_t address = ((ucontext_t *)context)->uc_mcontext.pc;
#else
    uint64_t address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#endif
    sigring_snapshot snapshot;
    sigring_range range = {0}; /* A miss leaves it as it is: module 0. */
    sigring_range_table_pin(&code, &snapshot);
    sigring_snapshot_find(&snapshot, address, &range);
    sigring_snapshot_release(&snapshot);
    /* CPU timers fire on the kernel's tick, so one signal may stand for several periods. */
    sigring_tally_add(&tally, range.id, address - modules[range.id].base, 1 + info->si_overrun);
}

static int add_module(struct dl_phdr_info *module, size_t size, void *publisher) {
    (void)size;
    modules[module_count].name = *module->dlpi_name ? basename(module->dlpi_name) : "main";
    modules[module_count].base = module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        ElfW(Phdr) segment = module->dlpi_phdr[i];
        sigring_range range = {module->dlpi_addr + segment.p_vaddr, segment.p_memsz, module_count};
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            check(sigring_publisher_insert(publisher, &range, NULL));
    }
    return ++module_count == MODULES;
}

/* The work. Each step outlasts a tick: a thread that reads its clock more often can dodge them. */
static volatile uint64_t sink;
static char haystack[1 << 20];
static void multiply(void) { for (int i = 0; i < 10000000; i++) sink = sink * 31 + 7; }
static void shift(void) { for (int i = 0; i < 10000000; i++) sink ^= sink << 3; }
static void search(void) {
    for (int i = 0; i < 500; i++) sink = !memchr(haystack, sink | 1, sizeof haystack);
}

static void spend(double seconds, void (*volatile step)(void)) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;) step();
}

int main(void) {
    sigring_layout layout;
    check(sigring_tally_layout(KEYS, &layout));
    check(sigring_tally_init(&tally, aligned_alloc(layout.align, layout.size), layout.size, KEYS));
    check(sigring_range_table_layout(4 * MODULES, &layout));
    void *memory = aligned_alloc(layout.align, layout.size);
    check(sigring_range_table_init(&code, memory, layout.size, 4 * MODULES));

    sigring_publisher publisher;
    check(sigring_range_table_publisher(&code, &publisher));
    dl_iterate_phdr(add_module, &publisher);
    check(sigring_publisher_publish(&publisher));
    check(sigring_publisher_release(&publisher));

    struct sigaction action = {.sa_sigaction = on_sigprof, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = gettid();
    struct itimerspec period = {{0, PERIOD_NS}, {0, PERIOD_NS}};
    timer_t timer;
    if (sigaction(SIGPROF, &action, NULL) ||
        timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) ||
        timer_settime(timer, 0, &period, NULL))
        return perror("profiler"), 1;
    spend(0.5, multiply);
    spend(0.2, shift);
    spend(0.3, search);
    timer_delete(timer);

    static sigring_entry entries[KEYS];
    size_t len;
    for (uint32_t module = 0; module < module_count; module++) {
        check(sigring_tally_read(&tally, module, entries, KEYS, &len));
        for (size_t i = 0; i < len; i++)
            printf("%s+0x%" PRIx64 " %" PRIu64 "\n", modules[module].name, entries[i].address,
                   entries[i].count);
    }
    uint64_t dropped;
    check(sigring_tally_dropped(&tally, &dropped));
    fprintf(stderr, "%" PRIu64 " ms dropped\n", dropped);
}
