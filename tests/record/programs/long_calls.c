// Has no signal handler, so none of its system calls may fail with EINTR or come back short.
#include "burn.h"
#include <fcntl.h>
#include <poll.h>

NAMED void in_user_mode(void) { burn(200); }

int main(void) {
    static char zeros[1 << 20];
    static struct pollfd idle[900];
    int ends[2], source = open("/dev/zero", O_RDONLY), interrupted = 0, cut = 0;
    CHECK(pipe(ends) == 0);
    for (int i = 0; i < 900; i++) idle[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    for (int round = 0; round < 1000; round++) interrupted += poll(idle, 900, 1) != 0;
    for (double end = cpu_ms() + 200; cpu_ms() < end;) cut += read(source, zeros, sizeof zeros) != sizeof zeros;
    in_user_mode();
    printf("%d interrupted, %d short\n", interrupted, cut);
}
