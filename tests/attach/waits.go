// waits idle|busy: a Go program that is linked to libc, as one that uses CUDA is.
package main

// #include <unistd.h>
import "C"

import (
	"io"
	"os"
)

var garbage []byte

func main() {
	C.getpid()
	if os.Args[1] == "busy" {
		go func() {
			for {
				garbage = make([]byte, 1<<16)
			}
		}()
	}
	os.Stdout.WriteString("ready\n")
	io.ReadAll(os.Stdin)
	os.Stdout.WriteString("unharmed\n")
}
