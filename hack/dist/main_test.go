package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestEveryGitDescriptionBecomesASemanticVersion(t *testing.T) {
	for described, want := range map[string]string{
		"v1.2.3":                  "1.2.3",
		"v1.2.3-4-g0abc123-dirty": "1.2.3-4-g0abc123-dirty",
		"0123456":                 "0.0.0-dev+0123456",
		"dev":                     "0.0.0-dev+dev",
	} {
		if got := (release{version: described}).semanticVersion(); got != want {
			t.Errorf("%s: got %s, want %s", described, got, want)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for want, err := range map[string]error{
		`version "a b"`:    release{version: "a b"}.write(t.Context(), "linux/amd64", ""),
		`platform "arm64"`: release{version: "dev"}.write(t.Context(), "linux/amd64,arm64", ""),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestTheKrewManifestLeadsToAnArchiveThatKrewCanUnpack(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, target := release{version: "v1.2.3", checkout: t.TempDir(), out: t.TempDir()}, platform{"darwin", "arm64"}
	archive, err := r.writeKrewArchive(target, []byte("the binary"))
	check(err)
	written := newKrewManifest(r)
	written.add(target, archive, "https://example.com/v1.2.3/")
	manifest, err := written.write(r.out)
	check(err)

	text, err := os.ReadFile(filepath.Join(r.out, manifest.name))
	check(err)
	var read krewManifest
	check(yaml.UnmarshalStrict(text, &read))
	got := read.Spec.Platforms[0]
	name, found := strings.CutPrefix(got.URI, "https://example.com/v1.2.3/kubectl")
	if !found || read.Spec.Version != "v1.2.3" || got.Selector.MatchLabels["os"] != "darwin" || got.Selector.MatchLabels["arch"] != "arm64" {
		t.Fatalf("wrong address, version or platform in:\n%s", text)
	}
	data, err := os.ReadFile(filepath.Join(r.out, "kubectl"+name))
	check(err)
	if want := fmt.Sprintf("%x", sha256.Sum256(data)); got.SHA256 != want {
		t.Errorf("the checksum is %s, want %s", got.SHA256, want)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	check(err)
	members := tar.NewReader(unzipped)
	header, err := members.Next()
	check(err)
	if _, err := members.Next(); header.Name != got.Bin || header.Typeflag != tar.TypeReg || !errors.Is(err, io.EOF) {
		t.Errorf("want only the plain file %s, got %+v and then %v", got.Bin, header, err)
	}
}
