// Goes through each wrapped read, write and poll, with errors, bad pointers and a cancellation. It is
// built with _FORTIFY_SOURCE too.
#include "../../record/programs/burn.h"
#include <netinet/in.h>
#include <poll.h>
#include <sigring.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

static int ends[2], idle[2];
static void *volatile bad = (void *)8;
static volatile size_t one = 1;

NAMED void work(void) { burn(0.3); }
static void write_byte(int) { CHECK(write(ends[1], "h", 1) == 1); }
static void note_cleanup(void *flag) { *(int *)flag = 1; }

static void *read_for_ever(void *was_cleaned_up) {
    char byte;
    pthread_cleanup_push(note_cleanup, was_cleaned_up);
    CHECK(read(idle[0], &byte, one) == -2);
    pthread_cleanup_pop(0);
    return NULL;
}

static void streams(void) {
    char text[8], *line = NULL;
    size_t size = 0;
    int pair[2];
    CHECK(raise(SIGUSR1) == 0 && read(ends[0], text, one) == 1 && *text == 'h');
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && dup2(pair[0], 70) == 70 && close(pair[0]) == 0);
    errno = EDOM;
    CHECK(writev(pair[1], &(struct iovec){"abc", 3}, 1) == 3 && readv(70, &(struct iovec){text, 1}, 1) == 1);
    CHECK(recv(70, text, one, 0) == 1 && recvfrom(70, text, one, 0, NULL, NULL) == 1 && *text == 'c' && errno == EDOM);
    CHECK(recv(70, text, one, MSG_DONTWAIT) == -1 && errno == EAGAIN);
    FILE *out = fdopen(pair[1], "w"), *in = fdopen(70, "r");
    CHECK(fputs("1\n2\n3", out) >= 0 && fflush(out) == 0 && shutdown(pair[1], SHUT_WR) == 0 && fflush(NULL) == 0);
    CHECK(fgets(text, 7 + one, in) && getline(&line, &size, in) == 2 && fread(text, 1, 2 * one, in) == 1 && *text == '3');
    fclose(in), fclose(out), free(line);
    CHECK(read(70, text, one) == -1 && errno == EBADF && write(-1, "", 1) == -1 && errno == EBADF && close(-1) == -1);
}

static void sockets(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int datagrams = socket(AF_INET, SOCK_DGRAM, 0);
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {&address, len, &byte, 1};
    CHECK(bind(datagrams, (void *)&address, len) == 0 && getsockname(datagrams, (void *)&address, &len) == 0);
    CHECK(sendto(datagrams, "x", 1, 0, (void *)&address, len) == 1 && sendmsg(datagrams, &message, 0) == 1);
    CHECK(recvmsg(datagrams, &message, 0) == 1 && recvmmsg(datagrams, &(struct mmsghdr){message}, 1, 0, NULL) == 1);
    CHECK(sendmsg(datagrams, bad, 0) == -1 && sendto(datagrams, "x", 1, 0, bad, len) == -1 && errno == EFAULT);
    CHECK(connect(datagrams, bad, len) == -1 && errno == EFAULT && accept(datagrams, NULL, NULL) == -1 && close(datagrams) == 0);
}

static void polls(void) {
    int event = eventfd(0, 0), poller = epoll_create1(0);
    struct epoll_event ready = {EPOLLIN, {.u64 = 7}};
    struct pollfd entry[] = {{event, POLLIN}};
    eventfd_t count;
    fd_set set = {0};
    FD_SET(event, &set);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, event, bad) == -1 && epoll_ctl(poller, EPOLL_CTL_ADD, event, &ready) == 0);
    CHECK(poll(entry, one, 0) == 0 && poll(NULL, 0, 0) == 0 && poll(bad, one, 0) == -1 && errno == EFAULT);
    CHECK(eventfd_write(event, 2) == 0 && poll(entry, one, -1) == 1 && ppoll(entry, one, NULL, NULL) == 1);
    CHECK(select(event + 1, &set, NULL, NULL, NULL) == 1 && pselect(event + 1, &set, NULL, NULL, NULL, NULL) == 1);
    CHECK(epoll_wait(poller, &ready, 1, -1) == 1 && epoll_pwait(poller, &ready, 1, -1, NULL) == 1 && ready.data.u64 == 7);
    CHECK(eventfd_read(event, &count) == 0 && count == 2 && eventfd_write(-1, 1) == -1);
    CHECK(epoll_ctl(poller, EPOLL_CTL_DEL, event, NULL) == 0 && close(event) == 0 && close(poller) == 0);
}

int main(void) {
    signal(SIGUSR1, write_byte);
    CHECK(pipe(ends) == 0 && pipe(idle) == 0);
    for (int round = 0; round < 1500; round++) {
        pthread_t reader;
        void *ended;
        int was_cleaned_up = 0;
        CHECK(pthread_create(&reader, NULL, read_for_ever, &was_cleaned_up) == 0);
        work(), streams(), sockets(), polls();
        CHECK(pthread_cancel(reader) == 0 && pthread_join(reader, &ended) == 0 && ended == PTHREAD_CANCELED && was_cleaned_up);
        SIGRING_PROGRESS("round");
    }
    return 9;
}
