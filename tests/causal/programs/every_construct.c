// Goes through OpenMP's constructs, and prints a sum that depends on each. As a library it has the same `main`.
#include <omp.h>
#include <sigring.h>
#include <stdio.h>

void spin(long steps);

static long sum;

static void orphaned(void) {
#pragma omp for schedule(dynamic) ordered
    for (int i = 0; i < 8; i++) {
#pragma omp ordered
        sum = sum * 3 % 1000003 + i;
    }
#pragma omp barrier
}

int main(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    orphaned();
    for (int round = 0; round < 300; round++) {
        long part = 0;
#pragma omp parallel num_threads(2)
        {
            int copied;
            spin(1000000 * omp_get_thread_num());
            orphaned();
#pragma omp single copyprivate(copied)
            copied = round;
#pragma omp critical
            part += copied;
#pragma omp barrier
            omp_set_lock(&lock), part++, omp_unset_lock(&lock);
#pragma omp barrier
#pragma omp single
            {
#pragma omp task firstprivate(copied) shared(part)
                part += copied;
#pragma omp taskwait
#pragma omp taskloop shared(part)
                for (int i = 0; i < 10; i++) __atomic_fetch_add(&part, i, __ATOMIC_RELAXED);
            }
        }
#pragma omp parallel for schedule(dynamic, 3) num_threads(2)
        for (int i = 5; i < 50; i += 2) __atomic_fetch_add(&part, i, __ATOMIC_RELAXED);
#pragma omp parallel sections num_threads(2)
        {
            part++;
#pragma omp section
            sum++;
        }
#pragma omp parallel num_threads(2) reduction(task, + : part)
#pragma omp task in_reduction(+ : part)
        part += 7;
        sum += part;
        SIGRING_PROGRESS("round");
    }
    printf("%ld\n", sum);
    return 0;
}
