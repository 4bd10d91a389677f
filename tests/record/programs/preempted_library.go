// As preempted.go, in a library. Nothing of it is visible by name once it is loaded as a plug-in.
package main

import "C"
import "runtime"

//export run
func run(rounds C.double) {
	runtime.GOMAXPROCS(2)
	go func() {
		for {
		}
	}()
	for range int(rounds) {
		runtime.Gosched()
		runtime.GC()
	}
	println("collected")
}

func main() {}
