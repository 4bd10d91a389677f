// Installs a seccomp filter in the way that its argument names, and then works.
#include "burn.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#define IS(name) (strcmp(argv[1], name) == 0)
#define WHEN(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
#define FILTER(otherwise, ...) ({ \
    static struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__, BPF_STMT(BPF_RET | BPF_K, otherwise)}; \
    static struct sock_fprog program = {sizeof code / sizeof *code, code}; \
    &program; })
enum { ALLOW = SECCOMP_RET_ALLOW, KILL = SECCOMP_RET_KILL_PROCESS };

static volatile int has_started;
NAMED void before(void) { burn(40); }
NAMED void after(void) { burn(100); }

static void *spin(void *) {
    for (;;) has_started = 1;
}

int main(int, char **argv) {
    struct sock_fprog *allow_list = FILTER(KILL, WHEN(SYS_write, ALLOW), WHEN(SYS_exit_group, ALLOW), WHEN(SYS_clock_gettime, ALLOW));
    struct sock_fprog *harmful = FILTER(ALLOW, WHEN(SYS_timer_create, KILL), WHEN(SYS_sigaltstack, KILL), WHEN(SYS_flock, KILL));
    struct sock_fprog *harmless = FILTER(ALLOW, WHEN(SYS_ptrace, KILL), WHEN(SYS_socket, SECCOMP_RET_ERRNO | EPERM));
    pthread_t thread;
    if (!IS("child")) before();
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);

    if (IS("allow-list")) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, allow_list) == 0);
    if (IS("all-threads")) {
        pthread_create(&thread, NULL, spin, NULL);
        while (!has_started) {}
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, allow_list) == 0);
    }
    if (IS("harmful")) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, harmful) == 0);
    if (IS("harmless")) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, harmless) == 0);
    if (IS("inline") && inline_seccomp(harmful) == 0) execl(argv[0], argv[0], "child", NULL);
    if (IS("harmful") || IS("harmless")) {
        pid_t child = fork();
        if (child == 0) execl(argv[0], argv[0], "child", NULL);
        _exit(status_of(child) != 0);
    }
    after();
    _exit(write(1, "done\n", 5) != 5);
}
