package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
)

// Digest returns a fingerprint of data that tells nothing about it to anyone
// who lacks the sealing key. A nil Keyring's is a plain SHA-256.
func (k *Keyring) Digest(data []byte) []byte {
	if k == nil {
		sum := sha256.Sum256(data)
		return sum[:]
	}
	return keyedSum(k.digesting, data)
}

func keyedSum(key, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil)
}
