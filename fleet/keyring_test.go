package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func keyring(t *testing.T, keys ...string) *Keyring {
	t.Helper()
	ring, err := ParseKeyring(strings.Join(keys, "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return ring
}

func TestEverySecretInARequestIsSealed(t *testing.T) {
	const text = `{"vms": {"a": {"cloud_init": {"user_data": "hunter2"},
		"seed": {"files": [{"path": "/a", "content": "hunter2"}], "salt_minion": {"master": "m", "config": {"k": "hunter2"}}}}},
		"zones": {"z": {"vmconfig": {"vnc_password": "hunter2", "customer_metadata": {"k": "hunter2"}}}}}`
	var request, stored Request
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		t.Fatal(err)
	}
	older, newer := NewKey(), NewKey()
	history, _ := json.Marshal(Sealed(keyring(t, older), request))
	if printed := fmt.Sprintf("%v %#v", *request.VMs["a"].CloudInit, request.Zones); strings.Contains(string(history)+printed, "hunter2") {
		t.Fatalf("a secret shows in\n%s\n%s", history, printed)
	}
	if err := json.Unmarshal(history, &stored); err != nil {
		t.Fatal(err)
	}
	opened, err := Opened(keyring(t, newer, older), stored)
	got, _ := json.Marshal(opened)
	if want, _ := json.Marshal(request); err != nil || !bytes.Equal(got, want) || strings.Count(string(want), "hunter2") != 5 {
		t.Errorf("after a rotation it opens as %s, %v", got, err)
	}
	if _, err := Opened(keyring(t, newer), stored); err == nil {
		t.Error("it opens without its key")
	}
}

func TestDigestDependsOnTheKey(t *testing.T) {
	key, data := NewKey(), []byte("work")
	if digest := keyring(t, key).Digest(data); !bytes.Equal(digest, keyring(t, key).Digest(data)) || bytes.Equal(digest, keyring(t, NewKey()).Digest(data)) {
		t.Error("want equal digests under one key, and others under another")
	}
}

func TestOnlyImageURLsThatMayHoldASecretAreSealed(t *testing.T) {
	keys := keyring(t, NewKey())
	for image, private := range map[string]bool{
		"https://me:hunter2@images.test/a.raw":    true,
		"https://me:hunter2/?@images.test/a.raw":  true,
		"HTTP://images.test/a.raw?token=hunter2":  true,
		"https://images.test/a.raw#token=hunter2": true,
		"https://images.test/a.raw":               false,
		"/images/a@b?.raw":                        false,
		"debian-12":                               false,
		"":                                        false,
	} {
		sealed := Sealed(keys, Disk{Image: image})
		if changed := sealed.Image != image; changed != private || strings.Contains(sealed.Image, "hunter2") {
			t.Errorf("%q is sealed as %q", image, sealed.Image)
		}
		if opened, err := Opened(keys, Sealed(keys, sealed)); err != nil || opened.Image != image {
			t.Errorf("%q, sealed twice, opens as %q, %v", image, opened.Image, err)
		}
		if _, err := Opened(nil, sealed); (err != nil) != private {
			t.Errorf("opening %q without the key gives %v", image, err)
		}
	}
}
