// Blocks and opens the sampler's own signal in every way, and prints what it sees.
#include "burn.h"
#include <setjmp.h>
#include <sys/syscall.h>

static volatile sig_atomic_t seen, depth, deepest, nests;
static sigset_t all, none;
static sigjmp_buf back;

static void print(const char *label) {
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    printf("%s: mask %lx, %d seen, %d deep\n", label, *(unsigned long *)&set, seen, deepest);
}

static void raise_and_print(const char *label) {
    kill(getpid(), SIGURG);
    print(label);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void on_urgent(int) {
    sigset_t before;
    seen++;
    if (++depth > deepest) deepest = depth;
    sigprocmask(SIG_BLOCK, &all, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (nests-- > 0) kill(getpid(), SIGURG);
    depth--;
}

static void block_all(int) { sigprocmask(SIG_BLOCK, &all, NULL); }

NAMED void under_a_full_mask(int) { burn(60); }

// As Go starts its threads, which it then preempts with SIGURG.
static void *open_by_system_call(void *) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, 8);
    raise_and_print("opened by a system call");
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) return print("after exec"), 0;
    sigfillset(&all);
    signal(SIGURG, on_urgent);
    nests = 3;
    raise_and_print("sent from its own handler");

    for (int each = 1; each < 32; each++) {
        sigset_t one = none;
        sigaddset(&one, each);
        sigprocmask(SIG_BLOCK, &one, NULL);
        raise_and_print("one blocked");
        block_all(0);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
        raise_and_print("one open");
    }

    signal(SIGUSR1, block_all);
    raise(SIGUSR1);
    raise_and_print("restored by a return");
    if (!sigsetjmp(back, 1)) block_all(0), siglongjmp(back, 1);
    raise_and_print("restored by a jump");

    struct sigaction action = {.sa_handler = under_a_full_mask, .sa_mask = all};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &action);
    printf("the handler blocks it: %d\n", sigismember(&action.sa_mask, SIGURG));

    block_all(0);
    kill(getpid(), SIGURG);
    for (int before = seen; seen == before;) sigsuspend(&none);
    print("suspended");
    pthread_t thread;
    pthread_create(&thread, NULL, open_by_system_call, NULL);
    pthread_join(thread, NULL);
    fflush(stdout);
    execl(argv[0], argv[0], "again", NULL);
    return 99;
}
