package starter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/starter"
)

func connect() *starter.Client {
	temporal, err := client.Dial(client.Options{HostPort: os.Getenv("TEMPORAL_ADDRESS")})
	if err != nil {
		log.Fatal(err)
	}
	text, err := os.ReadFile(os.Getenv("HOLDFAST_KEY_FILE"))
	if err != nil {
		log.Fatal(err)
	}
	keys, err := fleet.ParseKeyring(string(text))
	if err != nil {
		log.Fatal(err)
	}
	return starter.New(temporal, keys)
}

var shop = fleet.Request{Spec: fleet.Spec{Fleet: "shop", VMs: map[string]fleet.VM{
	"web": {
		Host: "kvm1", Count: new(3), Memory: 2 * fleet.GiB,
		Disks:     []fleet.Disk{{Name: "root", Image: "debian-12", Size: 10 * fleet.GiB}},
		CloudInit: &fleet.CloudInit{UserData: fleet.NewSecret("#cloud-config\npackages: [nginx]\n")},
	},
}}}

func ExampleClient_Plan() {
	report, err := connect().Plan(context.Background(), shop)
	if errors.Is(err, starter.ErrRefused) {
		fmt.Println("the plan is refused:", err)
	}
	for _, resource := range report.Resources {
		fmt.Println(resource.Action, resource.Name, resource.Restart)
	}
}

// This waits ten minutes, and then has the unfinished VMs undone.
func ExampleClient_Apply() {
	ctx := context.Background()
	run, err := connect().Apply(ctx, shop)
	if err != nil {
		log.Fatal(err)
	}
	time.AfterFunc(10*time.Minute, func() { _ = run.Cancel(ctx) })
	report, err := run.Wait(ctx)
	for _, resource := range report.Resources {
		fmt.Println(resource.Name, resource.Status, resource.Addresses, resource.Error)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleRun_Progress() {
	ctx := context.Background()
	run, err := connect().Destroy(ctx, shop)
	if err != nil {
		log.Fatal(err)
	}
	progress, err := run.Progress(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, resource := range progress.Resources {
		if step := resource.Step; step != nil {
			fmt.Println(resource.Result.Name, step.Name, step.Attempt, step.LastFailure)
		}
	}
}
