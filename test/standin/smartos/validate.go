package smartos

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type verdict struct {
	BadValues     []string `json:"bad_values"`
	BadProperties []string `json:"bad_properties"`
	Missing       []string `json:"missing_properties"`
}

var (
	uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	macPattern  = regexp.MustCompile(`^[0-9a-fA-F]{1,2}(:[0-9a-fA-F]{1,2}){5}$`)
	imageTypes  = map[string][]string{"joyent": {"zone-dataset"}, "joyent-minimal": {"zone-dataset", "docker"}, "lx": {"lx-dataset", "docker"}}
)

// vet returns a payload as vmadm goes on with it: values in their proper types, and what is not allowed dropped.
func (s *State) vet(payload Object, brand, action string) (Object, verdict) {
	v := verdict{[]string{}, []string{}, []string{}}
	kept := v.sift(payload, "", brand, action)
	if uuid, ok := kept["image_uuid"].(string); ok && !slices.Contains(imageTypes[brand], str(s.Installed[uuid]["type"])) {
		v.BadValues = append(v.BadValues, "image_uuid")
	}
	for i, disk := range slices.Concat(objects(kept["disks"]), objects(kept["add_disks"])) {
		at := fmt.Sprintf("disks.%d.", i)
		switch uuid, fromImage := disk["image_uuid"].(string); {
		case fromImage && s.Installed[uuid]["type"] != "zvol":
			v.BadValues = append(v.BadValues, at+"image_uuid")
		case fromImage && disk["size"] != nil && kept["flexible_disk_size"] == nil:
			v.BadProperties = append(v.BadProperties, at+"size")
		case !fromImage && disk["size"] == nil && disk["media"] != "cdrom" && disk["nocreate"] != true:
			v.Missing = append(v.Missing, at+"size")
		}
	}
	if action == "c" && imageTypes[brand] != nil && payload["image_uuid"] == nil {
		v.Missing = append(v.Missing, "image_uuid")
	}
	if action == "c" && brand == "lx" && payload["kernel_version"] == nil {
		v.Missing = append(v.Missing, "kernel_version")
	}
	return kept, v
}

func (v *verdict) sift(object Object, device, brand, action string) Object {
	kept := Object{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, shown := key, key
		if device != "" {
			name, shown = device+"."+key, device+".*."+key
		}
		kind, actions := property(name, brand)
		allowed := strings.Contains(actions, action)
		if !allowed && !slices.Contains(v.BadProperties, shown) {
			v.BadProperties = append(v.BadProperties, shown)
		}
		value, ok := typed(name, kind, object[key])
		if kind == "object-array" && ok {
			verb, collection, _ := strings.Cut(key, "_")
			if verb != "add" && verb != "update" {
				collection = key
			}
			elements := []any{}
			for _, element := range objects(value) {
				elements = append(elements, v.sift(element, collection, brand, map[bool]string{true: "u", false: "a"}[verb == "update"]))
			}
			value = elements
		}
		switch {
		case allowed && !ok:
			v.BadValues = append(v.BadValues, shown)
		case allowed:
			kept[key] = value
		}
	}
	return kept
}

func typed(name, kind string, value any) (_ any, ok bool) {
	switch kind {
	case "integer":
		if value == nil || value == "" {
			return "", true
		}
		n, err := strconv.Atoi(str(value))
		limits, bounded := bounds[name]
		return float64(n), err == nil && n >= limits[0] && (!bounded || n <= limits[1])
	case "boolean":
		return str(value) != "false", slices.Contains([]string{"true", "false", "1"}, str(value))
	case "list":
		items := []any{}
		for item := range strings.FieldsFuncSeq(str(value), func(r rune) bool { return r == ',' }) {
			if _, err := netip.ParseAddr(item); err != nil && name == "resolvers" {
				return nil, false
			}
			items = append(items, item)
		}
		return items, true
	case "flat-object":
		entries, ok := value.(Object)
		for _, entry := range entries {
			switch entry.(type) {
			case string, float64, bool:
			default:
				ok = false
			}
		}
		return value, ok
	case "object-array":
		_, ok = value.([]any)
		return value, ok
	case "uuid":
		return value, uuidPattern.MatchString(str(value))
	case "zpool":
		return value, value == "zones"
	default:
		_, ok = value.(string)
		return value, ok && (name != "nics.mac" || macPattern.MatchString(str(value)))
	}
}

// str is a scalar's text, or a list's with commas.
func str(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case []any:
		return strings.Join(strs(value), ",")
	default:
		return fmt.Sprint(value)
	}
}

func strs(value any) (texts []string) {
	items, _ := value.([]any)
	for _, item := range items {
		texts = append(texts, str(item))
	}
	return texts
}

func num(value any) int {
	n, _ := strconv.Atoi(str(value))
	return n
}

func objects(value any) (all []Object) {
	items, _ := value.([]any)
	for _, item := range items {
		if object, ok := item.(Object); ok {
			all = append(all, object)
		}
	}
	return all
}

func list(objects []Object) []any {
	items := []any{}
	for _, object := range objects {
		items = append(items, object)
	}
	return items
}

// refusal is the part of a verdict that stops create and update. A bad property does not.
func (v verdict) refusal() (Reply, bool) {
	switch {
	case len(v.BadValues) > 0:
		return failure("Invalid value(s) for: %s", strings.Join(v.BadValues, ",")), true
	case len(v.Missing) > 0:
		return failure("Missing required properties: %s", strings.Join(v.Missing, ",")), true
	default:
		return Reply{}, false
	}
}

func (s *State) validate(args []string, payload Object) Reply {
	action, brand := args[0], str(payload["brand"])
	if action == "update" && len(args) > 1 {
		brand = args[1]
	}
	if brandLetters[brand] == "" {
		if brand == "" {
			brand = "undefined"
		}
		return failure("%s", printed(Object{"bad_brand": brand}).Stdout)
	}
	if _, v := s.vet(payload, brand, action[:1]); len(v.BadValues)+len(v.BadProperties)+len(v.Missing) > 0 {
		return failure("%s", printed(v).Stdout)
	}
	return success("VALID '%s' payload for %s brand VMs.", action, brand)
}
