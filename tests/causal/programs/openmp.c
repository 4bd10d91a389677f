// Shapes on OpenMP: an unbalanced region, and unequal tasks.
#include "shapes.h"

int omp_get_thread_num(void);

int main(int argc, char **argv) {
    begin(argc, argv);
    for (; IS("region"); end_round()) {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num()) key(4000); else spare(1000);
    }
#pragma omp parallel num_threads(2)
#pragma omp single
    for (;; end_round()) {
#pragma omp task
        key(3000);
        spare(1000);
#pragma omp taskwait
        between(500);
    }
}
