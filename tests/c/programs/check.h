/* What the test programs share. */
#include <sigring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition, "false")
#define GIVES(error, call) gives(SIGRING_ERROR_##error, call, __FILE__, __LINE__, #call)
#define OK(call) gives(SIGRING_OK, call, __FILE__, __LINE__, #call)

/* Opens an object of this family in fresh memory, which is not zero. */
#define INIT(family, object, ...)                                                     \
    do {                                                                              \
        sigring_layout layout;                                                        \
        OK(sigring_##family##_layout(__VA_ARGS__, &layout));                          \
        OK(sigring_##family##_init(object, dirty(layout), layout.size, __VA_ARGS__)); \
    } while (0)

/* Checks the answer of a function that takes an object and one output. */
#define ANSWERS(function, object, type, expected) \
    do {                                          \
        type answer;                              \
        OK(function(object, &answer));            \
        CHECK(answer == (expected));              \
    } while (0)

static inline void check(bool holds, const char *file, int line, const char *code,
                         const char *got) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, code, got);
    exit(1);
}

static inline void gives(sigring_status expected, sigring_status got, const char *file, int line,
                         const char *code) {
    check(got == expected, file, line, code, sigring_status_text(got));
}

static inline void *dirty(sigring_layout layout) {
    CHECK(layout.align <= SIGRING_MAX_ALIGN && layout.size % layout.align == 0);
    void *memory = aligned_alloc(layout.align, layout.size);
    CHECK(memory != NULL);
    return memset(memory, 0xa5, layout.size);
}
