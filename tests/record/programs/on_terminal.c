// Blocks SIGURG alone on a terminal of its own, whose window is resized while it sleeps. Then it leaves
// the terminal, as PostgreSQL's processes do.
#include "burn.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

NAMED void on_terminal(void) { burn(50); }
NAMED void after_leaving(void) { burn(100); }

int main(void) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(terminal >= 0 && unlockpt(terminal) == 0);
    pid_t child = fork();
    if (child) return status_of(child) != 0;
    CHECK(setsid() > 0 && open(ptsname(terminal), O_RDWR) >= 0);
    sigset_t urgent;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG), sigprocmask(SIG_BLOCK, &urgent, NULL);
    on_terminal();
    if ((child = fork()) == 0) {
        usleep(50000), ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 9});
        setsid(), after_leaving(), _exit(0);
    }
    printf("the sleep gave %d\n", poll(NULL, 0, 300));
    return status_of(child) != 0;
}
