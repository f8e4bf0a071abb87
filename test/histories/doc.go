// Package histories replays recorded runs against today's workflows, so that
// work which is running when holdfast is upgraded can go on.
package histories
