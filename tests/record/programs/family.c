// A parent, a forked child that closes every descriptor, a C11 thread and an exec, 150 ms each.
#include "burn.h"
#include <threads.h>

NAMED void in_parent(void) { burn(150); }
NAMED void in_child(void) { burn(150); }
NAMED int in_thread(void *) { burn(150); return 0; }
NAMED void after_exec(void) { burn(150); }

int main(int argc, char **argv) {
    if (argc > 1) { after_exec(); return 0; }
    pid_t child = fork();
    if (child == 0) {
        closefrom(0);
        in_child();
        _exit(0);
    }
    thrd_t thread;
    thrd_create(&thread, in_thread, NULL);
    closefrom(3);
    in_parent();
    thrd_join(thread, NULL);
    CHECK(status_of(child) == 0);
    execl(argv[0], argv[0], "again", NULL);
}
