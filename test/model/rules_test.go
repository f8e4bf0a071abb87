package model

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast-vm/holdfast/fleet"
)

// The rules. A violation names one, so that a shortened script can be held to the same.
const (
	dataRule      = "data is lost only with consent"
	foreignRule   = "nothing foreign changes"
	inUseRule     = "a volume that is in use stays"
	successRule   = "success means as declared"
	emptyPlanRule = "a plan after a success is empty"
	goesBackRule  = "a guest that was well stays well"
	refusalRule   = "a refusal or a look changes nothing"
	neighbourRule = "only a VM with an excuse fails"
	reportRule    = "what is left behind is reported"
	twinRule      = "no VM is made twice"
	namedRule     = "a command with a name touches nothing else"
	promptRule    = "a lasting fault is not tried again and again"
)

// judge applies the rules that hold for every command, and then the command's own promises.
func (w *world) judge(r result) {
	if !r.exitedWith(0, 1, 2, 3, 130) {
		w.violate(successRule, "the exit code is %d", r.Code)
		return
	}
	if (r.readOnly || r.Code == 2 && !r.repeated) && !r.before.same(r.after) {
		w.violate(refusalRule, "the hosts have changed")
	}
	w.dataIsKept(r)
	w.disksStayAttached(r)
	w.foreignIsUntouched(r)
	w.usedVolumesStay(r)
	w.wellGuestsStayWell(r)
	w.noTwins(r)
	r.promises(w, r)
}

// mayRemove reports whether the command has consent to removing the VM.
func (w *world) mayRemove(r result, vm place) bool {
	_, declared := w.declared.vms("all")[vm]
	_, destroyed := w.declared.vms(r.consent.destroyed)[vm]
	return (destroyed || r.consent.strays && !declared) && !w.isProtected(vm)
}

// mayReplace reports whether the command has consent to taking this disk from the VM.
func (w *world) mayReplace(r result, vm place, disk, path string) bool {
	e, declared := w.declared.vms("all")[vm]
	if !declared || disk == "" || w.isProtected(vm) {
		return false
	}
	if w.operatesOn(r, fleet.OpRebuild, vm) {
		return disk == "root" && e.image != "none"
	}
	if _, consents := w.declared.vms(r.consent.changesOf)[vm]; !consents && !r.consent.changes {
		return false
	}
	if !r.before.volumes.whole(path) {
		return true
	}
	if disk == "data" {
		return e.dataMiB == 0
	}
	isOverlay := r.before.volumes[path].backing != ""
	return r.before.volumes.image(path) != w.images[e.image] || e.image != "none" && isOverlay != (e.clone == "overlay")
}

// mayLose reports whether the command has consent to deleting one of holdfast's volumes.
func (w *world) mayLose(r result, path string) bool {
	own := w.made[path]
	if own.givenUp || w.mayRemove(r, own.vm) {
		return true
	}
	if own.orphaned {
		return r.consent.strays
	}
	// What a failed change replaced must be kept, whatever the consent.
	return w.mayReplace(r, own.vm, own.disk, path) && !r.undid(own.vm)
}

// noteGivenUp lets a later command finish a removal that had consent.
func (w *world) noteGivenUp(r result) {
	for path, own := range w.made {
		_, existed := r.before.volumes[path]
		if !existed || own.uuid == "" || r.Code == 2 || !w.mayLose(r, path) {
			continue
		}
		was, now := r.before.byUUID(own.uuid), r.after.byUUID(own.uuid)
		begun := w.mayRemove(r, own.vm) && was != nil && !was.same(now)
		own.givenUp = own.givenUp || now == nil || begun || !slices.Contains(pathsOf(now.stored), path)
	}
}

func (w *world) dataIsKept(r result) {
	for path, was := range r.before.volumes {
		if w.made[path] == nil || !was.hasData || w.mayLose(r, path) {
			continue
		}
		if !r.after.volumes[path].hasData {
			w.violate(dataRule, "the data in %s is gone", filepath.Base(path))
		} else if r.before.volumes.whole(path) && !r.after.volumes.whole(path) {
			w.violate(dataRule, "a file beneath %s is gone", filepath.Base(path))
		}
	}
}

// A disk that is swapped for a blank one is lost to its guest, even if the file stays.
func (w *world) disksStayAttached(r result) {
	for _, was := range r.before.domains {
		vm, own := w.madeAs[was.uuid]
		if !own || w.mayRemove(r, vm) {
			continue
		}
		now := r.after.byUUID(was.uuid)
		for _, disk := range disksOf(was.stored) {
			path := pathOf(disk)
			_, existed := r.before.volumes[path]
			excused := !existed || w.mayReplace(r, vm, disk.Serial, path) || w.made[path] != nil && w.made[path].givenUp
			if !excused && (now == nil || !slices.Contains(pathsOf(now.stored), path)) {
				w.violate(dataRule, "%s no longer has the disk %s", was.name, filepath.Base(path))
			}
		}
	}
}

func (w *world) foreignIsUntouched(r result) {
	for _, was := range r.before.domains {
		if !w.isOwn(was) && !was.same(r.after.domains[was.place]) {
			w.violate(foreignRule, "the domain %s has changed", was.name)
		}
	}
	for path, was := range r.before.volumes {
		if w.made[path] != nil {
			continue
		}
		if r.after.volumes[path] != was {
			w.violate(foreignRule, "the file %s has changed, or is gone", filepath.Base(path))
		} else if r.before.volumes.whole(path) && !r.after.volumes.whole(path) {
			w.violate(foreignRule, "a file beneath %s is gone", filepath.Base(path))
		}
	}
	for _, network := range r.after.networks {
		if !strings.Contains(network, foreignReservation) {
			w.violate(foreignRule, "someone else's reservation is gone")
		}
	}
}

func (w *world) usedVolumesStay(r result) {
	for _, d := range r.after.domains {
		if vm, own := w.madeAs[d.uuid]; own && w.mayRemove(r, vm) && r.Code != 0 {
			continue // its removal may be half done
		}
		for _, path := range d.paths() {
			if _, existed := r.before.volumes[path]; existed && r.before.volumes.whole(path) && !r.after.volumes.whole(path) {
				w.violate(inUseRule, "%s, or a snapshot of it, uses %s, which is gone or has lost a file beneath it", d.name, filepath.Base(path))
			}
		}
	}
}

// This holds for a command that fails too, so a rollout leaves no guest down. Only a run whose state is lost has no undo.
func (w *world) wellGuestsStayWell(r result) {
	for vm, e := range w.declared.vms("all") {
		was := r.before.domains[vm]
		// A restart is asked for, and so boots whatever someone has left of the VM.
		if w.operatesOn(r, fleet.OpStop, vm) || w.operatesOn(r, fleet.OpRestart, vm) && w.troubled[entryName(vm.name)] {
			continue
		}
		// A cancel during the wait does not show that the change is broken. So the change stays, and the run must say so.
		if r.exitedWith(130) && strings.Contains(r.Stdout+r.Stderr, vm.name+" is kept as it is and owes its wait") {
			continue
		}
		if was.well() && e.state == "running" && !w.mayRemove(r, vm) && !r.forgotten && !r.after.domains[vm].well() {
			w.violate(goesBackRule, "%s is down", vm.name)
		}
	}
}

func (w *world) noTwins(r result) {
	seen := map[place]string{}
	for _, d := range r.after.inOrder() {
		vm, own := w.madeAs[d.uuid]
		if own && seen[vm] != "" {
			w.violate(twinRule, "%s and %s were both made as %s", seen[vm], d.name, vm.name)
		}
		if own {
			seen[vm] = d.name
		}
	}
}
