/* Calls this library and the one in other.rs. */
#include "check.h"

bool other_catches_a_panic(void);

int main(void) {
    sigring_handle_counter counter;
    uint64_t handle;
    OK(sigring_handle_counter_init(&counter));
    OK(sigring_handle_counter_next(&counter, &handle));
    printf("handle %d, caught %d\n", (int)handle, other_catches_a_panic());
}
