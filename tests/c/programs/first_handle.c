/* The least that needs the library. */
#include "check.h"

int main(void) {
    sigring_handle_counter counter;
    uint64_t handle;
    OK(sigring_handle_counter_init(&counter));
    OK(sigring_handle_counter_next(&counter, &handle));
    printf("%d\n", (int)handle);
}
