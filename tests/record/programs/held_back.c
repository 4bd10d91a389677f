// Blocks the sampler's signal for a while, behind the preload library's back.
#include "burn.h"

NAMED void unseen(void) { burn(500); }
NAMED void afterwards(void) { burn(100); }

int main(void) {
    raw_mask(SIG_BLOCK, SIGURG);
    unseen();
    raw_mask(SIG_UNBLOCK, SIGURG);
    afterwards();
}
