package logging

import (
	"io"
	"os"
)

// Bounded is a log file that moves its lines to NAME.1 whenever it has grown
// by Limit bytes. It copies and truncates, so that the process's standard
// error, which appends to the same file, follows along.
type Bounded struct {
	// File is open for reading and appending.
	File  *os.File
	Limit int64
}

func (b Bounded) Write(line []byte) (int, error) {
	if info, err := b.File.Stat(); err == nil && info.Size() >= b.Limit {
		if older, err := os.OpenFile(b.File.Name()+".1", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
			// With no room for the copy, the old lines are the ones to lose.
			_, _ = io.Copy(older, io.NewSectionReader(b.File, 0, info.Size()))
			_ = older.Close()
		}
		if err := b.File.Truncate(0); err != nil {
			return 0, err
		}
	}
	return b.File.Write(line)
}

// Sync does nothing: lines are not buffered.
func (Bounded) Sync() error { return nil }
