package harness

import "fmt"

// InstallSmartOS puts the stand-in vmadm and imgadm on the user's PATH, and returns the directory of their state.
func (u *User) InstallSmartOS() string {
	u.t.Helper()
	dir, program := Dir(u.t), Build(u.t, "./test/standin/smartos/program")
	for _, name := range []string{"vmadm", "imgadm"} {
		WriteFile(u.t, u.Path("bin/"+name), fmt.Sprintf("#!/bin/sh\nexec '%s' '%s' %s \"$@\"\n", program, dir, name), 0o755)
	}
	return dir
}
