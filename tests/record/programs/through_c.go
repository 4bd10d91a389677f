// Spins in Go, and in C that a goroutine calls.
package main

/*
#include <time.h>
__attribute__((noinline)) static long cpu_ms(void) { return clock() / 1000; }
__attribute__((noinline)) static void in_c(void) {
	for (long end = cpu_ms() + 300; cpu_ms() < end;)
		for (int i = 0; i < 400000; i++) __asm__ volatile("");
}
*/
import "C"

//go:noinline
func leaf(sum uint64) uint64 {
	for i := uint64(0); i < 400000; i++ {
		sum = sum*31 + i
	}
	return sum
}

//go:noinline
func inGo() (sum uint64) {
	for end := C.cpu_ms() + 300; C.cpu_ms() < end; {
		sum = leaf(sum)
	}
	return
}

//go:noinline
func callsC() { C.in_c() }

func main() {
	inGo()
	callsC()
}
