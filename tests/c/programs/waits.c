/* Decoding instructions, and following their waits. */
#include "check.h"

static sigring_instruction instruction;
static sigring_span fault;
static sigring_tracker tracker;

static sigring_status decode(const char *target, const char *line) {
    return sigring_instruction_decode(&instruction, target, line, strlen(line), &fault);
}

static void lines_have_a_kind_or_a_fault(void) {
    OK(decode("gfx942", "v_add_f32 v0, v1, v2 ; caf\xe9\r\n"));
    CHECK(instruction.kind == SIGRING_KIND_OTHER);
    OK(decode("gfx942", "  global_load_dword v0, v[2:3], off\n"));
    CHECK(instruction.kind == SIGRING_KIND_OPERATION);
    OK(decode("gfx1030", "s_waitcnt_vscnt s3, 0"));
    CHECK(instruction.kind == SIGRING_KIND_UNKNOWN_COUNT);
    OK(decode("gfx942", "s_waitcnt vmcnt(0)"));
    CHECK(instruction.kind == SIGRING_KIND_WAIT);

    GIVES(UNKNOWN_TARGET, decode("sm_90", "s_nop 0"));
    GIVES(OUT_OF_RANGE, decode("gfx942", "s_waitcnt vmcnt(64)"));
    GIVES(UNEVALUATED, decode("gfx942", "s_waitcnt vmcnt(depth)"));
    GIVES(NOT_ON_TARGET, decode("gfx942", "s_wait_loadcnt 0"));
    GIVES(MALFORMED, decode("gfx942", "s_waitcnt vmcnt("));
    GIVES(MALFORMED, decode("gfx942", "s_nop \xff"));
    CHECK(fault.start == 6 && fault.len == 1 && instruction.kind == SIGRING_KIND_WAIT);
}

static void append(void *text, const sigring_retired *retired) {
    sprintf(strchr(text, 0), "%s:%d ", retired->counter, (int)retired->id);
    GIVES(BUSY, sigring_tracker_clear(&tracker));
}

static bool retires(uint32_t id, const char *line, const char *expected) {
    char text[256] = "";
    OK(decode("gfx942", line));
    OK(sigring_tracker_step(&tracker, &instruction, id, append, text));
    return !strcmp(text, expected);
}

static void waits_retire_the_oldest(void) {
    const char *load = "global_load_dword v0, v[2:3], off";
    INIT(tracker, &tracker, 2);
    CHECK(retires(1, load, "") && retires(2, load, "") && retires(3, "ds_read_b32 v1, v0", ""));
    ANSWERS(sigring_tracker_len, &tracker, size_t, 3);
    CHECK(retires(4, "s_waitcnt vmcnt(1)", "vmcnt:1 "));
    CHECK(retires(5, "s_waitcnt lgkmcnt(0)", "lgkmcnt:3 "));
    CHECK(retires(6, load, "") && retires(7, load, ""));
    ANSWERS(sigring_tracker_dropped, &tracker, uint64_t, 1);
    CHECK(retires(8, "s_waitcnt vmcnt(0)", "vmcnt:6 vmcnt:7 "));
    CHECK(retires(9, load, ""));
    OK(sigring_tracker_clear(&tracker));
    ANSWERS(sigring_tracker_len, &tracker, size_t, 0);
    GIVES(INVALID, sigring_tracker_step(&tracker, &(sigring_instruction){0}, 0, append, NULL));
}

int main(void) {
    lines_have_a_kind_or_a_fault();
    waits_retire_the_oldest();
    puts("passed");
}
