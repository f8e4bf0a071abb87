// Package vms tests the holdfast binary against a real libvirtd and real guests.
package vms
