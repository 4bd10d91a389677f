// A plug-in whose workers make tasks while `dlopen` still runs.
static int tasks, entries;

__attribute__((constructor)) static void start(void) {
#pragma omp parallel num_threads(2)
#pragma omp task
    __atomic_fetch_add(&tasks, 1, __ATOMIC_RELAXED);
}

// It ends in a jump to the runtime.
void enter(void) {
#pragma omp critical
    entries++;
}

long sum(void) {
    long total = 0;
#pragma omp parallel for reduction(+ : total) num_threads(2)
    for (int i = 0; i < 100; i++) total += i;
    return tasks == 2 ? total : -1;
}
