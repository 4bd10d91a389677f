// Waits in io_uring, through libc's `syscall` or inline as liburing does, and prints how often that
// failed with EINTR.
#include "burn.h"
#include <linux/io_uring.h>
#include <sys/prctl.h>

static long enter(int is_inline, int ring, struct io_uring_getevents_arg *wait) {
    long flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
#ifdef __x86_64__
    if (is_inline) {
        register long r10 __asm__("r10") = flags, r8 __asm__("r8") = (long)wait, r9 __asm__("r9") = sizeof *wait;
        long result = SYS_io_uring_enter;
        __asm__ volatile("syscall" : "+a"(result) : "D"(ring), "S"(0), "d"(1), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
        return result;
    }
#endif
    return syscall(SYS_io_uring_enter, ring, 0, 1, flags, wait, sizeof *wait) < 0 ? -errno : 0;
}

NAMED void in_user_mode(void) { burn(100); }

int main(int argc, char **) {
    prctl(PR_SET_TIMERSLACK, 1);
    int ring = syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){0}), interrupted = 0;
    if (ring < 0) return puts("no io_uring"), 0;
    struct io_uring_getevents_arg wait = {.ts = (long)&(struct __kernel_timespec){0, 1}};
    for (double end = cpu_ms() + 300; cpu_ms() < end;)
        for (int i = 0; i < 100; i++) interrupted += enter(argc > 1, ring, &wait) == -EINTR;
    in_user_mode();
    printf("%d interrupted\n", interrupted);
}
