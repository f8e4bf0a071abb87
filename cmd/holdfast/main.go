// Command holdfast brings virtual machines to the state that a fleet file declares.
package main

import (
	"context"
	"os"

	"github.com/holdfast-vm/holdfast/internal/follow"
)

func main() {
	os.Exit(execute(follow.UntilSignal(context.Background()), os.Args[1:]))
}
