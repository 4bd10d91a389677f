// Uses alternate stacks in every way, and prints where its handlers run and what they see.
#include "burn.h"
#include <execinfo.h>
#include <fenv.h>
#include <setjmp.h>
#include <ucontext.h>

enum { SIZE = 256 << 10, AUTODISARM = 1u << 31 };
// In `main`'s frame, so that a jump out of a handler goes to a lower address.
static char *alternate;
static __thread char *own_stack;
static sigjmp_buf back;
static int jumps, disarms;

static void print_stack(const char *label) {
    stack_t now;
    CHECK(sigaltstack(NULL, &now) == 0);
    printf("%s: ours %d, size %zu, flags %x\n", label, now.ss_sp == alternate, now.ss_size, now.ss_flags);
}

static void report(int signal, siginfo_t *info, void *context) {
    char here;
    void *frames[64];
    sigset_t mask;
    stack_t *saved = &((ucontext_t *)context)->uc_stack;
    int is_alternate = &here > alternate && &here < alternate + SIZE;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    backtrace(frames, 64);
    printf("%d/%d: alternate %d, own %d, mask %lx, saved %d %zu, rounding %d\n", signal, info->si_signo, is_alternate,
           &here < own_stack && &here > own_stack - 65536, *(unsigned long *)&mask, saved->ss_sp == alternate,
           saved->ss_size, fegetround() == FE_TONEAREST);
    print_stack("inside");
    if (is_alternate && !disarms) printf("changing it: %d\n", sigaltstack(&(stack_t){alternate, 0, SIZE}, NULL) ? errno : 0);
    if (!is_alternate) memset((char *volatile)__builtin_alloca(1 << 20), 1, 1 << 20);
    burn(3);
    if (jumps) siglongjmp(back, 1);
}

static void count_frames(int) {
    void *frames[64];
    printf("%d frames\n", backtrace(frames, 64));
}

NAMED void in_handler(int) { burn(100); }

static void *signal_in_every_way(void *unused) {
    char top;
    own_stack = &top;
    print_stack("outside");
    int signals[] = {SIGUSR1, SIGUSR2, SIGURG, SIGWINCH};
    for (int i = 0; i < 4; i++) raise(signals[i]);

    sigset_t both, before, other;
    sigemptyset(&both), sigaddset(&both, SIGUSR1), sigaddset(&both, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &both, &before);
    raise(SIGUSR1), raise(SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    pthread_sigmask(SIG_BLOCK, &both, NULL);
    raise(SIGUSR1);
    sigemptyset(&other), sigaddset(&other, SIGHUP);
    sigsuspend(&other);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    print_stack("afterwards");
    return unused;
}

NAMED void jump_out_of_handler(void) {
    if (!sigsetjmp(back, 1)) jumps = 1, raise(SIGUSR1);
    jumps = 0;
}

int main(void) {
    char memory[SIZE];
    alternate = memory;
    struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_ONSTACK | SA_SIGINFO}, seen;
    sigaddset(&action.sa_mask, SIGTERM);
    sigaction(SIGUSR1, &action, NULL), sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGUSR1, NULL, &seen);
    printf("reads back: %d %x %lx\n", seen.sa_sigaction == report, seen.sa_flags, *(unsigned long *)&seen.sa_mask);
    printf("signal gives it back: %d\n", signal(SIGUSR2, SIG_DFL) == (void *)report);
    sigaction(SIGUSR2, &action, NULL);
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGURG, &action, NULL);
    signal(SIGWINCH, SIG_IGN);

    signal_in_every_way(NULL);
    CHECK(sigaltstack(&(stack_t){alternate, 0, SIZE}, NULL) == 0);
    printf("too small: %d\n", sigaltstack(&(stack_t){alternate, 0, 100}, NULL) ? errno : 0);
#ifdef __x86_64__
    fesetround(FE_UPWARD);
#endif
    signal_in_every_way(NULL);
    printf("rounding kept: %d\n", fegetround() == FE_UPWARD);
    fesetround(FE_TONEAREST);

    pthread_t thread;
    pthread_create(&thread, NULL, signal_in_every_way, NULL), pthread_join(thread, NULL);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) signal_in_every_way(NULL), exit(0);
    CHECK(status_of(child) == 0);

    jump_out_of_handler();
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = count_frames, .sa_flags = SA_ONSTACK | SA_RESETHAND}, NULL);
    raise(SIGHUP);
    sigaction(SIGHUP, NULL, &seen);
    printf("after the reset: %x %lx\n", seen.sa_flags, *(unsigned long *)&seen.sa_mask);
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGHUP);

    CHECK(sigaltstack(&(stack_t){alternate, AUTODISARM, SIZE}, NULL) == 0);
    disarms = 1, raise(SIGUSR1);
    print_stack("armed again");
}
