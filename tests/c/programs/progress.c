/* The progress macros, as C and as C++. It prints the look-ups, then the visits of each kind. */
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

int main(void) {
    for (int job = 0; job < 5; job++) {
        SIGRING_BEGIN("job");
        SIGRING_PROGRESS("job");
        if (job < 2)
            SIGRING_END("job");
        else
            SIGRING_PROGRESS("refused");
    }
    printf("%zu: %zu %zu %zu\n", lookups, visits[1], visits[2], visits[3]);
    return 0;
}
