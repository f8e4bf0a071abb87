// Package bench measures holdfast beside the tools that people use today.
// `make bench` runs it, and docs/performance.md has the figures.
package bench
