//go:build (linux || darwin) && !noengine

package server_test

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/holdfast-vm/holdfast/internal/engine"
	"github.com/holdfast-vm/holdfast/internal/engine/database"
	"github.com/holdfast-vm/holdfast/internal/engine/server"
	"github.com/holdfast-vm/holdfast/internal/logging"
)

// load is a tree of workflows whose steps do nothing, so that all of its time is Temporal's.
type load struct{ Children, AtOnce, Steps int }

func runLoad(ctx workflow.Context, l load) (err error) {
	steps := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{TaskQueue: "host", StartToCloseTimeout: 10 * time.Minute, HeartbeatTimeout: 15 * time.Second})
	if l.Children == 0 {
		for i := 0; i < l.Steps && err == nil; i++ {
			err = workflow.ExecuteActivity(steps, "step", make([]byte, 512)).Get(ctx, nil)
		}
		return err
	}
	started, lanes := 0, workflow.NewWaitGroup(ctx)
	for range l.AtOnce {
		lanes.Go(ctx, func(ctx workflow.Context) {
			for started < l.Children && err == nil {
				started++
				if failed := workflow.ExecuteChildWorkflow(ctx, runLoad, load{Steps: l.Steps}).Get(ctx, nil); failed != nil {
					err = failed
				}
			}
		})
	}
	lanes.Wait(ctx)
	return err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkServer(b *testing.B) {
	server.TuneRuntime()
	dir := engine.Dir(b.TempDir())
	secrets, err := dir.MakeCredentials()
	check(b, err)
	db, err := database.Open(b.Context(), dir.Path(engine.DatabaseFile), server.Schemas())
	check(b, err)
	log := logging.JSON(os.Stderr, zap.ErrorLevel)
	address, err := server.Start(b.Context(), server.Options{Database: dir.Path(engine.DatabaseFile), Flush: db.Flush, TLS: secrets.TLS, Logger: log})
	check(b, err)
	temporal, err := client.Dial(client.Options{HostPort: address, Logger: logging.SDK(log), ConnectionOptions: secrets.Connection(), WorkerHeartbeatInterval: -1})
	check(b, err)
	defer temporal.Close()
	workflows := worker.New(temporal, "workflows", worker.Options{MaxConcurrentWorkflowTaskPollers: 8, DeadlockDetectionTimeout: time.Minute})
	workflows.RegisterWorkflow(runLoad)
	steps := worker.New(temporal, "host", worker.Options{DisableWorkflowWorker: true, MaxConcurrentActivityTaskPollers: 4})
	steps.RegisterActivityWithOptions(func(context.Context, []byte) error { return nil }, activity.RegisterOptions{Name: "step"})
	for _, w := range []worker.Worker{workflows, steps} {
		check(b, w.Start())
		defer w.Stop()
	}
	for _, l := range []load{{Steps: 100}, {Children: 50, AtOnce: 1}, {Children: 50, AtOnce: 16, Steps: 8}} {
		b.Run(fmt.Sprintf("children=%d/steps=%d", l.Children, l.Steps), func(b *testing.B) {
			before := cpuTime(b)
			for b.Loop() {
				run, err := temporal.ExecuteWorkflow(b.Context(), client.StartWorkflowOptions{TaskQueue: "workflows"}, runLoad, l)
				check(b, err)
				check(b, run.Get(b.Context(), nil))
			}
			units := float64(b.N * max(l.Children, 1) * max(l.Steps, 1))
			b.ReportMetric(b.Elapsed().Seconds()*1000/units, "ms/unit")
			b.ReportMetric((cpuTime(b)-before).Seconds()*1000/units, "cpu-ms/unit")
		})
	}
}
