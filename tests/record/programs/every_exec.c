// `every_exec NAME` starts ./NAME in each way that libc has, with more arguments than fit in registers.
#include "burn.h"
#include <fcntl.h>
#include <spawn.h>

#define WORDS name, "1", "2", "3", "4", "5", "6", "7", "8", "9", NULL
#define WAY(call) \
    do { \
        pid_t child = vfork(); \
        if (child == 0) call, _exit(98); \
        CHECK(status_of(child) == 0); \
    } while (0)

static long mapped_pages(void) {
    long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(fscanf(sizes, "%ld", &pages) == 1 && fclose(sizes) == 0);
    return pages;
}

int main(int, char **argv) {
    char *name = argv[1], *words[] = {WORDS};
    CHECK(setenv("PATH", "/absent::/bin", 1) == 0);
    CHECK(execl("absent", WORDS) == -1 && errno == ENOENT);
    CHECK(execlp("absent", WORDS) == -1 && execle("absent", WORDS, environ) == -1);
    long before = (mapped_pages(), mapped_pages());
    WAY(execl(name, WORDS));
    WAY(execlp(name, WORDS));
    WAY(execle(name, WORDS, environ));
    WAY(execv(name, words));
    WAY(execvp(name, words));
    WAY(execve(name, words, environ));
    WAY(execvpe(name, words, environ));
    WAY(fexecve(open(name, O_RDONLY), words, environ));
    WAY(fexecve(open(name, O_PATH), words, environ));
    WAY(execveat(open(".", O_PATH), name, words, environ, 0));
    WAY(syscall(SYS_execve, name, words, environ));
    CHECK(mapped_pages() == before);

    // More than fits on the wrapper's stack.
    for (int index = 0; index < 600; index++) {
        char variable[16];
        sprintf(variable, "V%d", index);
        CHECK(setenv(variable, "", 1) == 0);
    }
    pid_t child;
    CHECK(posix_spawn(&child, name, 0, 0, words, environ) == 0 && status_of(child) == 0);
    CHECK(posix_spawnp(&child, name, 0, 0, words, environ) == 0 && status_of(child) == 0);
}
