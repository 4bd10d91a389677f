// Lists other code at an address that it has run, while a child, which keeps no map, runs the older.
#ifdef __aarch64__
// There a frame pointer does not tell where the caller's frame starts, so the caller needs one too.
#pragma GCC optimize("no-omit-frame-pointer")
#endif
#include "burn.h"
#include <sys/mman.h>

// Sets up a frame pointer, and counts its argument down to zero.
#ifdef __x86_64__
static const unsigned char LOOP[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
static const unsigned LOOP[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

static char *code;

#define RUNS_CODE(name, ms) \
    NAMED void name(void) { for (double end = cpu_ms() + ms; cpu_ms() < end;) ((void (*)(long))code)(1000000); }
RUNS_CODE(before, 400)
RUNS_CODE(after, 200)
RUNS_CODE(in_child, 100)

int main(void) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    int map = fileno(fopen(path, "w")), go[2];
    dprintf(map, "%p %zx older\n", code, sizeof LOOP);
    before();
    CHECK(pipe(go) == 0);
    pid_t child = fork();
    if (!child) {
        CHECK(read(go[0], path, 1) == 1);
        in_child();
        return 0;
    }
    dprintf(map, "%p %zx newer\n", code, sizeof LOOP);
    CHECK(write(go[1], "", 1) == 1);
    after();
    puts(path);
    return status_of(child);
}
