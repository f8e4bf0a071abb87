package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() { register(newManualCommand) }

// newManualCommand serves packagers. SOURCE_DATE_EPOCH sets the pages' date.
func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "manual DIR",
		Short:   "Write a man page for each command",
		Example: "  holdfast manual /usr/local/share/man/man1",
		Hidden:  true,
		Args:    oneArgument("a directory"),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag = true
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "holdfast", Manual: "holdfast manual"}, args[0])
		},
	}
}
