// Spins on the smallest alternate stack that its handler fits, then on a coroutine's stack.
#include "burn.h"
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

// Both ends border on memory that cannot be touched.
static stack_t fenced(size_t size) {
    size_t page = getpagesize(), whole = (size + page - 1) / page * page;
    char *memory = mmap(NULL, whole + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + page, whole, PROT_READ | PROT_WRITE);
    return (stack_t){.ss_sp = memory + page, .ss_size = size};
}

static void on_alternate_stack(int) {
    sigset_t none;
    sigemptyset(&none);
    burn(10);
    sigprocmask(SIG_SETMASK, &none, NULL);
    burn(10);
}

NAMED void in_coroutine(void) { burn(100); }

int main(void) {
    cpu_ms();
    stack_t alternate = fenced(getauxval(AT_MINSIGSTKSZ) + 1024);
    CHECK(sigaltstack(&alternate, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_alternate_stack, .sa_flags = SA_ONSTACK}, NULL);
    for (int i = 0; i < 3; i++) raise(SIGUSR1);

    static ucontext_t coroutine, caller;
    getcontext(&coroutine);
    coroutine.uc_stack = fenced(8192);
    coroutine.uc_link = &caller;
    makecontext(&coroutine, in_coroutine, 0);
    swapcontext(&caller, &coroutine);
    puts("survived");
}
