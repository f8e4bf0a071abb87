package workflows

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.temporal.io/sdk/testsuite"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/step"
	"github.com/holdfast-vm/holdfast/internal/step/steptest"
)

// script notes the steps of a run, and fails those that it is told to, once each.
type script struct {
	*testsuite.TestWorkflowEnvironment
	mutex    sync.Mutex
	steps    []string
	failures map[string]fault.Class
}

func newScript(failures map[string]fault.Class) *script {
	hosts := []fleet.Target{{Name: "kvm", Kind: fleet.Libvirt}, {Name: "smart", Kind: fleet.SmartOS}}
	return &script{TestWorkflowEnvironment: steptest.NewEnvironment(Register, hosts...), failures: failures}
}

func answer[In, Out any](s *script, which step.Step[In, Out], reply func(In) Out) {
	steptest.Fake(s.TestWorkflowEnvironment, which, func(in In) (out Out, _ error) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.steps = append(s.steps, which.Name)
		if class, fails := s.failures[which.Name]; fails {
			delete(s.failures, which.Name)
			return out, class.Errorf("%s broke", which.Name)
		}
		if reply != nil {
			out = reply(in)
		}
		return out, nil
	})
}

func (s *script) run(workflowType string, input any) (steps string, result fleet.Result, ending string) {
	s.ExecuteWorkflow(workflowType, input)
	result, ending = steptest.Outcome[fleet.Result](s.TestWorkflowEnvironment)
	return strings.Join(s.steps, " "), result, ending
}

// vmScript answers every step of a VM, and returns the names of the volumes that were made.
func vmScript(plan step.VMPlan, failures map[string]fault.Class) (s *script, made *[]string) {
	s, made = newScript(failures), new([]string)
	answer(s, step.PlanVM, func(step.VMQuery) step.VMPlan { return plan })
	answer(s, step.CreateVolume, func(order step.Order) []step.Volume {
		for _, volume := range order.Volumes {
			*made = append(*made, volume.Name)
		}
		return order.Volumes
	})
	answer(s, step.RetireVolumes, func(step.Claim) []step.Volume { return []step.Volume{{Name: "old"}} })
	for _, simple := range []step.Step[step.Claim, step.None]{step.StartDomain, step.UndefineDomain, step.CutPower} {
		answer(s, simple, nil)
	}
	answer(s, step.ClaimDomain, nil)
	answer(s, step.ForgetVolumes, nil)
	answer(s, step.AwaitDevicePath, nil)
	answer(s, step.UploadImage, nil)
	answer(s, step.BuildCloudInitISO, nil)
	answer(s, step.DefineDomain, nil)
	answer(s, step.RestoreDomain, nil)
	answer(s, step.StopDomain, nil)
	answer(s, step.GrowDisk, nil)
	answer(s, step.AwaitGuest, nil)
	answer(s, step.ReadConsole, nil)
	answer(s, step.CondemnDomain, nil)
	answer(s, step.DeleteVolume, nil)
	return s, made
}

var (
	web      = fleet.VMRequest{Header: fleet.Header{Name: "web"}, VM: fleet.VM{Wait: fleet.WaitAddress, CloudInit: &fleet.CloudInit{}}}
	creation = step.VMPlan{Plan: fleet.Result{Action: fleet.Create}, Define: true, Start: true, Volumes: []step.NewVolume{
		{Volume: step.Volume{Disk: "root", Block: true, Origin: step.Origin{Digest: "d"}}}, {Volume: step.Volume{Disk: step.CloudInitDisk}},
	}}
	creationSteps = strings.Fields("PlanVM ClaimDomain CreateVolume AwaitDevicePath UploadImage BuildCloudInitISO DefineDomain StartDomain AwaitGuest")
)

func TestCreationIsUndoneUntilTheGuestStarts(t *testing.T) {
	for i, failing := range append(creationSteps, "")[1:] {
		s, _ := vmScript(creation, map[string]fault.Class{failing: fault.Failed})
		steps, result, _ := s.run(fleet.ApplyVM, web)
		want, status := strings.Join(creationSteps[:min(i+2, len(creationSteps))], " "), fleet.Done
		if failing == "AwaitGuest" {
			want, status = want+" ReadConsole", fleet.Failed
		} else if failing != "" {
			want, status = want+" CondemnDomain DeleteVolume UndefineDomain", fleet.Undone
		}
		if steps != want || result.Status != status || failing != "" && result.Error != failing+" broke" {
			t.Errorf("with %q failing: %s, and %+v", failing, steps, result)
		}
	}
}

func TestFailedUndoSaysWhatRemains(t *testing.T) {
	s, _ := vmScript(creation, map[string]fault.Class{"DefineDomain": fault.Failed, "DeleteVolume": fault.Denied})
	if steps, result, ending := s.run(fleet.ApplyVM, web); strings.Contains(steps, "UndefineDomain") || len(result.Remains) != 1 || ending != fleet.ErrorFailed {
		t.Errorf("%s, and %+v", steps, result)
	}
}

func TestInterruptedWriteGoesToAFreshVolume(t *testing.T) {
	s, made := vmScript(creation, map[string]fault.Class{"BuildCloudInitISO": fault.Interrupted})
	steps, result, _ := s.run(fleet.ApplyVM, web)
	if distinct := slices.Compact(slices.Sorted(slices.Values(*made))); len(distinct) != 3 || strings.Count(steps, "UploadImage") != 1 || result.Status != fleet.Done {
		t.Errorf("%s made %q, and %+v", steps, *made, result)
	}
}

func TestUpdateGoesBackUntilItCannot(t *testing.T) {
	update := step.VMPlan{
		Plan: fleet.Result{Action: fleet.Update}, Stop: true, Define: true, Start: true, Tidy: true,
		Grow: []step.Growth{{Disk: "root"}}, Former: step.DomainBackup{Running: true},
	}
	for failing, want := range map[string]string{
		"":            "DefineDomain StartDomain GrowDisk RetireVolumes DeleteVolume ForgetVolumes AwaitGuest done",
		"StartDomain": "DefineDomain StartDomain RestoreDomain StartDomain undone",
		"GrowDisk":    "DefineDomain StartDomain GrowDisk failed",
	} {
		s, _ := vmScript(update, map[string]fault.Class{failing: fault.Failed})
		if steps, result, _ := s.run(fleet.ApplyVM, web); fmt.Sprint(steps, " ", result.Status) != "PlanVM StopDomain "+want {
			t.Errorf("with %q failing: %s, and %+v", failing, steps, result)
		}
	}
}

func TestDataLossIsRefusedUnderTheLock(t *testing.T) {
	s, _ := vmScript(step.VMPlan{Plan: fleet.Result{Action: fleet.Update, DataLoss: true}, Define: true}, nil)
	if steps, _, ending := s.run(fleet.ApplyVM, web); steps != "PlanVM" || ending != fleet.ErrorRefused {
		t.Errorf("%s, and it ended as %q", steps, ending)
	}
}
