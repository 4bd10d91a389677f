// Each collection has to stop a loop that only a SIGURG can stop.
package main

import "C"
import "runtime"

func main() {
	runtime.GOMAXPROCS(2)
	go func() {
		for {
		}
	}()
	for i := 0; i < 50; i++ {
		runtime.Gosched()
		runtime.GC()
	}
	println("collected")
}
