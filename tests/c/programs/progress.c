/* The progress macros, as C and as C++. It prints the look-ups, then the visits of each kind, and the marks. */
#include <sigring.h>
#include <stdio.h>
#include <string.h>

static size_t lookups, visits[4];

#ifdef __cplusplus
extern "C"
#endif
size_t *_coz_get_counter(int kind, const char *name) {
    if (strcmp(name, "job") != 0) return NULL;
    lookups++;
    return &visits[kind];
}

static int marks;

#ifdef __cplusplus
extern "C" {
#endif
void _coz_add_delays(void) { marks += 1; }
void _coz_pre_block(void) { marks += 10; }
void _coz_post_block(int was_woken) { marks += 100 * was_woken; }
#ifdef __cplusplus
}
#endif

int main(void) {
    for (int job = 0; job < 5; job++) {
        SIGRING_BEGIN("job");
        SIGRING_PROGRESS("job");
        SIGRING_BEFORE_WAKE();
        SIGRING_BEFORE_WAIT();
        SIGRING_AFTER_WAIT(job > 1);
        if (job < 2)
            SIGRING_END("job");
        else
            SIGRING_PROGRESS("refused");
    }
    printf("%zu: %zu %zu %zu, %d\n", lookups, visits[1], visits[2], visits[3], marks);
    return 0;
}
