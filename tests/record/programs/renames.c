// Renames its thread in each way, and then spins in the function of that name.
#include "burn.h"
#include <sys/prctl.h>

#define SPINS(name) NAMED void name(double ms) { burn(ms); }
SPINS(by_prctl) SPINS(by_syscall) SPINS(by_pthread) SPINS(by_other) SPINS(unseen) SPINS(by_proc)

static void *rename_it(void *thread) {
    pthread_setname_np(*(pthread_t *)thread, "by_other");
    return NULL;
}

static void write_name(const char *name) {
    FILE *file = fopen("/proc/thread-self/comm", "w");
    CHECK(file && fputs(name, file) >= 0 && fclose(file) == 0);
}

int main(void) {
    pthread_t self = pthread_self(), other;
    for (int round = 0; round < 3; round++) {
        prctl(PR_SET_NAME, "by_prctl"), by_prctl(15);
        syscall(SYS_prctl, PR_SET_NAME, "by_syscall"), by_syscall(15);
        pthread_setname_np(self, "by_pthread"), by_pthread(15);
        pthread_create(&other, NULL, rename_it, &self), pthread_join(other, NULL), by_other(15);
    }
    write_name("unseen"), unseen(120);
    write_name("by_proc"), by_proc(120);
}
