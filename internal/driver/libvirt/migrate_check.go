package libvirt

import (
	"context"
	"errors"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// LacksMachine says why the host has no QEMU for a definition's kind of machine, or nothing.
func (h *Host) LacksMachine(ctx context.Context, definition *libvirtxml.Domain) (string, error) {
	return ask(ctx, h, func(l *golibvirt.Libvirt) (string, error) {
		emulator, arch, machine, kind := machineOf(definition)
		_, err := l.ConnectGetDomainCapabilities(emulator, arch, machine, kind, 0)
		if refusal, refused := errors.AsType[golibvirt.Error](err); refused && kindOf(err) == otherRefusal {
			return refusal.Message, nil
		}
		return "", err
	})
}

func machineOf(definition *libvirtxml.Domain) (emulator, arch, machine, kind []string) {
	return []string{definition.Devices.Emulator}, []string{definition.OS.Type.Arch}, []string{definition.OS.Type.Machine}, []string{definition.Type}
}

// LacksCPU says what the host's processor lacks of the named model in a definition, or nothing.
func (h *Host) LacksCPU(ctx context.Context, definition *libvirtxml.Domain) (string, error) {
	document, err := definition.CPU.Marshal()
	if err != nil {
		return "", err
	}
	return ask(ctx, h, func(l *golibvirt.Libvirt) (string, error) {
		emulator, arch, machine, kind := machineOf(definition)
		_, err := l.ConnectCompareHypervisorCPU(emulator, arch, machine, kind, document, uint32(golibvirt.ConnectCompareCPUFailIncompatible))
		if refusal, refused := errors.AsType[golibvirt.Error](err); refused && kindOf(err) == otherRefusal {
			return refusal.Message, nil
		}
		return "", err
	})
}

// Processor describes all that the host can pass through to a guest of a definition's kind.
func (h *Host) Processor(ctx context.Context, definition *libvirtxml.Domain) (string, error) {
	document, err := ask(ctx, h, func(l *golibvirt.Libvirt) (string, error) {
		emulator, arch, machine, kind := machineOf(definition)
		return l.ConnectGetDomainCapabilities(emulator, arch, machine, kind, 0)
	})
	if err != nil {
		return "", err
	}
	var offers libvirtxml.DomainCaps
	if err := offers.Unmarshal(document); err != nil || offers.CPU == nil {
		return "", err
	}
	var words []string
	for _, mode := range offers.CPU.Modes {
		if mode.Name != "host-model" {
			continue
		}
		for _, model := range mode.Models {
			words = append(words, model.Name)
		}
		for _, feature := range mode.Features {
			words = append(words, feature.Policy+":"+feature.Name)
		}
	}
	return strings.Join(words, " "), nil
}
