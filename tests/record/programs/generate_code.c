// Two processes run generated code at one address, and list it in their perf maps as they end.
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

NAMED void run(char *code, const char *name) {
    for (double end = cpu_ms() + 150; cpu_ms() < end;) ((void (*)(long))code)(1000000);
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 100 replaced\nnot a line\n%p 0x%zx %s\r\n", (long)code, code, sizeof LOOP, name);
    fclose(map);
    puts(path);
}

int main(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    pid_t child = fork();
    run(code, child ? "the parent's" : "the child's");
    return child ? status_of(child) : 0;
}
