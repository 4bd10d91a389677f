// One thread in each kind of wait for 300 ms. It fails if any wait ends early, or with an error.
#include "burn.h"

#include <alloca.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t posted;
static int pipe_ends[2], sockets[2];
static volatile int is_over;

NAMED static void on_lock(void) { CHECK(pthread_mutex_lock(&held) == 0); }
NAMED static void on_condition(void) {
    pthread_mutex_lock(&guard);
    CHECK(pthread_cond_wait(&changed, &guard) == 0 && is_over);
}
NAMED static void on_semaphore(void) { CHECK(sem_wait(&posted) == 0); }
NAMED static void on_sleep(void) { CHECK(usleep(300000) == 0); }
NAMED static void on_socket(void) { CHECK(recv(sockets[0], &(char){0}, 1, 0) == 1); }
NAMED static void on_pipe(void) { CHECK(fread(&(char){0}, 1, 1, fdopen(pipe_ends[0], "r")) == 1); }
NAMED static void on_poll(void) { CHECK(poll(&(struct pollfd){sockets[1], POLLIN}, 1, 300) == 0); }
NAMED static void on_epoll(void) { CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 300) == 0); }
NAMED static void on_child(void) { CHECK(system("exec sleep 0.3") == 0); }
NAMED static void on_futex(void) {
    CHECK(syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 300000000}) == -1 && errno == ETIMEDOUT);
}

// On aarch64, the caller of a leaf such as `syscall` is known only by a direct call of that caller.
NAMED static void start_futex(void) { on_futex(); CHECK(getpid()); }

// Earlier calls leave their frames in this one's buffer.
NAMED static void under_stale_frames(void) {
    char buffer[2048];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    CHECK(poll(NULL, 0, is_over ? 0 : 300) == 0);
}
NAMED static int stale(int depth) { return depth ? stale(depth - 1) + is_over : getpid(); }
NAMED static void on_stale(void) { CHECK(stale(40)); under_stale_frames(); CHECK(getpid()); }
NAMED static void on_alloca(void) {
    char *buffer = memset(alloca(512 + is_over), 0, 512);
    __asm__ volatile("" : : "r"(buffer) : "memory");
    CHECK(poll(NULL, 0, 300) == 0);
}

NAMED static void *start(void *function) {
    ((void (*)(void))function)();
    return getpid() ? NULL : function;
}

NAMED static void on_thread(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

static void *release(void *unused) {
    usleep(300000);
    is_over = 1;
    pthread_cond_signal(&changed), sem_post(&posted), pthread_mutex_unlock(&held);
    CHECK(write(pipe_ends[1], "", 1) == 1 && write(sockets[1], "", 1) == 1);
    return unused;
}

int main(void) {
    void (*functions[])(void) = {on_lock, on_condition, on_semaphore, on_sleep, on_socket, on_pipe,
                                 on_poll, on_epoll, on_child, start_futex, on_stale, on_alloca};
    pthread_t threads[12], releaser;
    CHECK(!pipe(pipe_ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && !sem_init(&posted, 0, 0));
    pthread_mutex_lock(&held);
    for (int i = 0; i < 12; i++) CHECK(pthread_create(threads + i, NULL, start, functions[i]) == 0);
    CHECK(pthread_create(&releaser, NULL, release, NULL) == 0);
    on_thread(releaser);
    for (int i = 0; i < 12; i++) pthread_join(threads[i], NULL);
}
