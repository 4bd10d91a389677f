// Makes the time stamp counter fault, where the processor can.
#include "burn.h"
#include <sys/prctl.h>

int main(void) {
    burn(20);
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    burn(50);
    puts("done");
}
