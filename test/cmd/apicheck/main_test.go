package main

import (
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const testModule = `module syncgate.dev/syncgate/test
go 1.24
require syncgate.dev/syncgate v0.0.0
require syncgate.dev/syncgate/pkg/b v0.0.0
replace syncgate.dev/syncgate => ../
replace syncgate.dev/syncgate/pkg/b => ../pkg/b
`

var released = map[string]string{
	"test/go.mod":              testModule,
	"go.mod":                   "module syncgate.dev/syncgate\ngo 1.24\n",
	"pkg/a/a.go":               "package a\nfunc Run(int) {}\n",
	"pkg/a/internal/hide/h.go": "package hide\nfunc Hidden() {}\n",
	"pkg/b/go.mod":             "module syncgate.dev/syncgate/pkg/b\ngo 1.24\n",
	"pkg/b/b.go":               "package b\ntype Options struct{ Name string }\n",
}

// checkout writes the released files with changes. An empty file is left out.
func checkout(t *testing.T, changes map[string]string) string {
	contents, files := maps.Clone(released), fstest.MapFS{}
	maps.Copy(contents, changes)
	for name, content := range contents {
		if content != "" {
			files[name] = &fstest.MapFile{Data: []byte(content)}
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnlyWhatBreaksACallerIsReported(t *testing.T) {
	for name, test := range map[string]struct {
		changes map[string]string
		want    string
	}{
		"a new function":     {changes: map[string]string{"pkg/a/new.go": "package a\nfunc New() {}\n"}},
		"an internal change": {changes: map[string]string{"pkg/a/internal/hide/h.go": "package hide\n"}},
		"a package becomes a module": {changes: map[string]string{
			"pkg/a/go.mod": "module syncgate.dev/syncgate/pkg/a\ngo 1.23\n",
			"test/go.mod":  testModule + "require syncgate.dev/syncgate/pkg/a v0.0.0\nreplace syncgate.dev/syncgate/pkg/a => ../pkg/a\n",
		}},
		"a changed signature":         {map[string]string{"pkg/a/a.go": "package a\nfunc Run(string) {}\n"}, "Run: changed"},
		"a removed package":           {map[string]string{"pkg/a/a.go": ""}, "pkg/a: removed"},
		"a change in a nested module": {map[string]string{"pkg/b/b.go": "package b\ntype Options struct{}\n"}, "Options.Name: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			breaks, err := incompatibleChanges(t.Context(), checkout(t, nil), checkout(t, test.changes))
			if got := strings.Join(breaks, "\n"); err != nil || !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}
