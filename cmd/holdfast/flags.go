package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast-vm/holdfast/internal/fleetfile"
)

const defaultFile = "fleet.yaml"

// fileFlag adds -f, and returns where the fleet file's path will be.
func fileFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("file", "f", cmp.Or(os.Getenv("HOLDFAST_FILE"), defaultFile), "the fleet file, or - for standard input")
	cobra.CheckErr(cmd.MarkFlagFilename("file", "yaml", "yml", "json"))
	return path
}

// jsonFlag adds --json. When such a command returns an error other than an
// exitCode, {"ok": false, "error": …} is printed for it.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print one JSON object, also on failure")
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// noArguments catches the commonest slip, a fleet file given without -f.
func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("file") != nil:
		return fmt.Errorf("%s takes no arguments; name a fleet file with -f %s", cmd.Name(), args[0])
	default:
		return fmt.Errorf("%s takes no arguments", cmd.Name())
	}
}

// completeNames completes arguments from the fleet file alone, so that Tab starts no engine.
func completeNames(path *string, names func(*fleetfile.File) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, given []string, _ string) ([]string, cobra.ShellCompDirective) {
		if *path == "-" {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		file, err := fleetfile.Outline(*path)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.DeleteFunc(names(file), func(name string) bool { return slices.Contains(given, name) }), cobra.ShellCompDirectiveNoFileComp
	}
}
