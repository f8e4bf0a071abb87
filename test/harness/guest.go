package harness

import (
	"io"
	"net"
	"strings"
	"time"
)

// Shell runs a script in the tiny guest at that address, and returns all that it printed, trimmed.
// It waits for a guest that has a lease but has not yet taken up the address.
func (l *Lab) Shell(address, script string) string {
	l.t.Helper()
	var conn net.Conn
	Eventually(l.t, "the shell of "+address, func() bool {
		conn, _ = l.Dial(l.t.Context(), net.JoinHostPort(address, "23"))
		return conn != nil
	})
	defer conn.Close()
	Check(l.t, conn.SetDeadline(time.Now().Add(Patience)))
	_, err := io.WriteString(conn, "{\n"+script+"\n} 2>&1; exit\n")
	Check(l.t, err)
	out, err := io.ReadAll(conn)
	Check(l.t, err)
	return strings.TrimSpace(string(out))
}
