package histories

import (
	"bytes"
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/test/harness"
	"github.com/holdfast-vm/holdfast/workflows"
)

// noting is a replayer that notes which workflow types there are.
type noting struct {
	worker.WorkflowReplayer
	types []string
}

func (n *noting) RegisterWorkflowWithOptions(run any, options workflow.RegisterOptions) {
	n.types = append(n.types, options.Name)
	n.WorkflowReplayer.RegisterWorkflowWithOptions(run, options)
}

func load(t *testing.T, file string) *historypb.History {
	t.Helper()
	packed, err := os.ReadFile(file)
	harness.Check(t, err)
	text, err := gzip.NewReader(bytes.NewReader(packed))
	harness.Check(t, err)
	history, err := client.HistoryFromJSON(text, client.HistoryJSONOptions{})
	harness.Check(t, err)
	return history
}

func replay(history *historypb.History) (types []string, err error) {
	inner, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
	if err != nil {
		return nil, err
	}
	replayer := &noting{WorkflowReplayer: inner}
	workflows.Register(replayer)
	started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	err = replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
		worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}})
	return replayer.types, err
}

func TestEveryWorkflowTypeReplays(t *testing.T) {
	files, _ := filepath.Glob("testdata/*/*.json.gz")
	if len(files) == 0 {
		t.Fatal("there are no histories")
	}
	var recorded, registered []string
	for _, file := range files {
		history := load(t, file)
		recorded = append(recorded, history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
		var err error
		if registered, err = replay(history); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	for _, name := range registered {
		if !slices.Contains(recorded, name) {
			t.Errorf("%s has no recorded history", name)
		}
	}
}

func TestReplayNoticesAChangedStep(t *testing.T) {
	files, _ := filepath.Glob("testdata/*/vm-create-ApplyVM-*.json.gz")
	history := load(t, files[0])
	for _, event := range history.GetEvents() {
		if step := event.GetActivityTaskScheduledEventAttributes().GetActivityType(); step.GetName() == "DefineDomain" {
			step.Name = "SomethingElse"
		}
	}
	if _, err := replay(history); err == nil {
		t.Error("a history with another step replays")
	}
}
