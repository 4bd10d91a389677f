// Children that exec with a sample pending, with no environment, or as another user.
#include "burn.h"
#include <spawn.h>

static void exec_as_nobody(int how) {
    char *arguments[] = {"/bin/echo", "unharmed", NULL};
    char **saved = environ;
    if (getuid() == 0) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    burn(10);
    pid_t child;
    if (how == 0) execl(arguments[0], arguments[0], arguments[1], NULL);
    if (how == 1) execve(arguments[0], arguments, saved);
    if (how == 2) _exit(posix_spawn(&child, arguments[0], NULL, NULL, arguments, saved) || status_of(child));
    _exit(system("echo unharmed"));
}

int main(int argc, char **argv) {
    if (argc > 1) { burn(5); return 0; }
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            burn(i * 0.2);
            execve(argv[0], (char *[]){argv[0], "child", NULL}, i % 2 ? environ : (char *[]){NULL});
        }
        CHECK(status_of(child) == 0);
    }
    for (int how = 0; how < 4; how++) {
        pid_t child = fork();
        if (child == 0) exec_as_nobody(how);
        CHECK(status_of(child) == 0);
    }
}
