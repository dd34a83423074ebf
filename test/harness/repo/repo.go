// Package repo finds the checkout and builds its programs.
package repo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"syncgate.dev/syncgate/test/harness/checkout"
	"syncgate.dev/syncgate/test/harness/filelock"
	"syncgate.dev/syncgate/test/harness/programs"
)

// lockVariable names a file to lock while compiling, for machines where several checkouts share few cores.
const lockVariable = "SYNCGATE_BUILD_LOCK"

var root, errRoot = checkout.Root()

// Path returns the absolute path of a file, given relative to the top of the checkout.
func Path(relative string) (string, error) {
	return filepath.Join(root, relative), errRoot
}

// ReadFile reads a file, given relative to the top of the checkout.
func ReadFile(relative string) ([]byte, error) {
	path, err := Path(relative)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Target is a static Linux build of one main package.
type Target struct {
	// Dir is a folder in any of the checkout's modules, such as "cmd/gatecontroller",
	// or the import path of a tool of the test module.
	Dir string
	// Race adds the race detector, which needs a C compiler and makes the binary dynamic.
	Race bool
	// Release is one of Releases, to build in place of today's source.
	Release string
}

var (
	builtMutex sync.Mutex
	built      = map[Target]string{}
)

// Build builds the main package in dir, such as "cmd/gatecontroller", and returns the binary's path.
func Build(ctx context.Context, dir string) (string, error) {
	return Target{Dir: dir}.Build(ctx)
}

// MustBuild is Build for a test.
func MustBuild(t testing.TB, dir string) string {
	t.Helper()
	path, err := Build(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Build builds the target once per process. The path is stable, so an unchanged binary is not linked again.
func (t Target) Build(ctx context.Context) (string, error) {
	builtMutex.Lock()
	defer builtMutex.Unlock()
	if path, ok := built[t]; ok {
		return path, nil
	}
	cache, err := programs.CacheDir()
	if err = errors.Join(errRoot, err); err != nil {
		return "", err
	}
	key := sha256.Sum256([]byte(root + "\x00" + t.Dir + fmt.Sprint(t.Race, t.Release)))
	path := filepath.Join(cache, "built", fmt.Sprintf("%x", key[:6]), filepath.Base(t.Dir))
	if err := t.buildTo(ctx, path); err != nil {
		return "", fmt.Errorf("build %s: %w", t.Dir, err)
	}
	built[t] = path
	return path, nil
}

func (t Target) buildTo(ctx context.Context, path string) error {
	release, err := filelock.Acquire(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer release()
	// With -n, go lists the steps it would take: no link means that the binary is current.
	if plan, err := t.goBuild(ctx, path, "-n"); err == nil && exists(path) && !bytes.Contains(plan, []byte("importcfg.link")) {
		return nil
	}
	fmt.Fprintf(os.Stderr, "Building %s\n", t.Dir)
	if lock := os.Getenv(lockVariable); lock != "" {
		release, err := filelock.Acquire(ctx, lock)
		if err != nil {
			return err
		}
		defer release()
	}
	if out, err := t.goBuild(ctx, path); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func (t Target) goBuild(ctx context.Context, path string, flags ...string) ([]byte, error) {
	args := append([]string{"build", "-trimpath", "-buildvcs=false", "-o", path}, flags...)
	cgo := "0"
	if t.Race {
		args, cgo = append(args, "-race"), "1"
	}
	dir, pkg, err := t.source(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", append(args, pkg)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED="+cgo, "GOOS=linux", "GOARCH="+runtime.GOARCH)
	return cmd.CombinedOutput()
}

// source returns the folder to run go in, and the package to give it.
func (t Target) source(ctx context.Context) (dir, pkg string, err error) {
	top := root
	if t.Release != "" {
		if top, err = Released(ctx, t.Release); err != nil {
			return "", "", err
		}
	}
	if host, _, _ := strings.Cut(t.Dir, "/"); strings.Contains(host, ".") {
		return filepath.Join(top, "test"), t.Dir, nil
	}
	return filepath.Join(top, t.Dir), ".", nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
