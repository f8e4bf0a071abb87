package harness

import (
	"io"
	"math/rand/v2"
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

// bootSector is a whole guest, which costs no processor time and writes
// nothing: it sleeps until the ACPI power button is pressed, then powers off.
var bootSector = []byte{
	0xfb,                                     // sti
	0xba, 0x02, 0x06, 0xb8, 0x00, 0x01, 0xef, // out PM1_EN, PWRBTN_EN
	0xf4,                   // hlt
	0xba, 0x00, 0x06, 0xed, // in PM1_STS
	0xf6, 0xc4, 0x01, 0x74, 0xf6, // back to hlt unless PWRBTN_STS
	0xba, 0x04, 0x06, 0xb8, 0x00, 0x20, 0xef, // out PM1_CNT, SLP_EN
	0xeb, 0xfe, // jmp $
}

// IdleGuest returns a raw image that boots at once and does nothing. It holds
// so many bytes of data, which differ by variant, and then zeros.
func IdleGuest(variant byte, data, size int) []byte {
	raw := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{variant}).Read(raw[512:data])
	copy(raw, bootSector)
	raw[510], raw[511] = 0x55, 0xaa
	return raw
}
