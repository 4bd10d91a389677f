// Works, or has a library work, where the argument says: each is out of a preload library's usual sight.
#include "burn.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>

NAMED void work(void) { burn(400); }

static sem_t done;
static void on_timer(union sigval) { work(); sem_post(&done); }

static void call(void *library, const char *name) {
    CHECK(library);
    ((void (*)(double))dlsym(library, name))(400);
}

static void copy_library_to(int fd) { CHECK(sendfile(fd, open("liba.so", O_RDONLY), NULL, 1 << 20) > 0); }

// As libraries for huge pages do: the program's own code becomes anonymous memory.
static int move_code(struct dl_phdr_info *program, size_t, void *) {
    for (const ElfW(Phdr) *it = program->dlpi_phdr; it < program->dlpi_phdr + program->dlpi_phnum; it++) {
        if (it->p_type != PT_LOAD || !(it->p_flags & PF_X)) continue;
        size_t skip = it->p_vaddr % getpagesize(), size = skip + it->p_memsz;
        char *code = (char *)program->dlpi_addr + it->p_vaddr - skip;
        char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        __builtin___clear_cache(memcpy(copy, code, size), copy + size);
        CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
    }
    return 1;
}

int main(int, char **argv) {
    char path[64] = "./unpacked-XXXXXX";
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("deepbind")) call(dlopen("./libthread.so", RTLD_NOW | RTLD_DEEPBIND), "in_a_thread");
    if (IS("dlmopen")) call(dlmopen(LM_ID_NEWLM, "./libthread.so", RTLD_NOW), "in_a_thread");
    if (IS("timer")) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
        while (sem_wait(&done)) {}
    }
    if (IS("clone")) {
        pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) work(), _exit(0);
        return status_of(child);
    }
    if (IS("unwaited")) {
        signal(SIGCHLD, SIG_IGN);
        if (fork() == 0) work(), _exit(0);
        wait(NULL);
        usleep(200000);
    }
    if (IS("grandchild")) {
        // As sandboxes do it. Its id in the new namespace is another process's outside.
        pid_t child = syscall(SYS_clone, SIGCHLD | (getuid() == 0 ? CLONE_NEWPID : 0), 0, 0, 0, 0);
        if (child == 0 && (child = fork()) == 0) work(), _exit(0);
        _exit(status_of(child));
    }
    if (IS("deleted") || IS("undumpable")) {
        if (IS("undumpable")) prctl(PR_SET_DUMPABLE, 0);
        copy_library_to(mkstemp(path));
        closefrom(3);
        void *library = dlopen(path, RTLD_NOW);
        unlink(path);
        call(library, "run");
    }
    if (IS("memfd")) {
        int fd = memfd_create("unpacked", 0);
        copy_library_to(fd);
        sprintf(path, "/proc/self/fd/%d", fd);
        void *library = dlopen(path, RTLD_NOW);
        closefrom(3);
        call(library, "run");
    }
    if (IS("moved")) {
        dl_iterate_phdr(move_code, NULL);
        // A new library makes the handler read the maps again.
        ((void (*)(double))dlsym(dlopen("./liba.so", RTLD_NOW), "run"))(20);
        work();
    }
    if (IS("unloaded")) {
        // libc's own dlclose, as it uses for iconv's modules.
        int (*unload)(void *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "dlclose");
        void *first = dlopen("./libb.so", RTLD_NOW);
        ((void (*)(double))dlsym(first, "run"))(20);
        unload(first);
        call(dlopen("./liba.so", RTLD_NOW), "run");
    }
    if (IS("plain")) work();
}
