package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	krewName   = "syncgate"
	krewBinary = "kubectl-" + krewName

	krewSummary     = "Check admission webhooks, replica by replica"
	krewDescription = `Examines every webhook in a cluster, one replica at a time, and says what
is broken and how to fix it. That needs nothing installed in the cluster.
It also shows and releases the readiness gates of the syncgate controller.
`
)

// krewManifest is the part of Krew's Plugin that we fill in.
type krewManifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// writeKrewArchive writes an archive of its own for Krew, which refuses one that holds a symbolic link.
func (r release) writeKrewArchive(target platform, binary []byte) (file, error) {
	return r.writeArchive(krewBinary, target, []member{{name: krewBinary, mode: 0o755, data: binary}})
}

func newKrewManifest(r release) *krewManifest {
	return &krewManifest{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: krewName},
		Spec:     krewSpec{Version: "v" + r.semanticVersion(), ShortDescription: krewSummary, Description: krewDescription},
	}
}

func (m *krewManifest) add(target platform, archive file, folderURL string) {
	m.Spec.Platforms = append(m.Spec.Platforms, krewPlatform{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": target.os, "arch": target.arch}},
		URI:      strings.TrimSuffix(folderURL, "/") + "/" + archive.name,
		SHA256:   fmt.Sprintf("%x", archive.checksum),
		Bin:      krewBinary,
	})
}

// write names the file after the plugin, as a Krew index requires.
func (m *krewManifest) write(dir string) (file, error) {
	data, err := yaml.Marshal(m)
	if err != nil {
		return file{}, err
	}
	name := krewName + ".yaml"
	return file{name, sha256.Sum256(data)}, os.WriteFile(filepath.Join(dir, name), data, 0o644)
}
