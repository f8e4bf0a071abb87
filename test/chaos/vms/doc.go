// Package vms injects faults into the creation, update and destruction of
// libvirt VMs, and judges what is left with virsh and qemu-img alone.
//
// HOLDFAST_LONG=1 runs every fault at every step, where the default is a slice.
// HOLDFAST_SEED changes each choice that is left to chance. A run's choices
// depend only on the seed and its name, so -run repeats it.
package vms
