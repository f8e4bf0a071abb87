package salt

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

func TestImportedStatesApply(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t)
	user := lab.NewUser()
	user.InstallSmartOS()
	state, err := os.ReadFile(harness.Checkout("examples/late-zvol.sls"))
	harness.Check(t, err)
	user.Write("vm.sls", strings.Replace(string(state), "/srv/images/guest.raw", user.Write("guest.raw", string(harness.IdleGuest(0, mib, mib))), 1))
	for _, source := range []string{"vm.sls", harness.Checkout("examples/bhyve.sls")} {
		user.Write("fleet.yaml", user.Run("import", "salt", source).Expect(0).Stdout)
		user.Run("validate").Expect(0)
		user.Run("apply").Expect(0, "1 created")
		user.Run("plan", "--exit-code").Expect(0)
	}
	equal(t, "the VM", lab.Virsh("domstate", "foo"), "running")
	user.Run("list").Expect(0, "bhyvetest", "running", "14 GiB")
}
