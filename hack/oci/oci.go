// Package oci wraps a static binary in an OCI image, with no container daemon.
package oci

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric so that the kubelet can verify runAsNonRoot.
const user = "65532:65532"

// Binary is a static Linux program. Its name, under /, becomes the entry point.
type Binary struct {
	Name, Arch string
	Program    []byte
}

// Index returns an image for each binary. The same inputs give the same digest.
func Index(labels map[string]string, binaries ...Binary) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		image, err := binary.image(labels)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: binary.Arch}},
		})
	}
	return index, nil
}

func (b Binary) image(labels map[string]string) (v1.Image, error) {
	layer, err := b.layer()
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: b.Arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + b.Name}, User: user, Labels: labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (b Binary) layer() (v1.Layer, error) {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := archive.WriteHeader(&tar.Header{Name: b.Name, Mode: 0o755, Size: int64(len(b.Program))}); err != nil {
		return nil, err
	}
	if _, err := archive.Write(b.Program); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// WriteArchive writes the index as a tar file in the OCI image layout.
func WriteArchive(w io.Writer, tag name.Tag, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "syncgate-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	fullName := tag.Name()
	if tag.RegistryStr() == name.DefaultRegistry {
		// The kubelet looks such images up under docker.io, not index.docker.io.
		fullName = "docker.io/" + tag.RepositoryStr() + ":" + tag.TagStr()
	}
	if err := folder.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          fullName,
		"org.opencontainers.image.ref.name": fullName,
	})); err != nil {
		return err
	}
	manifest, err := dockerManifest(fullName, index)
	if err != nil {
		return err
	}
	if err := folder.WriteFile("manifest.json", manifest, 0o644); err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return archive.Close()
}

// dockerManifest is for Docker's classic image store, which takes one platform: this machine's, or else the first.
func dockerManifest(fullName string, index v1.ImageIndex) ([]byte, error) {
	images, err := partial.FindImages(index, func(image v1.Descriptor) bool { return image.Platform.Architecture == runtime.GOARCH })
	if err == nil && len(images) == 0 {
		images, err = partial.FindImages(index, func(v1.Descriptor) bool { return true })
	}
	if err != nil {
		return nil, err
	}
	manifest, err := images[0].Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	return json.Marshal(tarball.Manifest{{
		Config: blob(manifest.Config), RepoTags: []string{fullName}, Layers: []string{blob(manifest.Layers[0])},
	}})
}
