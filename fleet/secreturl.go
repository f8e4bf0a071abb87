package fleet

import (
	"reflect"
	"regexp"
	"strings"
)

// sealedScheme keeps a sealed URL from ever being taken for a path.
const sealedScheme = "sealed://"

// privateURL matches a URL with a user, a query or a fragment, any of which may
// hold a password or a token. Other URLs and paths stay readable in Temporal's UI.
var privateURL = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://.*[@?#]`)

// rewriteURL changes a string field that is tagged `secret:"url"`, if it holds a private or sealed URL.
func rewriteURL(field reflect.Value, change func(envelope) (envelope, error)) error {
	var held envelope
	if box, isSealed := strings.CutPrefix(field.String(), sealedScheme); isSealed && box != "" {
		held.sealed = box
	} else if privateURL.MatchString(field.String()) {
		held.clear = field.String()
	} else {
		return nil
	}
	changed, err := change(held)
	switch {
	case err != nil:
		return err
	case changed.sealed != "":
		field.SetString(sealedScheme + changed.sealed)
	default:
		field.SetString(changed.clear)
	}
	return nil
}
