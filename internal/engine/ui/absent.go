//go:build !(linux || darwin) || noengine

package ui

import (
	"errors"
	"net/http"

	"google.golang.org/grpc"
)

func temporalPages(*grpc.ClientConn) (http.Handler, error) {
	return nil, errors.New("this build of holdfast has no web UI")
}
