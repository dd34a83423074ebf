// Package jsonpatch applies a webhook's patch as the API server does, but at a bounded cost.
package jsonpatch

import (
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// A patch is tried only within these limits, since each copy can double the object.
const (
	maxSteps  = 1000
	maxCopies = 4
)

// ErrTooCostly means that the patch was not tried. It may well be sound.
var ErrTooCostly = errors.New("the patch has too many steps or copies to be tried")

// Patch is a JSON patch.
type Patch = jsonpatch.Patch

// Decode reads a patch.
func Decode(text []byte) (Patch, error) {
	return jsonpatch.DecodePatch(text)
}

// Apply returns the patched object. Its error may quote the patch.
func Apply(patch Patch, object []byte) (_ []byte, err error) {
	// The library panics on some malformed steps, such as a replace of the root with no value.
	defer func() {
		if recover() != nil {
			err = errors.New("a step is malformed")
		}
	}()
	if object == nil {
		return nil, errors.New("there is no object")
	}
	copies := 0
	for _, step := range patch {
		if step.Kind() == "copy" {
			copies++
		}
	}
	if copies > maxCopies || len(patch) > maxSteps {
		return nil, ErrTooCostly
	}
	return patch.Apply(object)
}
