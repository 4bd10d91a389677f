// Threads that live in the locks of malloc, the loader and the C++ unwinder, while another forks.
#include "burn.h"
#include <dlfcn.h>
#include <stdexcept>
#include <thread>

template <typename Work> std::thread repeat(Work work) {
    return std::thread([=] { for (double end = cpu_ms() + 150; cpu_ms() < end;) work(); });
}

int main() {
    std::thread threads[] = {
        repeat([] { for (int i = 1; i < 200; i++) { void *volatile block = malloc(i * 999); free(block); } }),
        repeat([] { CHECK(dlclose(dlopen("./liba.so", RTLD_NOW)) == 0); }),
        repeat([] { try { throw std::runtime_error("again"); } catch (const std::exception &) {} }),
        repeat([] { pid_t child = fork(); if (child == 0) _exit(0); CHECK(status_of(child) == 0); }),
        repeat([] { std::thread([] { pthread_exit(nullptr); }).join(); }),
    };
    for (auto &thread : threads) thread.join();
    puts("survived");
}
