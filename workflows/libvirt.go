package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func libvirtKind() hostKind {
	return hostKind{
		survey: surveyLibvirt, child: libvirtChild, list: listLibvirt,
		register: func(add func(string, any)) {
			add(fleet.ApplyVM, applyVM)
			add(fleet.DestroyVM, destroyVM)
			add(provideBaseType, provideBase)
			registerFoundations(add)
		},
	}
}

func surveyLibvirt(ctx workflow.Context, s survey) ([]job, error) {
	vms, err := firstCall(ctx, s.host, step.SurveyVMs, "fleet "+s.spec.Fleet, step.VMSurvey{Spec: s.spec, Destroy: s.destroy, Prune: s.prune})
	if err != nil {
		return nil, err
	}
	jobs, err := surveyFoundations(ctx, s)
	for _, vm := range vms {
		jobs = append(jobs, job(vm))
	}
	return jobs, err
}

func libvirtChild(spec fleet.Spec, j job, header fleet.Header) (string, request) {
	switch {
	case j.Plan.Kind != fleet.KindVM:
		return foundationChild(spec, j, header)
	case j.Plan.Action == fleet.Destroy:
		return fleet.DestroyVM, fleet.VMRequest{Header: header, VM: fleet.VM{Host: j.Plan.Host}}
	}
	member := spec.Member(j.Entry, slices.Index(fleet.Names(j.Entry, spec.VMs[j.Entry].Count), j.Plan.Name)+1)
	member.Header, member.Host = header, j.Plan.Host
	return fleet.ApplyVM, member
}

func listLibvirt(ctx workflow.Context, host fleet.Target, spec fleet.Spec) ([]fleet.Resource, error) {
	vms, err := firstCall(ctx, host, step.ListVMs, "VMs", spec.Fleet)
	if err != nil {
		return nil, err
	}
	foundations, err := listFoundations(ctx, host, spec)
	return append(vms, foundations...), err
}
