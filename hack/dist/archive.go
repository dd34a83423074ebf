package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

var pluginVersion = regexp.MustCompile(`(?m)^version: .*$`)

// fixedTime makes two builds of one commit the same archive.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

type member struct {
	name   string
	mode   int64
	data   []byte
	linkTo string
}

// writeToolsArchive writes the archive that people unpack by hand.
func (r release) writeToolsArchive(target platform, binary []byte) (file, error) {
	plugin, pluginErr := os.ReadFile(filepath.Join(r.checkout, "manifests", "helm-plugin", "plugin.yaml"))
	script, scriptErr := os.ReadFile(filepath.Join(r.checkout, "manifests", "helm-plugin", "inject.sh"))
	if err := errors.Join(pluginErr, scriptErr); err != nil {
		return file{}, err
	}
	return r.writeArchive("syncgate", target, []member{
		{name: "gatecontroller", mode: 0o755, data: binary},
		{name: "kubectl-syncgate", mode: 0o777, linkTo: "gatecontroller"},
		{name: "kubectl_complete-syncgate", mode: 0o777, linkTo: "gatecontroller"},
		{name: "helm-plugin/inject.sh", mode: 0o755, data: script},
		{name: "helm-plugin/plugin.yaml", mode: 0o644, data: pluginVersion.ReplaceAllLiteral(plugin, []byte("version: "+r.semanticVersion()))},
	})
}

func (r release) writeArchive(prefix string, target platform, members []member) (file, error) {
	if license, err := os.ReadFile(filepath.Join(r.checkout, "LICENSE")); err == nil {
		members = append(members, member{name: "LICENSE", mode: 0o644, data: license})
	}
	data, err := tarGzip(members)
	if err != nil {
		return file{}, err
	}
	name := fmt.Sprintf("%s_%s_%s_%s.tar.gz", prefix, r.version, target.os, target.arch)
	return file{name, sha256.Sum256(data)}, os.WriteFile(filepath.Join(r.out, name), data, 0o644)
}

func tarGzip(members []member) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		header := &tar.Header{Name: m.name, Mode: m.mode, Size: int64(len(m.data)), Linkname: m.linkTo, ModTime: fixedTime}
		if m.linkTo != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(m.data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}
