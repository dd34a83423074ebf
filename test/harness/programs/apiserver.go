package programs

import (
	"context"
	"path/filepath"

	"syncgate.dev/syncgate/test/harness/checkout"
)

const (
	// builtMinor is newer than conda-forge's newest. Only its API server is built, and the other programs stay at the default version.
	builtMinor = "1.37"
	// builtVersion is the one that builtModule requires.
	builtVersion = "v1.37.2"
	builtModule  = "test/tools/kube-apiserver"
)

func builtAPIServer(name string) (source, error) {
	root, err := checkout.Root()
	return source{
		folder: name + "-" + builtVersion,
		file:   name,
		what:   name + " " + builtVersion + ", which takes minutes to compile,",
		install: func(ctx context.Context, dir string) error {
			// The settings are those of every other build, which has compiled many of the packages. Unstamped, it reports no version.
			return run(ctx, filepath.Join(root, builtModule), "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false",
				"-ldflags=-w -X k8s.io/component-base/version.gitVersion="+builtVersion, "-o", filepath.Join(dir, name), "k8s.io/kubernetes/cmd/"+name)
		},
	}, err
}
