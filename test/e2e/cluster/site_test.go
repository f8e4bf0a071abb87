package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// site is a cluster and two hypervisors. The cluster and its users live in the first one's network namespace.
type site struct {
	kvm1, kvm2 *harness.Lab
	user       *harness.User
	database   string
	server     *harness.Process
	api        workflowservice.WorkflowServiceClient
	hosts      string
	// processes are all whose output counts as a log.
	processes []*harness.Process
	t         *testing.T
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{kvm1: harness.NewLab(t), kvm2: harness.NewLab(t), database: harness.Dir(t), t: t}
	s.user = s.kvm1.NewUser()
	s.user.Setenv("TEMPORAL_ADDRESS", "127.0.0.1:7233")
	s.startPostgres()
	s.user.Link("bin/temporal-sql-tool", harness.Build(t, "go.temporal.io/server/cmd/tools/sql"))
	for range 2 {
		harness.Output(t, s.user.Command("env", "SQL_HOST=127.0.0.1", "SQL_PORT=5432", "SQL_USER=postgres", "sh", harness.Checkout("packaging/compose/schema.sh")))
	}
	conn, err := grpc.NewClient("passthrough:///127.0.0.1:7233", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(s.kvm1.Dial))
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s.api = workflowservice.NewWorkflowServiceClient(conn)
	s.startServer()
	s.server.Await("the namespace", func() bool {
		_, _ = s.api.RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{Namespace: "default", WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour)})
		_, err := s.api.ListWorkflowExecutions(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Namespace: "default"})
		return err == nil
	})
	return s
}

func (s *site) startPostgres() {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(programs) == 0 {
		s.t.Fatal("PostgreSQL is not installed")
	}
	harness.Output(s.t, exec.Command("chown", "postgres", s.database))
	asPostgres := func(program string, args ...string) *exec.Cmd {
		command := s.kvm1.Command("setpriv", append([]string{"--reuid=postgres", "--regid=postgres", "--clear-groups", filepath.Join(programs[0], program)}, args...)...)
		command.Dir = s.database
		return command
	}
	harness.Output(s.t, asPostgres("initdb", "--no-sync", "--auth=trust", "--locale=C", "--encoding=UTF8", "data"))
	postgres := harness.Start(s.t, asPostgres("postgres", "-D", "data", "-k", s.database, "-c", "fsync=off", "-c", "shared_memory_type=mmap"))
	postgres.AwaitOutput("ready to accept connections")
	s.t.Cleanup(func() {
		postgres.Signal(syscall.SIGQUIT)
		postgres.Wait()
	})
}

func (s *site) startServer() {
	command := s.kvm1.Command(harness.Build(s.t, "go.temporal.io/server/cmd/server"),
		"--config-file", harness.Checkout("test/e2e/cluster/testdata/server.yaml"), "--allow-no-auth", "start")
	command.Dir = harness.Checkout("packaging/compose")
	s.server = harness.Start(s.t, command)
	s.processes = append(s.processes, s.server)
}

func (s *site) startWorker(flags ...string) *harness.Process {
	s.t.Helper()
	worker := s.user.Start(append([]string{"worker", "-f", "hosts.yaml", "--image-dir", s.user.Path("images")}, flags...)...)
	worker.AwaitOutput("worker started")
	s.processes = append(s.processes, worker)
	return worker
}

// count is how many runs a visibility query finds.
func (s *site) count(query string) int {
	reply, _ := s.api.CountWorkflowExecutions(s.t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Namespace: "default", Query: query})
	return int(reply.GetCount())
}

func (s *site) isRunning(id string) bool {
	return s.count(fmt.Sprintf("WorkflowId = %q AND ExecutionStatus = %q", id, enums.WORKFLOW_EXECUTION_STATUS_RUNNING)) > 0
}

func (s *site) get(path string) (status int, body string) {
	s.t.Helper()
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return s.kvm1.Dial(ctx, address) }
	response, err := (&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}).Get("http://127.0.0.1:9464" + path)
	harness.Check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Check(s.t, err)
	return response.StatusCode, string(text)
}

// needs skips a test that takes a program which Debian does not package.
func needs(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on the PATH; conda-forge has it", program)
	}
}
