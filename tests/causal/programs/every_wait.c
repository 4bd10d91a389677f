// Goes through each wrapped call, with time-outs, errors, a cancellation and a fork, and prints what it saw.
#include "../../record/programs/burn.h"
#include <linux/futex.h>
#include <semaphore.h>
#include <sigring.h>
#include <sys/prctl.h>
#include <threads.h>

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t posted;
static long sum;

NAMED void work(void) { burn(0.3); }
static void post(int) { sem_post(&posted); }
static void *wait_for_ever(void *unused) { for (;;) sleep(100); return unused; }

static int add(void *) {
    work();
    for (int i = 0; i < 2000; i++) {
        CHECK(pthread_mutex_lock(&lock) == 0);
        if (i % 500 == 0) CHECK(pthread_mutex_lock(&lock) == EDEADLK);
        sum++;
        CHECK(pthread_mutex_unlock(&lock) == 0 && pthread_rwlock_rdlock(&table) == 0 && pthread_rwlock_unlock(&table) == 0);
    }
    return 3;
}

int main(void) {
    signal(SIGUSR1, post);
    for (int round = 0; round < 300; round++) {
        thrd_t adder;
        pthread_t sleeper;
        void *ended;
        int result, word = 0;
        CHECK(thrd_create(&adder, add, NULL) == thrd_success && pthread_create(&sleeper, NULL, wait_for_ever, NULL) == 0);
        add(NULL);
        CHECK(thrd_join(adder, &result) == thrd_success && result == 3);
        CHECK(pthread_cancel(sleeper) == 0 && pthread_join(sleeper, &ended) == 0 && ended == PTHREAD_CANCELED);

        pthread_mutex_lock(&lock);
        CHECK(pthread_cond_timedwait(&never, &lock, &(struct timespec){1, 0}) == ETIMEDOUT);
        pthread_mutex_unlock(&lock);
        CHECK(syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL, NULL, 0) == -1 && errno == EAGAIN);
        CHECK(syscall(SYS_getpid) == getpid() && raise(SIGUSR1) == 0 && sem_wait(&posted) == 0);
        CHECK(usleep(100) == 0 && errno == EAGAIN);
        if (round % 30 == 0) {
            pid_t child = round % 60 ? vfork() : fork();
            if (child == 0) _exit(5);
            CHECK(status_of(child) == 5 << 8);
        }
        SIGRING_PROGRESS("<round> & \"so\"\ton");
    }
    // From here on, reading the clock through the vDSO faults.
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    CHECK(usleep(100) == 0);
    printf("%ld\n", sum);
    return 9;
}
