// Client is another service, in a module of its own: client apply|destroy.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.temporal.io/sdk/client"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/starter"
)

func main() {
	ctx := context.Background()
	temporal, err := client.DialContext(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	holdfast := starter.New(temporal, nil)
	begin := holdfast.ApplyVM
	if os.Args[1] == "destroy" {
		begin = holdfast.DestroyVM
	}
	run, err := begin(ctx, fleet.VMRequest{
		Header: fleet.Header{Name: "tenant"},
		VM:     fleet.VM{Host: "kvm2", State: fleet.Stopped, Disks: []fleet.Disk{{Name: "main", Size: fleet.GiB}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Action, result.Status)
}
