// 2,000 threads of 0.5 ms. Prints what the process holds before and after them, and the seconds that
// they really took.
#include "burn.h"

static void print_resources(void) {
    char command[200];
    sprintf(command, "cd /proc/%d; echo $(ls fd | wc -l) $(grep -c ID: timers) $(grep -c perf_event maps)", getpid());
    CHECK(system(command) == 0);
}

static double burned;

NAMED void *brief(void *unused) {
    burned += burn(0.5);
    return unused;
}

int main(void) {
    print_resources();
    for (int i = 0; i < 2000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, brief, NULL) == 0);
        pthread_join(thread, NULL);
    }
    print_resources();
    printf("%f\n", burned / 1e3);
}
