package fleetfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/disk/cloudinit"
)

// checkPeers looks at each {{vms.NAME.address}}, and at what only looks like one.
func (l *loader) checkPeers(file *File) {
	guests := file.Guests()
	finder := newMentionFinder(file.Defaults)
	for entry := range sorted(file.VMs) {
		vm, path := file.Member(entry, 1), "vms."+strings.TrimPrefix(entry, file.Prefix)+"."
		for field, text := range replacedTexts(vm.VM) {
			l.checkMentions(path+field, finder.find(field, text), vm.After, guests)
		}
		if len(vm.After) > 0 {
			for field, text := range seededTexts(vm.VM) {
				l.refuseMentions(path+field, finder.find(field, text), vm.After)
			}
		}
	}
	for name, zone := range sorted(file.Zones) {
		if text, err := json.Marshal(zone.VMConfig); err == nil && len(zone.After) > 0 {
			l.refuseMentions("zones."+strings.TrimPrefix(name, file.Prefix)+".vmconfig", cloudinit.MentionsIn("", fleet.NewSecret(string(text))), zone.After)
		}
	}
}

// replacedTexts yields, by field, the texts in which a peer's address is replaced.
func replacedTexts(vm fleet.VM) iter.Seq2[string, fleet.Secret] {
	return func(yield func(string, fleet.Secret) bool) {
		c := cmp.Or(vm.CloudInit, &fleet.CloudInit{})
		fields := []string{"cloud_init.meta_data", "cloud_init.network_config", "cloud_init.user_data", "cloud_init.vendor_data", "ignition"}
		for i, text := range []fleet.Secret{c.MetaData, c.NetworkConfig, c.UserData, c.VendorData, vm.Ignition} {
			if !text.IsZero() && !yield(fields[i], text) {
				return
			}
		}
	}
}

// seededTexts yields, by field, the contents of the seeded files, which are copied as they are.
func seededTexts(vm fleet.VM) iter.Seq2[string, fleet.Secret] {
	return func(yield func(string, fleet.Secret) bool) {
		for i, seeded := range cmp.Or(vm.Seed, &fleet.Seed{}).Files {
			if !yield(fmt.Sprintf("seed.files[%d].content", i), seeded.Content) {
				return
			}
		}
	}
}

// mentionFinder reads each distinct text once.
type mentionFinder struct {
	defaults  map[string]fleet.Secret
	inherited map[string][]cloudinit.Mention
	read      map[fleet.Secret][]cloudinit.Mention
}

func newMentionFinder(defaults fleet.VM) mentionFinder {
	f := mentionFinder{maps.Collect(replacedTexts(defaults)), map[string][]cloudinit.Mention{}, map[fleet.Secret][]cloudinit.Mention{}}
	maps.Insert(f.defaults, seededTexts(defaults))
	for field, text := range f.defaults {
		f.inherited[field] = cloudinit.MentionsIn("", text)
	}
	return f
}

func (f mentionFinder) find(field string, text fleet.Secret) []cloudinit.Mention {
	// Thousands of entries may inherit one large text. Comparing it with itself is free, where the map would hash all of it.
	if text == f.defaults[field] {
		return f.inherited[field]
	}
	mentions, known := f.read[text]
	if !known {
		mentions = cloudinit.MentionsIn("", text)
		f.read[text] = mentions
	}
	return mentions
}

func (l *loader) checkMentions(path string, mentions []cloudinit.Mention, after, guests []string) {
	for _, mention := range mentions {
		switch isAfter := mention.IsAfter(after); {
		case isAfter && !slices.Contains(guests, mention.Peer):
			l.add(path, "Of an entry with a count, name one member, such as NAME-1.", "%s names no one VM or zone", mention.Text)
		case !isAfter && !mention.InTemplate && len(l.warnings) < maxErrors:
			l.warnings = append(l.warnings, fleet.Problem{
				Path: path, Message: mention.Text + " reaches the guest as it is",
				Hint: "Only {{vms.NAME.address}}, with no spaces and with NAME in after, is replaced.",
			})
		}
	}
}

func (l *loader) refuseMentions(path string, mentions []cloudinit.Mention, after []string) {
	for _, mention := range mentions {
		if mention.IsAfter(after) {
			l.add(path, "Give that machine a fixed address, and write it out.", "%s is replaced only in a VM's cloud_init or ignition", mention.Text)
		}
	}
}
