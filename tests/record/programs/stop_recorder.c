// Stops the recorder, and spins on a deep stack for more samples than the ring holds.
#include "burn.h"

// Each beat leaves a signal frame here. A busy machine gives fewer beats than the time suggests.
static char alternate[1 << 16];

static int has_beaten(void) {
    static const char clean[4096];
    char *top = alternate + sizeof alternate - sizeof clean;
    __asm__ volatile("" ::: "memory");
    if (memcmp(top, clean, sizeof clean) == 0) return 0;
    memset(top, 0, sizeof clean);
    return 1;
}

static void ignore(int) {}

NAMED int while_stopped(int depth, int beats) {
    if (depth == 0) { while (beats > 0) beats -= has_beaten(); return 0; }
    volatile int below = while_stopped(depth - 1, beats);
    return below + 1;
}

NAMED void afterwards(void) { burn(100); }

int main(void) {
    int lanes;
    CHECK(sscanf(getenv("SIGRING_RECORDER"), "%*[^,],%*d,%d", &lanes) == 1);
    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL) == 0);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
    kill(getppid(), SIGSTOP);
    // A lane holds 31 such samples.
    while_stopped(2000, 1.5 * 31 * lanes);
    kill(getppid(), SIGCONT);
    usleep(300000);
    afterwards();
}
