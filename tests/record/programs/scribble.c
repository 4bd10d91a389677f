// Writes over the shared ring while it is sampled: stray bytes first, then all of it.
#include "burn.h"

int main(int, char **argv) {
    unsigned char *start = NULL, *end = NULL;
    char line[500];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:sigring")) sscanf(line, "%p-%p", (void **)&start, (void **)&end);
    CHECK(start);
    srand(atoi(argv[1]));
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 20000; i++) start[rand() % (end - start)] = rand();
        burn(1);
    }
    for (int fill = 0; fill < 3; fill++) {
        for (unsigned *word = (unsigned *)start; word < (unsigned *)end; word++)
            *word = fill == 0 ? (unsigned long)word * 2654435761u >> 7 : fill == 1 ? -1u : 600;
        burn(10);
    }
    puts("survived");
}
