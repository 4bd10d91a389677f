// Shapes that hand over through locks, barriers, semaphores and joins.
#include "shapes.h"

static pthread_barrier_t meeting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER, has_item = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static sem_t *turns;
static int queued;

WORK key_sleep(void) { usleep(4 * key_work); STAY; }
WORK spare_sleep(void) { usleep(spare_work); STAY; }

static void *forked(void *unused) { key(1500); return unused; }
static void *forked_short(void *unused) { spare(1400); return unused; }

// Keeps this thread on its core, and its children off it. Left to itself, a kernel may run the two in
// turn, and then `spare` holds the program back too.
static void keep_apart(pthread_attr_t *children) {
    cpu_set_t own = {0}, others;
    sched_getaffinity(0, sizeof others, &others);
    CPU_SET(sched_getcpu(), &own);
    CPU_XOR(&others, &others, &own);
    sched_setaffinity(0, sizeof own, &own);
    if (CPU_COUNT(&others)) pthread_attr_setaffinity_np(children, sizeof others, &others);
}

static void *thread(void *is_second) {
    while (IS("barrier")) {
        if (is_second) spare(1400); else key(2000);
        pthread_barrier_wait(&meeting);
        if (!is_second) end_round();
    }
    while (IS("sleepers")) {
        if (is_second) spare_sleep(); else key_sleep();
        pthread_barrier_wait(&meeting);
        if (!is_second) end_round();
    }
    while (IS("five")) {
        if (is_second) spare(1100), between(300); else before(300), key(1000), after(500);
        pthread_barrier_wait(&meeting);
        if (!is_second) end_round();
    }
    while (IS("queue")) {
        if (is_second) spare(600);
        pthread_mutex_lock(&lock);
        while (queued == (is_second ? 4 : 0)) pthread_cond_wait(is_second ? &has_room : &has_item, &lock);
        queued += is_second ? 1 : -1;
        pthread_cond_signal(is_second ? &has_item : &has_room);
        pthread_mutex_unlock(&lock);
        if (!is_second) key(1000), end_round();
    }
    while (IS("mutex")) {
        spare(300);
        pthread_mutex_lock(&lock);
        key(700);
        end_round();
        pthread_mutex_unlock(&lock);
    }
    while (IS("rwlock")) {
        spare(300);
        if (is_second) pthread_rwlock_rdlock(&table); else pthread_rwlock_wrlock(&table);
        if (is_second) between(500); else key(900), end_round();
        pthread_rwlock_unlock(&table);
    }
    pthread_attr_t placed;
    pthread_attr_init(&placed);
    if (IS("fork-join") || IS("short-branch")) keep_apart(&placed);
    while (IS("short-branch")) {
        pthread_t child;
        pthread_create(&child, &placed, forked_short, NULL);
        key(2000);
        pthread_join(child, NULL);
        end_round();
    }
    while (IS("fork-join") || IS("unplaced")) {
        pthread_t child;
        before(300);
        pthread_create(&child, &placed, forked, NULL);
        spare(900);
        pthread_join(child, NULL);
        end_round();
    }
    while (IS("sleep") || IS("processes")) {
        if (is_second) spare(1000); else key(1200), usleep(800);
        sem_post(&turns[!is_second]);
        if (sem_timedwait(&turns[!!is_second], &(struct timespec){time(NULL) + 2, 0}) != 0 && IS("processes")) exit(0);
        if (!is_second) end_round();
    }
    while (IS("alone")) {
        SIGRING_BEGIN("request");
        key(600);
        between(100);
        SIGRING_END("request");
        spare(300);
        end_round();
    }
    exit(2);
}

int main(int argc, char **argv) {
    begin(argc, argv);
    pthread_barrier_init(&meeting, NULL, 2);
    turns = mmap(NULL, 2 * sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(&turns[0], 1, 0), sem_init(&turns[1], 1, 0);
    pthread_t second;
    if (IS("processes") && fork() == 0) close(1), close(2), thread(&second);
    if (!IS("alone") && !IS("fork-join") && !IS("short-branch") && !IS("unplaced") && !IS("processes"))
        pthread_create(&second, NULL, thread, &second);
    thread(NULL);
}
