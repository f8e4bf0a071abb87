// Package salt tests the holdfast binary against the stand-in salt-api, whose minions run real commands.
package salt
