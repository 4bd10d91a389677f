// Uses Coz's own header.
#include "../../record/programs/burn.h"
#include <coz.h>

static int ends[2];

NAMED void *produce(void *unused) {
    for (int i = 0; i < 1000; i++) { burn(1); CHECK(write(ends[1], "", 1) == 1); }
    close(ends[1]);
    return unused;
}

int main(void) {
    pthread_t producer;
    CHECK(pipe(ends) == 0 && pthread_create(&producer, NULL, produce, NULL) == 0);
    for (char item; read(ends[0], &item, 1) == 1;) { burn(0.2); COZ_PROGRESS; }
    return pthread_join(producer, NULL);
}
