// A thread's stack with no guard page and two coroutine stacks below it. The middle one goes away.
#include "burn.h"
#include <sys/mman.h>
#include <ucontext.h>

enum { SIZE = 256 << 10 };

NAMED void in_coroutine(void) { burn(50); }

static void run_on(char *stack) {
    ucontext_t coroutine, caller;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, in_coroutine, 0);
    swapcontext(&caller, &coroutine);
}

static void *work(void *lowest) {
    run_on(lowest);
    munmap((char *)lowest + SIZE, SIZE);
    run_on(lowest);
    return NULL;
}

int main(void) {
    char *stacks = mmap(NULL, 3 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stacks + 2 * SIZE, SIZE);
    CHECK(pthread_create(&thread, &attributes, work, stacks) == 0);
    pthread_join(thread, NULL);
    puts("survived");
}
