package vms

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// census is what virsh says is on a host.
type census struct {
	domains []domain
	// volumes are paths.
	volumes      []string
	reservations []reservation
}

type domain struct {
	definition
	// live is what runs now, or the definition again.
	live               definition
	text               string
	running, autostart bool
}

type definition struct {
	Name      string       `xml:"name"`
	UUID      string       `xml:"uuid"`
	MemoryKiB int          `xml:"memory"`
	CPUs      int          `xml:"vcpu"`
	Drives    []drive      `xml:"devices>disk"`
	MACs      []macAddress `xml:"devices>interface>mac"`
}

type macAddress struct {
	Address string `xml:"address,attr"`
}

type drive struct {
	Device string `xml:"device,attr"`
	Serial string `xml:"serial"`
	Driver struct {
		Format string `xml:"type,attr"`
	} `xml:"driver"`
	Source struct {
		File   string `xml:"file,attr"`
		Device string `xml:"dev,attr"`
	} `xml:"source"`
}

func (d drive) path() string { return d.Source.File + d.Source.Device }

type reservation struct {
	MAC     string `xml:"mac,attr"`
	Address string `xml:"ip,attr"`
}

func (c census) domain(name string) *domain {
	if i := slices.IndexFunc(c.domains, func(d domain) bool { return d.Name == name }); i >= 0 {
		return &c.domains[i]
	}
	return nil
}

// virsh runs commands on one connection, and returns the output of each.
func virsh(t testing.TB, lab *harness.Lab, commands ...string) []string {
	t.Helper()
	const divider = "=-=-="
	var out []byte
	harness.Eventually(t, "the pools to be quiet", func() bool {
		var stderr bytes.Buffer
		command := exec.Command("virsh", "-q", "-c", lab.URI, strings.Join(commands, "; echo "+divider+"; "))
		command.Stderr = &stderr
		var err error
		out, err = command.Output()
		if strings.Contains(stderr.String(), "asynchronous jobs") {
			return false
		}
		if err != nil || stderr.Len() > 0 {
			t.Fatalf("%s: %v\n%s", command, err, &stderr)
		}
		return true
	})
	return strings.Split(string(out), divider)
}

func takeCensus(t testing.TB, lab *harness.Lab, pools []string) census {
	t.Helper()
	commands := []string{"list --all --name", "list --name", "list --all --autostart --name", "net-dumpxml default --inactive"}
	for _, pool := range pools {
		commands = append(commands, fmt.Sprintf("pool-refresh %s; vol-list %[1]s", pool))
	}
	out := virsh(t, lab, commands...)
	names, running, autostarted := strings.Fields(out[0]), strings.Fields(out[1]), strings.Fields(out[2])

	var network struct {
		Hosts []reservation `xml:"ip>dhcp>host"`
	}
	harness.Check(t, xml.Unmarshal([]byte(out[3]), &network))
	found := census{reservations: network.Hosts}
	for line := range strings.Lines(strings.Join(out[4:], "\n")) {
		if nameAndPath := strings.Fields(line); len(nameAndPath) == 2 {
			found.volumes = append(found.volumes, nameAndPath[1])
		}
	}
	found.domains = readDomains(t, lab, names)
	for i, name := range names {
		found.domains[i].running, found.domains[i].autostart = slices.Contains(running, name), slices.Contains(autostarted, name)
	}
	return found
}

func readDomains(t testing.TB, lab *harness.Lab, names []string) []domain {
	t.Helper()
	if len(names) == 0 {
		return nil
	}
	var commands []string
	for _, name := range names {
		commands = append(commands, "dumpxml --inactive "+name, "dumpxml "+name)
	}
	var domains []domain
	for pair := range slices.Chunk(virsh(t, lab, commands...), 2) {
		d := domain{text: strings.TrimSpace(pair[0])}
		harness.Check(t, xml.Unmarshal([]byte(pair[0]), &d.definition))
		harness.Check(t, xml.Unmarshal([]byte(pair[1]), &d.live))
		domains = append(domains, d)
	}
	return domains
}

// onHost prepares a program that opens the path. Only the lab sees its own block devices.
func onHost(lab *harness.Lab, path, program string, args ...string) *exec.Cmd {
	if strings.HasPrefix(path, "/dev/") {
		return lab.Command(program, args...)
	}
	return exec.Command(program, args...)
}

// imageInfo is what qemu-img makes of a volume's bytes.
type imageInfo struct {
	Format  string `json:"format"`
	Size    int    `json:"virtual-size"`
	Backing string `json:"full-backing-filename"`
}

func readImageInfo(lab *harness.Lab, path string) (info imageInfo, err error) {
	out, err := onHost(lab, path, "qemu-img", "info", "-U", "--output=json", path).CombinedOutput()
	if err != nil {
		return info, fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return info, json.Unmarshal(out, &info)
}
