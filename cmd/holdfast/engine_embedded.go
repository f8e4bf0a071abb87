//go:build (linux || darwin) && !noengine

package main

import "github.com/holdfast-vm/holdfast/internal/engine/daemon"

var runEngine = daemon.Run
