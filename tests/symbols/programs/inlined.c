// The tests know these line numbers.
typedef struct { long a, b; } pair;
static volatile pair sink;
static inline __attribute__((always_inline)) void leaf(void) {
    __asm__ volatile("spot: nop");
}
__attribute__((noinline)) static void outer(void) {
    sink.a = 1;
    leaf();
    sink.b = 2;
}
int main(void) { outer(); }
