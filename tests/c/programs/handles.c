/* The handle counter and the registry. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, EACH = 10000 };

static sigring_handle_counter counter;
static unsigned char given[THREADS * EACH + 1];

static void *take_handles(void *unused) {
    for (int i = 0; i < EACH; i++) {
        uint64_t handle;
        OK(sigring_handle_counter_next(&counter, &handle));
        CHECK(handle < sizeof given);
        given[handle]++;
    }
    return unused;
}

static void threads_get_each_handle_once(void) {
    uint64_t handle;
    GIVES(CLOSED, sigring_handle_counter_next(&counter, &handle));
    OK(sigring_handle_counter_init(&counter));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, take_handles, NULL));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
    for (size_t i = 1; i < sizeof given; i++) CHECK(given[i] == 1);
    ANSWERS(sigring_handle_counter_dropped, &counter, uint64_t, 0);
}

static void count_destruction(void *times) { ++*(int *)times; }

static void values_are_destroyed_once_and_not_while_pinned(void) {
    sigring_registry registry;
    INIT(registry, &registry, 2);
    int first = 0, second = 0;
    uint64_t old, plain, new;
    OK(sigring_registry_insert(&registry, &first, count_destruction, &old));
    OK(sigring_registry_insert(&registry, NULL, NULL, &plain));
    GIVES(FULL, sigring_registry_insert(&registry, &second, count_destruction, &new));
    CHECK(old && plain && old != plain && second == 0);
    ANSWERS(sigring_registry_len, &registry, size_t, 2);
    ANSWERS(sigring_registry_dropped, &registry, uint64_t, 1);

    sigring_pin pin, late;
    void *value;
    size_t count;
    GIVES(NOT_FOUND, sigring_registry_pin(&registry, 0, &pin, &value));
    GIVES(NOT_FOUND, sigring_registry_pin(&registry, UINT64_MAX, &pin, &value));
    OK(sigring_registry_pin(&registry, old, &pin, &value));
    CHECK(value == &first);
    OK(sigring_registry_remove(&registry, old));
    GIVES(NOT_FOUND, sigring_registry_remove(&registry, old));
    GIVES(NOT_FOUND, sigring_registry_pin(&registry, old, &late, &value));
    OK(sigring_registry_collect(&registry, &count));
    OK(sigring_pin_release(&pin));
    GIVES(CLOSED, sigring_pin_release(&pin));
    CHECK(count == 0 && first == 0);
    OK(sigring_registry_collect(&registry, &count));
    CHECK(count == 1 && first == 1);

    OK(sigring_registry_insert(&registry, &second, count_destruction, &new));
    GIVES(NOT_FOUND, sigring_registry_pin(&registry, old, &pin, &value));
    OK(sigring_registry_release(&registry));
    GIVES(CLOSED, sigring_registry_release(&registry));
    CHECK(first == 1 && second == 1);
}

int main(void) {
    threads_get_each_handle_once();
    values_are_destroyed_once_and_not_while_pinned();
    puts("passed");
}
