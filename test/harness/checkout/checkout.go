// Package checkout finds the top of the checkout.
package checkout

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// root is found at start-up, before any test changes the working directory.
var root, errRoot = find()

// Root returns the checkout's absolute path.
func Root() (string, error) { return root, errRoot }

func find() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if mod, _ := os.ReadFile(filepath.Join(dir, "go.mod")); bytes.HasPrefix(mod, []byte("module syncgate.dev/syncgate\n")) {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a syncgate checkout")
}
