// Thread and symbol names that are markup, separators, escapes and bad UTF-8. The test renames `odd`.
#include "burn.h"
#include <sys/prctl.h>

NAMED void odd(const char *thread_name) {
    prctl(PR_SET_NAME, thread_name);
    burn(60);
}

int main(void) {
    odd("a;b\n\"c\" \xff\x1b[2J");
    odd("<script>&'");
    odd("# 12");
}
