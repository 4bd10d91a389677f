/* Backtraces, and their names. */
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sigring_std.h>

#include "check.h"

static sigring_symbolizer symbolizer;
static uint64_t frames[64];
static sigring_walked walked;
static pthread_barrier_t initialized;
static sigjmp_buf after_the_crash;

static void append(void *text, const sigring_symbol *symbol) {
    CHECK(strlen(text) + strlen(symbol->name) < 4000);
    sprintf(strchr(text, 0), "%s;", symbol->name);
}

static bool names_have(const char *calls) {
    char text[4096] = ";";
    OK(sigring_symbolize_stack(&symbolizer, frames, walked.len, append, text));
    if (!strstr(text, calls)) fprintf(stderr, "%s\n", text);
    return strstr(text, calls) != NULL;
}

static void check_line(void *line, const sigring_symbol *symbol) {
    CHECK(strstr(symbol->file, "backtrace.c") && symbol->line == *(uint32_t *)line && symbol->frame == 0);
    *(uint32_t *)line = 0;
}

static void *old_thread(void *unused) {
    void *theirs[64];
    pthread_barrier_wait(&initialized);
    errno = EDOM;
    uint32_t line = __LINE__ + 1;
    OK(sigring_backtrace(NULL, frames, 64, &walked));
    CHECK(errno == EDOM && walked.stop == SIGRING_STOP_ROOT && walked.len == (size_t)backtrace(theirs, 64));
    for (size_t depth = 1; depth < walked.len; depth++) CHECK(frames[depth] == (uintptr_t)theirs[depth]);
    OK(sigring_symbolize_stack(&symbolizer, frames, 1, check_line, &line));
    CHECK(line == 0 && names_have(";old_thread;"));
    return unused;
}

static void on_crash(int signal, siginfo_t *info, void *context) {
    CHECK(signal == info->si_signo);
    OK(sigring_backtrace(context, frames, 64, &walked));
    siglongjmp(after_the_crash, 1);
}

static void (*volatile next)(void);
static void call_next(void) { next(); }

static void overflow(void) {
    volatile char frame[4000];
    frame[0] = 0;
    next();
    frame[1] = frame[0];
}

static void *crashes_have_their_stacks(void *unused) {
    static char alternate[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    if (!sigsetjmp(after_the_crash, 1)) call_next();
    CHECK(walked.stop == SIGRING_STOP_ROOT && names_have(";call_next;crashes_have_their_stacks;"));
    next = overflow;
    if (!sigsetjmp(after_the_crash, 1)) call_next();
    CHECK(walked.stop == SIGRING_STOP_FULL && walked.len == 64 && names_have(";overflow;overflow;overflow;"));
    return unused;
}

static void a_location_is_named_only_from_its_own_file(void) {
    sigring_location location;
    char text[4096] = "";
    OK(sigring_backtrace(NULL, frames, 1, &walked));
    OK(sigring_backtrace_locate(frames[0], &location));
    CHECK(strstr(location.path, "/a.out") && location.build_id_len > 0);
    OK(sigring_symbolize_location(&symbolizer, &location, append, text));
    CHECK(strcmp(text, "a_location_is_named_only_from_its_own_file;") == 0);
    location.build_id[0]++;
    GIVES(BAD_FILE, sigring_symbolize_location(&symbolizer, &location, append, text));
    strcpy(location.path, "/no/such/library.so");
    GIVES(SYSTEM, sigring_symbolize_location(&symbolizer, &location, append, text));
    location.build_id_len = 65;
    GIVES(INVALID, sigring_symbolize_location(&symbolizer, &location, append, text));
    GIVES(NOT_FOUND, sigring_backtrace_locate(16, &location));
}

int main(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_barrier_init(&initialized, NULL, 2);
    CHECK(pthread_create(&thread, NULL, old_thread, NULL) == 0);
    OK(sigring_symbolizer_open(&symbolizer));
    OK(sigring_backtrace_init());
    pthread_barrier_wait(&initialized);
    pthread_join(thread, NULL);

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 20);
    CHECK(pthread_create(&thread, &small, crashes_have_their_stacks, NULL) == 0);
    pthread_join(thread, NULL);

    a_location_is_named_only_from_its_own_file();
    GIVES(NULL, sigring_backtrace(NULL, NULL, 1, &walked));
    GIVES(NULL, sigring_backtrace(NULL, frames, 1, NULL));
    OK(sigring_backtrace(NULL, NULL, 0, &walked));
    CHECK(walked.len == 0);
    OK(sigring_symbolizer_close(&symbolizer));
    GIVES(CLOSED, sigring_symbolize_stack(&symbolizer, frames, 0, append, NULL));
    puts("passed");
}
