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
	for range 50 {
		runtime.Gosched()
		runtime.GC()
	}
	println("collected")
}
