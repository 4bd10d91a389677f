/* Prints the text of each status, from 0 until one is unknown. */
#include "check.h"

int main(void) {
    const char *unknown = "unknown status";
    CHECK(!strcmp(sigring_status_text(INT32_MIN), unknown));
    CHECK(!strcmp(sigring_status_text(-1), unknown));
    CHECK(!strcmp(sigring_status_text(INT32_MAX), unknown));
    for (int status = 0; strcmp(sigring_status_text(status), unknown); status++)
        puts(sigring_status_text(status));
}
