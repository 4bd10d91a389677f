// Passes one point as it starts, and its busy one only later.
#include <sigring.h>
#include <time.h>

void spin(long steps);

int main(void) {
    SIGRING_PROGRESS("loaded");
    nanosleep(&(struct timespec){0, 600000000}, NULL);
    for (time_t end = time(NULL) + 4; time(NULL) < end;) {
        spin(500000);
        SIGRING_PROGRESS("request");
    }
}
