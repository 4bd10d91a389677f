// Locks its memory under the usual limit of 8 MB, and then asks for more than that.
#include "burn.h"
#include <sys/mman.h>
#include <sys/resource.h>

// Locked memory cannot be discarded.
static int is_locked(void *page) { return madvise(page, 1, MADV_DONTNEED) == -1 && errno == EINVAL; }
static void *map(size_t size) { return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

NAMED void in_real_time(void) { burn(100); }

int main(void) {
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    void *early = map(2 << 20);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    printf("locked %d, later %d\n", is_locked(early), is_locked(map(1 << 20)));
    in_real_time();
    munlockall();
    map(16 << 20);
    int refused = mlockall(MCL_CURRENT);
    printf("too much: %d, %d\n", refused, errno);
}
