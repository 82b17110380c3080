// Fills its GPU through cgo, prints the MiB that it got, and starts a child.
package main

// #include <cuda.h>
import "C"

import (
	"fmt"
	"os/exec"
	"runtime"
)

func main() {
	runtime.LockOSThread()
	var context C.CUcontext
	var address C.CUdeviceptr
	C.cuInit(0)
	C.cuDevicePrimaryCtxRetain(&context, 0)
	C.cuCtxSetCurrent(context)
	taken := 0
	for C.cuMemAlloc_v2(&address, 32<<20) == C.CUDA_SUCCESS {
		taken += 32
	}
	output, _ := exec.Command("echo", "child").Output()
	fmt.Println(taken, string(output))
}
