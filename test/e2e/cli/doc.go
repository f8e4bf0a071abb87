// Package cli tests the commands around apply, the embedded engine, its UI and the package.
package cli
