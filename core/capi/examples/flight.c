/* A process logs its steps until it is killed, and its parent reads the last of them. */
#define _GNU_SOURCE
#include <signal.h>
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LANES = 2, LANE_BYTES = 64 };

static void check(sigring_status status) {
    if (status == SIGRING_OK) return;
    fprintf(stderr, "%s\n", sigring_status_text(status));
    exit(1);
}

static void print(void *file, const sigring_flight_record *record) {
    fprintf(file, "%.*s\n", (int)record->len, (const char *)record->bytes);
}

int main(void) {
    sigring_layout layout;
    sigring_flight flight;
    check(sigring_flight_layout(LANES, LANE_BYTES, &layout));
    void *memory =
        mmap(NULL, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return perror("mmap"), 1;
    check(sigring_flight_attach(&flight, memory, layout.size, LANES, LANE_BYTES));

    pid_t child = fork();
    if (child < 0) return perror("fork"), 1;
    for (int step = 0; child == 0; step++) {
        char text[16];
        sigring_flight_push(&flight, text, snprintf(text, sizeof text, "step %d", step));
        if (step == 999) raise(SIGKILL);
    }
    wait(NULL);

    /* A reader writes nothing. */
    mprotect(memory, layout.size, PROT_READ);
    char buffer[LANE_BYTES];
    uint64_t overwritten;
    check(sigring_flight_snapshot(&flight, buffer, sizeof buffer, print, stdout, &overwritten));
    printf("%llu earlier steps were overwritten\n", (unsigned long long)overwritten);
}
