package programs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

const (
	versionVariable = "SYNCGATE_KUBERNETES_VERSION"
	folderVariable  = "SYNCGATE_KUBERNETES_DIR"
)

// pinned maps each minor version that the tests are run on to the newest patch on conda-forge.
var pinned = map[string]string{"": "1.34.3", builtMinor: "1.34.3", "1.34": "1.34.3", "1.33": "1.33.4", "1.30": "1.30.3"}

var fullVersion = regexp.MustCompile(`^1\.\d+\.\d+$`)

// releaseURL is a variable so that the tests can serve the release files themselves.
var releaseURL = "https://dl.k8s.io/release"

func askedVersion() string {
	return strings.TrimPrefix(strings.TrimSpace(os.Getenv(versionVariable)), "v")
}

// KubernetesVersion is the version that is fetched, such as 1.34.3.
func KubernetesVersion() (string, error) {
	asked := askedVersion()
	if version, ok := pinned[asked]; ok {
		return version, nil
	}
	if fullVersion.MatchString(asked) {
		return asked, nil
	}
	return "", fmt.Errorf("%s is %q: use 1.30, 1.33, 1.34, 1.37 or a full version such as 1.32.3", versionVariable, asked)
}

func kubernetes(name string) (source, error) {
	if dir := os.Getenv(folderVariable); dir != "" {
		path := filepath.Join(dir, name)
		if !exists(path) {
			return source{}, fmt.Errorf("%s is missing: put it in %s, or unset %s", name, dir, folderVariable)
		}
		return source{file: path}, nil
	}
	if name == "kube-apiserver" && askedVersion() == builtMinor {
		return builtAPIServer(name)
	}
	version, err := KubernetesVersion()
	if err != nil {
		return source{}, err
	}
	pkg := "kubernetes-server"
	switch name {
	case "kubectl":
		pkg = "kubernetes-client"
	case "kubelet", "kube-proxy":
		pkg = "kubernetes-node"
	}
	if src := condaSource(name, pkg, version); src.cached() || condaClient() != "" {
		return src, nil
	}
	url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", releaseURL, version, runtime.GOOS, runtime.GOARCH, name)
	return source{
		folder: name + "-" + version,
		file:   name,
		what:   url,
		install: func(ctx context.Context, dir string) error {
			if err := downloadVerified(ctx, url, filepath.Join(dir, name)); err != nil {
				return fmt.Errorf("%w; install micromamba, or set %s to a folder of Kubernetes binaries", err, folderVariable)
			}
			return nil
		},
	}, nil
}

// downloadVerified saves url as a program, which becomes executable only once it matches its published checksum.
func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if err := download(ctx, url, io.MultiWriter(file, hash)); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has the checksum %s, not the published %.64q", url, got, want)
	}
	if err := file.Chmod(0o755); err != nil {
		return err
	}
	return file.Close()
}

func download(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", url, response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}
