// Singles out the sampler's signal and blocks it for a while.
#include "burn.h"

NAMED void unseen(void) { burn(200); }
NAMED void afterwards(void) { burn(100); }

int main(void) {
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    unseen();
    sigprocmask(SIG_UNBLOCK, &urgent, NULL);
    afterwards();
}
