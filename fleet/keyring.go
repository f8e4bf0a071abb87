package fleet

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

const (
	sealVersion = "v1"
	keyBytes    = 32
)

// Keyring seals secrets with AES-256-GCM under its first key, and opens them
// with any of its keys. A nil Keyring seals nothing, and opens only what is clear.
type Keyring struct {
	sealing string
	keys    map[string]cipher.AEAD
	// digesting is derived from the sealing key, so that no key serves two purposes.
	digesting []byte
}

// NewKey returns a random key, as one line of a key file.
func NewKey() string {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	return base64.StdEncoding.EncodeToString(key)
}

// ParseKeyring reads a key file: one base64 key of 32 bytes on each line,
// newest first. Blank lines and lines that start with # are skipped.
func ParseKeyring(text string) (*Keyring, error) {
	ring := &Keyring{keys: map[string]cipher.AEAD{}}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("line %d is not a key of %d bytes in base64", i+1, keyBytes)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(key)
		id := hex.EncodeToString(sum[:4])
		if ring.keys[id], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
		if ring.sealing == "" {
			ring.sealing, ring.digesting = id, keyedSum(key, []byte("holdfast digest"))
		}
	}
	if ring.sealing == "" {
		return nil, errors.New("there is no key in it")
	}
	return ring, nil
}

// Seal returns text as a sealed Secret.
func (k *Keyring) Seal(text string) Secret { return Secret{k.seal(envelope{clear: text})} }

// Open returns a Secret's text.
func (k *Keyring) Open(s Secret) (string, error) {
	opened, err := k.open(s.envelope)
	return opened.clear, err
}

// OpenValue returns a SecretValue's JSON, or nil when it is unset.
func (k *Keyring) OpenValue(s SecretValue) (json.RawMessage, error) {
	opened, err := k.open(s.envelope)
	if err != nil || opened.clear == "" {
		return nil, err
	}
	return json.RawMessage(opened.clear), nil
}

// Sealed returns a deep copy of value with every Secret and SecretValue in it sealed,
// and every image URL that may hold a password or a token.
func Sealed[T any](k *Keyring, value T) T {
	copied := reflect.ValueOf(&value).Elem()
	_ = rewrite(copied, func(e envelope) (envelope, error) { return k.seal(e), nil })
	return value
}

// Opened returns a deep copy of value with everything clear that Sealed seals.
func Opened[T any](k *Keyring, value T) (T, error) {
	err := rewrite(reflect.ValueOf(&value).Elem(), k.open)
	return value, err
}

func (k *Keyring) seal(e envelope) envelope {
	if k == nil || e.clear == "" {
		return e
	}
	box := k.keys[k.sealing].Seal(nil, nil, []byte(e.clear), nil)
	return envelope{sealed: sealVersion + ":" + k.sealing + ":" + base64.StdEncoding.EncodeToString(box)}
}

func (k *Keyring) open(e envelope) (envelope, error) {
	if e.sealed == "" {
		return e, nil
	}
	parts := strings.Split(e.sealed, ":")
	if len(parts) != 3 || parts[0] != sealVersion {
		return envelope{}, errors.New("a secret is sealed in a form that this version does not know")
	}
	if k == nil || k.keys[parts[1]] == nil {
		return envelope{}, fmt.Errorf("a secret is sealed with key %.16q, which is not in this process's key file", parts[1])
	}
	box, err := base64.StdEncoding.DecodeString(parts[2])
	if err == nil {
		box, err = k.keys[parts[1]].Open(nil, nil, box, nil)
	}
	if err != nil {
		return envelope{}, errors.New("a sealed secret is damaged")
	}
	return envelope{clear: string(box)}, nil
}

// rewrite changes each secret under v, which must be settable. It copies
// whatever v only points to, so the caller's original keeps its secrets.
func rewrite(v reflect.Value, change func(envelope) (envelope, error)) (err error) {
	switch secret := v.Addr().Interface().(type) {
	case *Secret:
		secret.envelope, err = change(secret.envelope)
		return err
	case *SecretValue:
		secret.envelope, err = change(secret.envelope)
		return err
	}
	if v.IsZero() {
		return nil
	}
	rewritten := func(original reflect.Value) reflect.Value {
		copied := reflect.New(original.Type()).Elem()
		copied.Set(original)
		err = errors.Join(err, rewrite(copied, change))
		return copied
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(rewritten(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(rewritten(v.Elem()))
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			if field := v.Type().Field(i); field.Tag.Get("secret") == "url" {
				err = rewriteURL(v.Field(i), change)
			} else if field.IsExported() {
				err = rewrite(v.Field(i), change)
			}
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		copied := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := 0; i < v.Len() && err == nil; i++ {
			copied.Index(i).Set(rewritten(v.Index(i)))
		}
		v.Set(copied)
	case reflect.Map:
		copied := reflect.MakeMapWithSize(v.Type(), v.Len())
		for entry := v.MapRange(); entry.Next() && err == nil; {
			copied.SetMapIndex(entry.Key(), rewritten(entry.Value()))
		}
		v.Set(copied)
	}
	return err
}
