// Uses the signals that profilers like to take, and ours, and prints all that it can see of them.
#include "burn.h"
#include <sys/time.h>

static volatile sig_atomic_t seen[NSIG];
static void count(int signal) { seen[signal]++; }

static void *print_mask(void *label) {
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    printf("%s: mask %lx, %d SIGURG\n", (char *)label, *(unsigned long *)&set, seen[SIGURG]);
    return NULL;
}

static void print_action(int signal) {
    struct sigaction action;
    sigaction(signal, NULL, &action);
    printf("%d: default %d, ours %d, mask %lx\n", signal, action.sa_handler == SIG_DFL,
           action.sa_handler == count, *(unsigned long *)&action.sa_mask);
}

NAMED void after_resetting_all(void) { burn(60); }
NAMED void with_own_handlers(void) { burn(60); }
NAMED void with_all_blocked(void) { burn(60); }
NAMED void in_own_handler(int) { burn(60); }

int main(void) {
    print_action(SIGURG);
    for (int each = 1; each < 32; each++) signal(each, SIG_DFL);
    after_resetting_all();

    int taken[] = {SIGPROF, SIGTRAP, SIGURG};
    for (int i = 0; i < 3; i++) {
        sigaction(taken[i], &(struct sigaction){.sa_handler = count, .sa_flags = i == 1 ? SA_ONSTACK : 0}, NULL);
        print_action(taken[i]);
    }
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL);
    with_own_handlers();
    raise(SIGTRAP);
    raise(SIGURG);
    printf("%d SIGPROF, %d SIGTRAP\n", seen[SIGPROF], seen[SIGTRAP]);

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    with_all_blocked();
    pthread_t thread;
    pthread_create(&thread, NULL, print_mask, "inherited");
    pthread_join(thread, NULL);
    kill(getpid(), SIGURG);
    print_mask("held back");
    sigprocmask(SIG_SETMASK, &before, NULL);
    print_mask("let through");

    signal(SIGUSR1, in_own_handler);
    raise(SIGUSR1);
}
