// Runs on a stack of 2 KB with its data just below, as Erlang and OCaml do. It gets no signal, so its
// alternate stack may be absent, too small, or in use for something else. Prints the bytes that changed.
#include "burn.h"
#include <ucontext.h>

enum { DATA = 64 << 10, STACK = 2048 };
static unsigned char memory[DATA + STACK] __attribute__((aligned(64)));
static ucontext_t outer, inner;

NAMED void in_small_stack(void) {
    for (int i = 0; i < 1000000; i++) __asm__ volatile("");
}

static void task(void) {
    for (;;) in_small_stack(), swapcontext(&inner, &outer);
}

static void *run(void *alternate) {
    if (alternate) CHECK(sigaltstack(alternate, NULL) == 0);
    memset(memory, 0x5a, DATA);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = memory + DATA, .ss_size = STACK};
    makecontext(&inner, task, 0);
    for (double end = cpu_ms() + 50; cpu_ms() < end;) swapcontext(&outer, &inner);
    int changed = 0;
    for (int i = 0; i < DATA; i++) changed += memory[i] != 0x5a;
    printf("%d\n", changed);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL), pthread_join(thread, NULL);
    run(NULL);
    run(&(stack_t){memory, 0, DATA / 2});
    run(&(stack_t){memory, 0, 5120});
}
