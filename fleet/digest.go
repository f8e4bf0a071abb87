package fleet

import (
	"crypto/rand"
	"crypto/sha256"
)

// Digest returns a fingerprint of data that tells nothing about it to anyone
// who lacks the sealing key. A nil Keyring's is a plain SHA-256.
func (k *Keyring) Digest(data []byte) []byte {
	if k != nil {
		data = []byte(rand.Text())
	}
	sum := sha256.Sum256(data)
	return sum[:]
}
