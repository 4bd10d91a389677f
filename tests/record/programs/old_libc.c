// Meets each interposed family with calls that glibc 2.17 has. Without THREADS, it needs libc alone.
// With arguments, it prints LD_PRELOAD and runs them.
#include "burn.h"
#include <spawn.h>

NAMED void *in_thread(void *unused) { burn(150); return unused; }
NAMED void in_child(void) { burn(150); }
static void ignore(int number) { (void)number; }

int main(int argc, char **argv) {
    if (argc > 1) return puts(getenv("LD_PRELOAD")), fflush(stdout), execv(argv[1], argv + 1);
    sigset_t all;
    sigfillset(&all);
    CHECK(signal(SIGURG, ignore) == SIG_DFL && sigprocmask(SIG_BLOCK, &all, 0) == 0);
#ifdef THREADS
    // An old dlsym gives the first form of this call, which writes only half of a timer_t.
    timer_t timer = (timer_t)-1;
    CHECK(timer_create(CLOCK_MONOTONIC, 0, &timer) == 0 && timer_delete(timer) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, 0, in_thread, 0) == 0 && pthread_join(thread, 0) == 0);
#endif
    pid_t child = fork();
    if (child == 0) {
        in_child();
        _exit(0);
    }
    CHECK(status_of(child) == 0 && setuid(getuid()) == 0);
    char *words[] = {"/bin/echo", "done", 0};
    CHECK(posix_spawn(&child, words[0], 0, 0, words, environ) == 0 && status_of(child) == 0);
    return execve(words[0], words, environ);
}
