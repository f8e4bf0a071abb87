// Package zones tests the holdfast binary against the stand-in vmadm and imgadm.
package zones
