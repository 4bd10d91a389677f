// As preempted.go, in a library. Nothing of it is visible by name once it is loaded as a plug-in.
package main

/*
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

// Moves the sampler to its other signal.
static void single_out_sigurg(void) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	pthread_sigmask(SIG_BLOCK, &set, 0);
	pthread_sigmask(SIG_UNBLOCK, &set, 0);
}

// Asks the kernel, since the sampler answers for libc.
static int runs_on_the_interrupted_stack(int signal) {
	struct { unsigned long handler, flags, restorer, mask; } action;
	syscall(SYS_rt_sigaction, signal, 0, &action, sizeof action.mask);
	return action.handler > 1 && !(action.flags & SA_ONSTACK);
}
*/
import "C"
import (
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
)

//export run
func run(rounds C.double) {
	runtime.GOMAXPROCS(2)
	var done atomic.Bool
	go func() {
		for !done.Load() {
		}
	}()
	for i := 0; i < int(rounds); i++ {
		runtime.Gosched()
		runtime.GC()
	}
	done.Store(true)
	C.single_out_sigurg()
	signal.Ignore(syscall.SIGURG)
	if C.runs_on_the_interrupted_stack(C.SIGURG)+C.runs_on_the_interrupted_stack(C.SIGWINCH) > 0 {
		panic("a handler would overrun a goroutine's stack")
	}
	println("collected")
}

func main() {}
