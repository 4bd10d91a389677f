// Labels of nested scopes, handed on to another thread.
#include <ctime>
#include <sigring_std.hpp>
#include <thread>

#include "check.h"

static void burn() {
    for (const auto end = std::clock() + CLOCKS_PER_SEC / 10; std::clock() < end;)
        for (volatile int step = 0; step < 5000000; step++) {}
}

static void labelled() { burn(); }
static void handed_on() { burn(); }
static void unlabelled() { burn(); }

int main() {
    sigring_labels refused;
    const sigring_label no_value = {"key", nullptr};
    GIVES(NULL, sigring_labels_init(&refused, &no_value, 1));

    sigring::sampler sampler;
    {
        const sigring::labels::scope outer(sigring::labels({{"endpoint", "/hidden"}}));
        const sigring::labels::scope inner(sigring::labels({{"endpoint", "/login"}, {"table", "users"}}));
        labelled();
        std::thread([labels = sigring::labels::current()] {
            const sigring::labels::scope same(labels);
            handed_on();
        }).join();
    }
    unlabelled();
    sampler.stop("cpu.pb.gz");
    puts("passed");
}
