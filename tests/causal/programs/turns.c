// Shapes in which an event loop and its worker take turns. The shape is how the turn is passed.
#include "shapes.h"
#include <arpa/inet.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(3)))

static struct turn { int ends[2], poller; FILE *files[2]; atomic_int word; } ask, answer;

static void futex(atomic_int *word, long operation, long value) {
#ifdef __x86_64__
    long result = SYS_futex;
    __asm__ volatile("xor %%r10d, %%r10d; syscall" : "+a"(result) : "D"(word), "S"(operation), "d"(value) : "rcx", "r10", "r11", "memory");
#else
    register long x8 __asm__("x8") = SYS_futex, x0 __asm__("x0") = (long)word, x1 __asm__("x1") = operation;
    register long x2 __asm__("x2") = value, x3 __asm__("x3") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
#endif
}

static void open_turn(struct turn *turn) {
    int *ends = turn->ends;
    if (IS("epoll")) {
        ends[0] = ends[1] = eventfd(0, 0), turn->poller = epoll_create1(0);
        CHECK(epoll_ctl(turn->poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {turn}}) == 0);
    } else if (IS("tcp")) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        socklen_t len = sizeof address;
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(bind(listener, (void *)&address, len) == 0 && listen(listener, 1) == 0 && getsockname(listener, (void *)&address, &len) == 0);
        CHECK(connect(ends[1] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, len) == 0);
        CHECK(setsockopt(ends[1], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        CHECK((ends[0] = accept(listener, NULL, NULL)) >= 0 && close(listener) == 0);
    } else {
        CHECK((IS("socketpair") ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
        turn->files[0] = fdopen(ends[0], "r"), turn->files[1] = fdopen(ends[1], "w");
    }
}

static int is_in_memory(void) { return IS("inline-futex") || IS("marked-futex") || IS("spin"); }

static void give(struct turn *turn) {
    if (IS("marked-futex")) SIGRING_BEFORE_WAKE();
    if (is_in_memory()) turn->word = 1;
    if (IS("spin")) return;
    if (is_in_memory()) futex(&turn->word, FUTEX_WAKE_PRIVATE, 1);
    else if (IS("stdio")) fputs("turn\n", turn->files[1]), fflush(turn->files[1]);
    else CHECK(write(turn->ends[1], &(long){1}, 8) == 8);
}

static void take(struct turn *turn) {
    char text[8];
    fd_set set = {0};
    FD_SET(turn->ends[0], &set);
    if (IS("epoll")) CHECK(epoll_wait(turn->poller, &(struct epoll_event){0}, 1, -1) == 1);
    if (IS("tcp")) CHECK(poll(&(struct pollfd){turn->ends[0], POLLIN, 0}, 1, -1) == 1);
    if (IS("socketpair")) CHECK(select(turn->ends[0] + 1, &set, NULL, NULL, NULL) == 1);
    if (IS("stdio")) CHECK(fgets(text, sizeof text, turn->files[0]));
    else if (!is_in_memory()) { if (read(turn->ends[0], text, 8) != 8) _exit(0); }
    else if (IS("spin")) { while (!turn->word) {} turn->word = 0; }
    else {
        if (IS("marked-futex")) SIGRING_BEFORE_WAIT();
        while (!atomic_exchange(&turn->word, 0)) futex(&turn->word, FUTEX_WAIT_PRIVATE, 0);
        if (IS("marked-futex")) SIGRING_AFTER_WAIT(1);
    }
}

static void *worker(void *unused) {
    for (;;) take(&ask), key(2000), give(&answer), spare(300);
    return unused;
}

static void *bystander(void *unused) {
    for (;;) spare(1000), usleep(200);
    return unused;
}

int main(int argc, char **argv) {
    begin(argc, argv);
    pthread_t second;
    // The loop waits for something outside the program, so the other thread holds nothing back.
    if (IS("outside")) {
        int timer = timerfd_create(CLOCK_MONOTONIC, 0);
        pthread_create(&second, NULL, bystander, NULL);
        for (long expired;; end_round()) {
            key(1000);
            timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL);
            CHECK(poll(&(struct pollfd){timer, POLLIN, 0}, 1, -1) == 1 && read(timer, &expired, 8) == 8);
        }
    }
    open_turn(&ask), open_turn(&answer);
    if (!IS("socketpair")) pthread_create(&second, NULL, worker, NULL);
    else if (fork() == 0) close(1), close(2), close(ask.ends[1]), worker(NULL);
    for (;; end_round()) give(&ask), take(&answer), between(1000);
}
