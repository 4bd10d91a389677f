// Runs a command beside a progress point, so that `sigring causal` experiments on it. This process is
// always in a target of its own, so some experiments keep every thread of the command pausing.
#include <sigring.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int status;
    pid_t child = fork();
    if (child == 0) execvp(argv[1], argv + 1), _exit(127);
    while (waitpid(child, &status, WNOHANG) == 0) {
        usleep(400);
        SIGRING_PROGRESS("tick");
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
