// Locks its memory under the usual limit of 8 MB, and then asks for more than that.
#include "burn.h"
#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __x86_64__
enum { THREADS = 60 };
#else
enum { THREADS = 8 };
#endif

// Locked memory cannot be discarded.
static int is_locked(void *page) { return madvise(page, 1, MADV_DONTNEED) == -1 && errno == EINVAL; }
static void *map(size_t size) { return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

NAMED void in_real_time(void) { burn(100); }

static void *idle(void *) { return pause(), NULL; }

int main(void) {
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    void *early = map(2 << 20);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    printf("locked %d, later %d\n", is_locked(early), is_locked(map(1 << 20)));
    in_real_time();
    // Signal stacks for these would not fit the limit.
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &small, idle, NULL) == 0);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    munlockall();
    map(16 << 20);
    int refused = mlockall(MCL_CURRENT);
    printf("too much: %d, %d\n", refused, errno);
}
