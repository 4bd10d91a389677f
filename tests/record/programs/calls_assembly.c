// Spends 100 ms in each routine of assembly.S, from a caller that needs its frame pointer.
#include "burn.h"

typedef void routine(long);
extern routine bare, saves_registers, base_in_rax, base_in_rbx, switches_stack, wrong_rule;

#define SPEND(call) for (double end = cpu_ms() + 100; cpu_ms() < end;) call(1000000)

NAMED void caller(int size, routine *indirect) {
    memset((char *volatile)__builtin_alloca(size), 0, size);
    SPEND(indirect);
    SPEND(saves_registers);
    SPEND(base_in_rax);
    SPEND(base_in_rbx);
    SPEND(switches_stack);
    SPEND(wrong_rule);
}

int main(int argc, char **) {
    caller(100 * argc, bare);
    return 0;
}
