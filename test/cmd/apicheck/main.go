// Apicheck fails if a Go program that was written against the last release would no longer compile.
package main

import (
	"context"
	"errors"
	"fmt"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"syncgate.dev/syncgate/test/harness/repo"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	released, err := repo.Released(ctx, repo.ReleasedCommit)
	if errors.Is(err, repo.ErrNoHistory) {
		fmt.Println("SKIP: the exported Go API is not compared with the release's:", err)
		return nil
	}
	today, todayErr := repo.Path(".")
	if err := errors.Join(err, todayErr); err != nil {
		return err
	}
	breaks, err := incompatibleChanges(ctx, released, today)
	if err == nil && len(breaks) > 0 {
		err = fmt.Errorf("these changes break programs written against the release %.7s:\n  %s", repo.ReleasedCommit, strings.Join(breaks, "\n  "))
	}
	return err
}

// incompatibleChanges compares the packages under pkg/ in two checkouts.
func incompatibleChanges(ctx context.Context, oldDir, newDir string) (breaks []string, err error) {
	before, beforeErr := load(ctx, oldDir)
	after, afterErr := load(ctx, newDir)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	for _, change := range apidiff.ModuleChanges(&apidiff.Module{Packages: before}, &apidiff.Module{Packages: after}).Changes {
		if !change.Compatible {
			breaks = append(breaks, change.Message)
		}
	}
	slices.Sort(breaks)
	return breaks, nil
}

// load reads the public packages of a checkout through its test module. That needs them all, in whichever
// module they are, and builds them with the newest Kubernetes libraries, whatever their own floors.
func load(ctx context.Context, checkout string) (public []*types.Package, err error) {
	config := &packages.Config{Context: ctx, Dir: filepath.Join(checkout, "test"), Mode: packages.NeedName | packages.NeedTypes}
	loaded, err := packages.Load(config, "syncgate.dev/syncgate/pkg/...")
	if err != nil {
		return nil, err
	}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, fmt.Errorf("load %s from %s: %w", pkg.PkgPath, checkout, pkg.Errors[0])
		}
		if !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			public = append(public, pkg.Types)
		}
	}
	if len(public) == 0 {
		return nil, fmt.Errorf("the test module of %s has no package under pkg/", checkout)
	}
	return public, nil
}
