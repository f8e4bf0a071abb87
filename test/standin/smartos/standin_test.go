package smartos

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// recorded reads what was recorded from the real vmadm. Those files belong to other projects, and are not in the repository.
func recorded(t *testing.T, name string, into any) {
	t.Helper()
	text, err := os.ReadFile(harness.Checkout("../shared/facts", name))
	if err != nil {
		t.Skipf("the recording %s is not beside the checkout", name)
	}
	harness.Check(t, json.Unmarshal(text, into))
}

func run(t *testing.T, h Host, payload string, args ...string) Reply {
	t.Helper()
	reply, err := h.Run(append([]string{"vmadm"}, args...), strings.NewReader(payload))
	harness.Check(t, err)
	return reply
}

func TestVerdictsAreTheRecordedOnes(t *testing.T) {
	var recording struct {
		Host  struct{ Images map[string]Object }
		Cases []struct {
			Name, Message string
			Args          []string
			Payload       json.RawMessage
			Exit          int
			Errors        Object
		}
	}
	recorded(t, "vmadm-validate-cases.json", &recording)
	h := Host(t.TempDir())
	harness.Check(t, h.Edit(func(s *State) { s.Installed = recording.Host.Images }))
	for _, c := range recording.Cases {
		reply, errors := run(t, h, string(c.Payload), c.Args...), Object{}
		same := reply.Code == c.Exit && reply.Stdout == "" && (c.Exit == 0 && reply.Stderr == c.Message || json.Unmarshal([]byte(reply.Stderr), &errors) == nil)
		for key, want := range c.Errors {
			same = same && slices.Equal(slices.Sorted(strings.SplitSeq(str(errors[key]), ",")), slices.Sorted(strings.SplitSeq(str(want), ",")))
		}
		if !same {
			t.Errorf("%s: got %+v, want exit %d %s%v", c.Name, reply, c.Exit, c.Message, c.Errors)
		}
	}
}

func TestPropertiesAreTheRecordedOnes(t *testing.T) {
	var table struct{ Properties map[string]Object }
	recorded(t, "vmadm-properties.json", &table)
	for name, want := range table.Properties {
		for brand := range brandLetters {
			if kind, actions := property(strings.Replace(name, ".*", "", 1), brand); kind != want["type"] || actions != str(want[brand]) {
				t.Errorf("%s on %s: got %s %q, want %v", name, brand, kind, actions, want)
			}
		}
	}
}

const (
	id      = "219a9a72-9072-43f9-d706-c375afa93b7f"
	oneDisk = `{"uuid":"` + id + `","brand":"bhyve","alias":"bhyvetest","hostname":"bhyvetest","bootrom":"uefi","cpu_cap":200,
"max_physical_memory":2042,"quota":5,"flexible_disk_size":10496,"vnc_port":0,"zfs_root_compression":"lz4","resolvers":["2001:db8::1","10.0.0.1"],
"tags":{"managed":true},"disks":[{"boot":true,"model":"virtio","size":10240,"compression":"lz4","uuid":"b49a2e09-1159-c35a-c6a4-a049d6f648f0"}],
"nics":[{"mac":"00:22:06:03:10:46","nic_tag":"trunk","model":"virtio","mtu":9000,"vlan_id":110,"ips":["10.0.0.46/24","2001:db8::46/64"],"gateways":["10.0.0.1"]}]}`
)

func TestZoneReadsBackAsARealOneDid(t *testing.T) {
	var want, got Object
	recorded(t, "vmadm-get-bhyve.json", &want)
	h := Host(t.TempDir())
	run(t, h, oneDisk, "create")
	harness.Check(t, json.Unmarshal([]byte(run(t, h, "", "get", id).Stdout), &got))
	for key, value := range got {
		if key != "boot_timestamp" && key != "limit_priv" && !reflect.DeepEqual(value, want[key]) {
			t.Errorf("%s: got %v, want %v", key, value, want[key])
		}
	}
}

func TestRefusalsAndTheirOrder(t *testing.T) {
	h := Host(t.TempDir())
	const disk = `"add_disks":[{"model":"virtio","size":4096}]`
	for _, step := range []struct {
		command, payload string
		code             int
		text             string
	}{
		{"create", oneDisk, 0, "Successfully created"},
		{"create", oneDisk, 1, "already exists"},
		{"update " + id, "{" + disk + "}", 1, `updates to disks are only allowed when state is "stopped", currently: running (running)`},
		{"update " + id, `{"vcpu":2,"brand":"kvm","com1":"x"}`, 0, "Successfully updated"},
		{"update " + id, `{"vnc_port":0}`, 1, "watchForChanges"},
		{"get " + id, "", 0, `"com1": "/dev/zconsole"`},
		{"stop " + id, "", 0, "Successfully completed stop"},
		{"get " + id, "", 0, `"autoboot": false`},
		{"update " + id, `{"flexible_disk_size":20000,` + disk + "}", 1, "out of space"},
		{"update " + id, `{"flexible_disk_size":20000}`, 0, ""},
		{"update " + id, "{" + disk + "}", 0, ""},
		{"update " + id, "{" + disk + "}", 0, ""},
		{"get " + id, "", 0, "/disk2"},
		{"update " + id, `{"update_disks":[{"path":"disk0","boot":true}]}`, 134, ""},
		{"get bhyvetest", "", 2, "Invalid or missing UUID"},
	} {
		if reply := run(t, h, step.payload, strings.Fields(step.command)...); reply.Code != step.code || !strings.Contains(reply.Stdout+reply.Stderr, step.text) {
			t.Fatalf("%s %s: got %+v, want exit %d and %q", step.command, step.payload, reply, step.code, step.text)
		}
	}
}
