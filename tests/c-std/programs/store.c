/* The counter store, and the drain. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sigring_std.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static sigring_store store;
static sigring_drain drain;
static sigring_dispatch dispatch;
static sigring_value values[2];

static void add_up(void *sum, uint64_t position, const sigring_dispatch *launch,
                   const sigring_value *read, size_t len) {
    CHECK(position != 0 && launch->known == 1 << SIGRING_DETAIL_GRID_SIZE && len == 2);
    *(double *)sum += read[1].value;
}

static void records_and_names_are_read_back(void) {
    sigring_store second;
    sigring_dispatch launch;
    sigring_value read[2];
    uint64_t position;
    size_t len;
    char name[9];
    OK(sigring_store_create(&store, "run.counters"));
    GIVES(SYSTEM, sigring_store_create(&second, "run.counters"));
    GIVES(BUSY, sigring_store_open(&second, "run.counters"));
    OK(sigring_store_kernel(&store, "add", &dispatch.kernel));
    OK(sigring_store_counter(&store, "SQ_WAVES", &values[0].counter));
    OK(sigring_store_counter(&store, "TCC_HIT", &values[1].counter));
    GIVES(INVALID, sigring_store_counter(&store, "\xff", &values[0].counter));
    dispatch.id = 7;
    dispatch.known = 1u << 31;
    GIVES(INVALID, sigring_store_append(&store, &dispatch, values, 2, NULL));
    dispatch.known = 1 << SIGRING_DETAIL_GRID_SIZE;
    dispatch.details[SIGRING_DETAIL_GRID_SIZE] = 4096;
    GIVES(INVALID, sigring_store_append(&store, &dispatch, &(sigring_value){99, 0}, 1, NULL));
    GIVES(MISALIGNED, sigring_store_append(&store, (void *)((char *)&dispatch + 4), values, 2, NULL));
    values[1].value = 0.5;
    OK(sigring_store_append(&store, &dispatch, values, 2, &position));
    OK(sigring_store_sync(&store));
    OK(sigring_store_close(&store));
    GIVES(CLOSED, sigring_store_flush(&store));

    OK(sigring_store_open_read_only(&store, "run.counters"));
    GIVES(INVALID, sigring_store_append(&store, &dispatch, values, 2, NULL));
    GIVES(TOO_SMALL, sigring_store_read(&store, position, &launch, read, 1, &len));
    OK(sigring_store_read(&store, position, &launch, read, len, &len));
    CHECK(memcmp(&launch, &dispatch, sizeof launch) == 0 && len == 2);
    CHECK(read[1].counter == values[1].counter && read[1].value == 0.5);
    GIVES(NOT_FOUND, sigring_store_read(&store, position + 1, &launch, read, 2, &len));
    GIVES(TOO_SMALL, sigring_store_counter_name(&store, read[0].counter, name, 8, &len));
    OK(sigring_store_counter_name(&store, read[0].counter, name, len, &len));
    CHECK(strcmp(name, "SQ_WAVES") == 0);
    GIVES(NOT_FOUND, sigring_store_kernel_name(&store, 99, name, sizeof name, &len));
    OK(sigring_store_close(&store));
}

static void on_signal(int number) {
    errno = number;
    sigring_drain_push(&drain, &dispatch, values, 2);
    CHECK(errno == number);
}

static void a_handlers_records_are_stored_or_counted(void) {
    uint64_t stored, dropped;
    double sum = 0, scanned = 0;
    static const sigring_value many[50];
    OK(sigring_store_open(&store, "run.counters"));
    GIVES(BAD_CAPACITY, sigring_drain_start(&drain, &store, 1, 100, NULL, NULL));
    OK(sigring_drain_start(&drain, &store, 1, 1024, add_up, &sum));
    GIVES(CLOSED, sigring_store_flush((sigring_store *)&drain));
    GIVES(TOO_LONG, sigring_drain_push(&drain, &dispatch, many, 50));
    if (fork() == 0) {
        GIVES(CLOSED, sigring_drain_push(&drain, &dispatch, values, 2));
        GIVES(CLOSED, sigring_drain_finish(&drain, NULL, NULL));
        GIVES(CLOSED, sigring_store_close(&store));
        _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    for (int sent = 0; sent < 1000; sent++) raise(SIGUSR1);
    OK(sigring_drain_finish(&drain, &stored, &dropped));
    CHECK(stored >= 16 && stored + dropped == 1001 && sum == 0.5 * stored);
    GIVES(CLOSED, sigring_drain_push(&drain, &dispatch, values, 2));
    OK(sigring_store_scan(&store, add_up, &scanned));
    CHECK(scanned == sum + 0.5);

    /* The drain keeps the store, and says what that refused. */
    OK(sigring_drain_start(&drain, &store, 1, 1024, NULL, NULL));
    OK(sigring_store_sync(&store));
    OK(sigring_store_close(&store));
    OK(sigring_drain_push(&drain, &dispatch, &(sigring_value){99, 0}, 1));
    GIVES(INVALID, sigring_drain_finish(&drain, &stored, &dropped));
    CHECK(stored == 0 && dropped == 1);
}

static void a_bad_file_is_named_and_damage_is_reported(void) {
    double sum = 0;
    int file = open("run.counters", O_WRONLY);
    CHECK(pwrite(file, "spoiled!", 8, lseek(file, 0, SEEK_END) - 200) == 8);
    OK(sigring_store_open_read_only(&store, "run.counters"));
    GIVES(BAD_FILE, sigring_store_scan(&store, add_up, &sum));
    CHECK(sum > 5 && strstr(sigring_last_error(), "damaged at offset") != NULL);
    OK(sigring_store_close(&store));

    GIVES(BAD_FILE, sigring_store_open_read_only(&store, "a.out"));
    CHECK(strcmp(sigring_last_error(), "a.out: not a sigring counter store") == 0);

    OK(sigring_store_temporary(&store));
    GIVES(NULL, sigring_store_scan(&store, NULL, NULL));
    OK(sigring_store_close(&store));
}

int main(void) {
    records_and_names_are_read_back();
    a_handlers_records_are_stored_or_counted();
    a_bad_file_is_named_and_damage_is_reported();
    puts("passed");
}
