// Stops the recorder, and spins on a deep stack for more samples than the ring holds.
#include "burn.h"

// Each sample leaves a signal frame at the top of the sampler's stack. A busy machine gives fewer samples
// than the time suggests.
static const char CLEAN[4096];
static char *top;

// A handler without SA_ONSTACK is shown the stack that the kernel really has.
static void find_stack(int, siginfo_t *, void *context) {
    stack_t *real = &((ucontext_t *)context)->uc_stack;
    top = (char *)real->ss_sp + real->ss_size - sizeof CLEAN;
}

static int was_sampled(void) {
    __asm__ volatile("" ::: "memory");
    if (memcmp(top, CLEAN, sizeof CLEAN) == 0) return 0;
    memset(top, 0, sizeof CLEAN);
    return 1;
}

NAMED int while_stopped(int depth, int samples) {
    if (depth == 0) {
        for (time_t end = time(NULL) + 60; samples > 0 && time(NULL) < end;) samples -= was_sampled();
        return 0;
    }
    volatile int below = while_stopped(depth - 1, samples);
    return below + 1;
}

NAMED void afterwards(void) { burn(100); }

int main(void) {
    int lanes;
    CHECK(sscanf(getenv("SIGRING_RECORDER"), "%*[^,],%*d,%d", &lanes) == 1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = find_stack, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGUSR1);
    kill(getppid(), SIGSTOP);
    // A lane holds 31 such samples. The rest are well over the 25 ms from which missing time is reported.
    while_stopped(2000, 31 * lanes + 750);
    kill(getppid(), SIGCONT);
    usleep(300000);
    afterwards();
}
