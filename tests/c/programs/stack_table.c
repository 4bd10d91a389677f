/* The stack table. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const uint64_t FRAMES[] = {0x4020, UINT64_MAX, 0x6000};

static bool is(sigring_stack_entry entry, size_t len, uint64_t count) {
    return entry.len == len && entry.count == count &&
           memcmp(entry.frames, FRAMES, len * sizeof *FRAMES) == 0;
}

static void a_stack_keeps_its_id_until_the_table_is_full(void) {
    sigring_stack_table table;
    sigring_stack_added first, again, shorter;
    INIT(stack_table, &table, 16);
    OK(sigring_stack_table_add(&table, FRAMES, 3, 1, &first));
    OK(sigring_stack_table_add(&table, FRAMES, 3, 4, &again));
    OK(sigring_stack_table_add(&table, FRAMES, 2, 7, &shorter));
    CHECK(first.is_new && !again.is_new && again.id == first.id && again.count == 5);
    CHECK(shorter.is_new && shorter.id != first.id);
    GIVES(FULL, sigring_stack_table_add(&table, NULL, 0, 9, NULL));
    ANSWERS(sigring_stack_table_dropped, &table, uint64_t, 9);

    sigring_stack_entry entries[2];
    size_t len;
    OK(sigring_stack_table_get(&table, first.id, entries));
    CHECK(is(entries[0], 3, 5));
    GIVES(NOT_FOUND, sigring_stack_table_get(&table, 2, entries));
    GIVES(TOO_SMALL, sigring_stack_table_read(&table, entries, 1, &len));
    OK(sigring_stack_table_read(&table, entries, len, &len));
    CHECK(len == 2 && is(entries[first.id], 3, 5) && is(entries[shorter.id], 2, 7));
}

static void processes_count_in_one_table(void) {
    enum { WORDS = 256, CHILDREN = 3, ADDS = 30000 };
    sigring_layout layout;
    OK(sigring_stack_table_layout(WORDS, &layout));
    void *memory = mmap(NULL, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(memory != MAP_FAILED);
    sigring_stack_table table;
    for (int child = 0; child < CHILDREN; child++) {
        if (fork() != 0) continue;
        OK(sigring_stack_table_attach(&table, memory, layout.size, WORDS));
        for (size_t add = 0; add < ADDS; add++)
            OK(sigring_stack_table_add(&table, FRAMES, 1 + add % 3, 1, NULL));
        _exit(0);
    }
    for (int status; wait(&status) > 0;) CHECK(status == 0);

    sigring_stack_entry entries[3];
    size_t len;
    GIVES(BAD_CAPACITY, sigring_stack_table_attach(&table, memory, layout.size, WORDS / 2));
    OK(sigring_stack_table_attach(&table, memory, layout.size, WORDS));
    OK(sigring_stack_table_read(&table, entries, 3, &len));
    CHECK(len == 3);
    while (len--) CHECK(is(entries[len], entries[len].len, CHILDREN * ADDS / 3));
}

int main(void) {
    a_stack_keeps_its_id_until_the_table_is_full();
    processes_count_in_one_table();
    puts("passed");
}
