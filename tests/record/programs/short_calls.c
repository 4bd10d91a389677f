// Calls so short that samples fall all over their prologues and epilogues, also in a signal handler.
#include "burn.h"
#include <sys/time.h>

static volatile int sink;

NAMED void leaf(void) { sink++; }
NAMED void leaf_with_frame(void) { volatile int local[100]; local[sink & 63] = 1; }
NAMED void middle(void) { leaf(); leaf_with_frame(); sink++; }

NAMED void calls(void) {
    for (double end = cpu_ms() + 150; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++) middle();
}

static volatile sig_atomic_t is_handled;

NAMED void handler(int) { calls(); is_handled = 1; }
// On aarch64 only the signal frame holds its return address.
NAMED void interrupted_leaf(void) { while (!is_handled) {} }

int main(void) {
    calls();
    signal(SIGVTALRM, handler);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 20000}}, NULL);
    interrupted_leaf();
    return 0;
}
