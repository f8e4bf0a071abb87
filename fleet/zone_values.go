package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// valueReader returns a value in the form that vmadm stores. Its error never
// quotes the value, which may be a secret.
type valueReader func(json.RawMessage) (json.RawMessage, error)

// scalarText reads a string or a whole number. A fraction is refused, since
// an unquoted version such as 3.10 has lost a digit by now.
func scalarText(value json.RawMessage) (string, error) {
	var s string
	if json.Unmarshal(value, &s) == nil {
		return s, nil
	}
	if _, err := strconv.ParseInt(string(value), 10, 64); err != nil {
		return "", errors.New("must be text; put it in quotes")
	}
	return string(value), nil
}

// textWhere reads the text that stored accepts.
func textWhere(expected string, stored func(string) (string, bool)) valueReader {
	return func(value json.RawMessage) (json.RawMessage, error) {
		s, err := scalarText(value)
		if err != nil {
			return nil, err
		}
		s, ok := stored(s)
		if !ok {
			return nil, errors.New("must be " + expected)
		}
		return toJSON(s), nil
	}
}

func matching(expected, pattern string) valueReader {
	compiled := regexp.MustCompile(pattern)
	return textWhere(expected, func(s string) (string, bool) { return s, compiled.MatchString(s) })
}

func oneOf(choices ...string) valueReader {
	return textWhere("one of "+strings.Join(choices, ", "), func(s string) (string, bool) { return s, slices.Contains(choices, s) })
}

var (
	zoneUUIDPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	zoneMACPattern  = regexp.MustCompile(`^[0-9a-f]{1,2}(:[0-9a-f]{1,2}){5}$`)

	// freeText is for the properties that vmadm encodes before it stores them.
	freeText  = textWhere("text", func(s string) (string, bool) { return s, true })
	plainText = textWhere("free of quotes, backslashes and control characters, which vmadm does not escape", func(s string) (string, bool) {
		return s, !strings.ContainsAny(s, `"'\`) && !strings.ContainsFunc(s, unicode.IsControl)
	})
	poolName      = matching("the name of a zpool", `^[A-Za-z][A-Za-z0-9_.:-]*$`)
	attributeName = matching("letters, digits, '.', '-' and '_'", `^[A-Za-z0-9._-]+$`)
	sectorSize    = matching("a sector size such as 512 or 512/4096", `^[0-9]+(/[0-9]+)?$`)
	uuidText      = textWhere("a UUID", func(s string) (string, bool) {
		s = strings.ToLower(s)
		return s, zoneUUIDPattern.MatchString(s)
	})
	macAddress = textWhere(`a MAC address such as "02:08:20:0a:0b:0c"`, func(s string) (string, bool) {
		s = strings.ToLower(s)
		octets := strings.Split(s, ":")
		for i, octet := range octets {
			octets[i] = fmt.Sprintf("%02s", octet)
		}
		return strings.Join(octets, ":"), zoneMACPattern.MatchString(s)
	})
	ipAddress = textWhere("an IP address", func(s string) (string, bool) {
		address, err := netip.ParseAddr(s)
		return s, err == nil && address.Zone() == ""
	})
	ipv4Address = textWhere("an IPv4 address", func(s string) (string, bool) {
		address, err := netip.ParseAddr(s)
		return s, err == nil && address.Is4()
	})
	nicAddress = textWhere("an address with its prefix length, dhcp or addrconf", func(s string) (string, bool) {
		_, err := netip.ParsePrefix(s)
		return s, err == nil || s == "dhcp" || s == "addrconf"
	})
)

func truthValue(value json.RawMessage) (json.RawMessage, error) {
	switch strings.ToLower(strings.Trim(string(value), `"`)) {
	case "true", "yes", "on", "1":
		return toJSON(true), nil
	case "false", "no", "off", "0":
		return toJSON(false), nil
	}
	return nil, errors.New("must be true or false")
}

func between(least, most int64) valueReader {
	return func(value json.RawMessage) (json.RawMessage, error) {
		n, err := strconv.ParseInt(strings.Trim(string(value), `"`), 10, 64)
		switch {
		case err != nil:
			return nil, errors.New("must be a whole number")
		case n < least:
			return nil, fmt.Errorf("must be at least %d", least)
		case n > most:
			return nil, fmt.Errorf("must be at most %d", most)
		}
		return toJSON(n), nil
	}
}

func atLeast(least int64) valueReader { return between(least, math.MaxUint32) }

// sizeIn reads a bare number of units, as vmadm does, or a size with its own unit.
func sizeIn(unit Size, least int64) valueReader {
	return func(value json.RawMessage) (json.RawMessage, error) {
		s := strings.Trim(string(value), `"`)
		if !strings.ContainsFunc(s, unicode.IsLetter) {
			return atLeast(least)(value)
		}
		size, err := ParseSize(s)
		if err != nil || size%unit != 0 {
			return nil, fmt.Errorf("must be a whole number of %s, or a size such as 2GiB", unit.String()[1:])
		}
		return atLeast(least)(toJSON(int64(size / unit)))
	}
}

// optionalLimit is for limits where 0 is a limit too, and "" lifts it.
func optionalLimit(value json.RawMessage) (json.RawMessage, error) {
	if slices.Contains([]string{`""`, `"none"`, `null`}, string(value)) {
		return toJSON(""), nil
	}
	return atLeast(0)(value)
}

// listOf reads a list, or one string with commas between the items.
func listOf(item valueReader) valueReader {
	return func(value json.RawMessage) (json.RawMessage, error) {
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			joined, err := scalarText(value)
			if err != nil {
				return nil, errors.New("must be a list")
			}
			for part := range strings.FieldsFuncSeq(joined, func(r rune) bool { return r == ',' }) {
				items = append(items, toJSON(strings.TrimSpace(part)))
			}
		}
		list := make([]string, len(items))
		for i, raw := range items {
			stored, err := item(raw)
			if err != nil {
				return nil, fmt.Errorf("item %d %w", i+1, err)
			}
			if list[i], _ = scalarText(stored); list[i] == "" || strings.Contains(list[i], ",") {
				return nil, fmt.Errorf("item %d must not be empty or hold a comma", i+1)
			}
		}
		return toJSON(list), nil
	}
}

func flatMap(value json.RawMessage) (json.RawMessage, error) {
	var entries ZoneProperties
	if json.Unmarshal(value, &entries) != nil || entries == nil {
		return nil, errors.New("must be a map; write {} for an empty one")
	}
	for _, key := range sortedKeys(entries) {
		if key == "" || strings.Contains(key, ",") {
			return nil, fmt.Errorf("the key %q must not be empty or hold a comma", key)
		}
		if strings.ContainsRune("{[n", rune(entries[key][0])) {
			return nil, fmt.Errorf("the value of %q must be text, a number, true or false", key)
		}
	}
	return value, nil
}

// misshapenDevices sees only what could not be read as ZoneDevices.
func misshapenDevices(json.RawMessage) (json.RawMessage, error) {
	return nil, errors.New("must be a list or a map of devices, each a map of properties; write [] for none")
}
