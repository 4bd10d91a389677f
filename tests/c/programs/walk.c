/* Rules, their cache, the walker and call frame information, on made-up input. */
#include "check.h"

/* A header, and one function of 0x100 bytes at 0x1000 that pushes rbp in its first byte. */
static const uint8_t module[] = {
    1,  0x1b, 3, 0x3b, 16, 0, 0, 0, 1,    0,    0,   0,   0, 0x10, 0,    0,  42,   0,    0,    0,
    18, 0,    0, 0,    0,  0, 0, 0, 1,    'z',  'R', 0,   1, 0x78, 16,   1,  0x1b, 0x0c, 7,    8,
    0x90, 1,
    18, 0,    0, 0,    26, 0, 0, 0, 0xce, 0x0f, 0,   0,   0, 1,    0,    0,  0,    0x41, 0x0e, 16,
    0x86, 2,
};

static bool read_words(void *words, uint64_t address, void *into, size_t len) {
    memcpy(into, (char *)words + (address - 0x8000), len);
    return true;
}

static bool cached(void *cache, uint64_t address, sigring_rule *rule) {
    return sigring_rule_cache_get(cache, 1, address, rule) == SIGRING_OK;
}

static void keep_row(void *next, uint64_t start, uint64_t end, sigring_rule rule) {
    uint64_t **row = next;
    memcpy(*row, (uint64_t[]){end - start, rule}, 2 * sizeof **row);
    *row += 2;
}

int main(void) {
    sigring_rule entry, pushed, framed, rule;
    OK(sigring_rule_stack_pointer_plus(8, &entry));
    OK(sigring_rule_stack_pointer_plus(16, &pushed));
    OK(sigring_rule_with_frame_pointer_at(pushed, -16, &pushed));
    OK(sigring_rule_frame_pointer_plus(32, &framed));
    OK(sigring_rule_with_return_address_at(framed, -24, &framed));
    OK(sigring_rule_stack_pointer_plus(4, &rule));
    CHECK(rule == SIGRING_RULE_UNSUPPORTED);

    uint64_t header = (uintptr_t)module, rows[4], *next = rows;
    sigring_memory memory = {.start = header, .end = header + sizeof module};
    sigring_range function;
    size_t malformed;
    OK(sigring_eh_frame_rule(header, SIGRING_ARCH_X86_64, &memory, header + 0x1001, &rule));
    CHECK(rule == pushed);
    OK(sigring_eh_frame_function(header, &memory, header + 0x10ff, &function));
    CHECK(function.start == header + 0x1000 && function.size == 0x100);
    GIVES(NOT_FOUND, sigring_eh_frame_function(header, &memory, header + 0x1100, &function));
    GIVES(INVALID, sigring_eh_frame_rule(header, 3, &memory, 0, &rule));
    OK(sigring_eh_frame_visit_rows(20, module + 20, sizeof module - 20, SIGRING_ARCH_X86_64,
                                   keep_row, &next, &malformed));
    CHECK(next == rows + 4 && malformed == 0);
    CHECK(rows[0] == 1 && rows[1] == entry && rows[2] == 0xff && rows[3] == pushed);
    OK(sigring_debug_frame_visit_rows(module + 20, sizeof module - 20, SIGRING_ARCH_X86_64,
                                      keep_row, &next, &malformed));
    CHECK(next == rows + 4 && malformed == 2);

    sigring_rule_cache cache;
    INIT(rule_cache, &cache, 16);
    GIVES(NOT_FOUND, sigring_rule_cache_get(&cache, 1, 0x100, &rule));
    OK(sigring_rule_cache_insert(&cache, 1, 0x100, pushed));
    OK(sigring_rule_cache_insert(&cache, 1, 0x1ff, framed));
    OK(sigring_rule_cache_insert(&cache, 1, 0x2ff, SIGRING_RULE_ROOT));
    ANSWERS(sigring_rule_cache_dropped, &cache, uint64_t, 0);

    uint64_t words[] = {0x8010, 0x200, 0, 0x300}, frames[4];
    sigring_memory stack = {0x8000, 0x8020, read_words, words};
    sigring_registers registers = {.pc = 0x100, .sp = 0x8000};
    sigring_walked walked;
    OK(sigring_walk(SIGRING_ARCH_X86_64, &registers, &stack, cached, &cache, frames, 4, &walked));
    CHECK(walked.len == 3 && walked.stop == SIGRING_STOP_ROOT && walked.frame_pointer_steps == 0);
    CHECK(frames[0] == 0x100 && frames[1] == 0x200 && frames[2] == 0x300);
    OK(sigring_walk(SIGRING_ARCH_X86_64, &registers, &stack, cached, &cache, frames, 2, &walked));
    CHECK(walked.len == 2 && walked.stop == SIGRING_STOP_FULL);
    stack.end--;
    OK(sigring_walk(SIGRING_ARCH_X86_64, &registers, &stack, cached, &cache, frames, 4, &walked));
    CHECK(walked.len == 2 && walked.stop == SIGRING_STOP_OUTSIDE_STACK);
    puts("passed");
}
