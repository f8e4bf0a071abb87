package fleetfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAddressOfAPeerIsReplacedOnlyWhereItCanBe(t *testing.T) {
	const script = `cloud_init: {user_data: "#!/bin/sh\n%s"}`
	for entry, want := range map[string]string{
		"after: [db], " + fmt.Sprintf(script, "{{vms.db-2.address}}"):                                                     "",
		`after: [db], cloud_init: {user_data: "#cloud-config\na: {{vms.db-1.address}}"}`:                                  "",
		`cloud_init: {user_data: "## template: jinja\n#!/bin/sh\n{{vms.x.address}}"}`:                                     "",
		"after: [db], " + fmt.Sprintf(script, "{{vms.db.address}}"):                                                       "names no one VM",
		"after: [db], " + fmt.Sprintf(script, "{{vms.db-3.address}}"):                                                     "names no one VM",
		"after: [db-1], " + fmt.Sprintf(script, "{{vms.db-2.address}}"):                                                   "reaches the guest as it is",
		"after: [db], " + fmt.Sprintf(script, "{{ vms.db-1.address }}"):                                                   "reaches the guest as it is",
		"after: [db], " + fmt.Sprintf(script, "{{vms.db-1.ip}}"):                                                          "reaches the guest as it is",
		`after: [db], disks: [{name: a, image: debian-12}], seed: {files: [{path: /a, content: "{{vms.db-1.address}}"}]}`: "only in a VM's cloud_init",
	} {
		path := filepath.Join(t.TempDir(), "fleet.yaml")
		if err := os.WriteFile(path, []byte("vms: {db: {count: 2}, web: {"+entry+"}}"), 0o600); err != nil {
			t.Fatal(err)
		}
		said := ""
		if file, err := Load(path); err != nil {
			said = err.Error()
		} else if len(file.Warnings()) > 0 {
			said = file.Warnings()[0].Message
		}
		if !strings.Contains(said, want) || (said == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", entry, said, want)
		}
	}
}

func TestInheritedTextIsCheckedUnlessAnEntryHasItsOwn(t *testing.T) {
	const (
		peer   = `cloud_init: {user_data: "#!/bin/sh\n{{vms.db.address}}"}`
		none   = `cloud_init: {user_data: "#!/bin/sh\n"}`
		warned = "{{vms.db.address}} reaches the guest as it is"
	)
	for _, c := range []struct{ defaults, entry, want string }{{peer, "", warned}, {peer, none, ""}, {none, peer, warned}, {none, "", ""}} {
		file, err := Parse("fleet.yaml", fmt.Appendf(nil, "defaults: {%s}\nvms: {web: {%s}}", c.defaults, c.entry))
		if err != nil {
			t.Fatal(err)
		}
		said := ""
		for _, warning := range file.Warnings() {
			said += warning.Message
		}
		if said != c.want {
			t.Errorf("%+v: got %q", c, said)
		}
	}
}
