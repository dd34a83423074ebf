package library

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
)

func TestOutsideModuleKeepsItsClientGoVersion(t *testing.T) {
	t.Parallel()
	const library, clientGo = "syncgate.dev/syncgate/pkg/informers", "k8s.io/client-go v0.34.1"
	source, err := repo.Path("pkg/informers")
	check(t, err)
	dir := t.TempDir()
	goMod := "module example.com/outside\ngo 1.24.0\nrequire " + clientGo + "\nrequire " + library + " v0.0.0\nreplace " + library + " => " + source + "\n"
	check(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o600))
	// Any package of client-go pins its version, and this one compiles in no time.
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main

import (
	"fmt"

	_ "k8s.io/client-go/util/homedir"
	"`+library+`"
)

func main() { fmt.Print(new(informers.Tracker).Check(nil)) }
`), 0o600))
	run := func(args ...string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off"), &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, &stderr)
		}
		return strings.TrimSpace(string(out))
	}

	if got := run("run", "-mod=mod", "."); !strings.Contains(got, "not been sealed") {
		t.Errorf("the program printed %q", got)
	}
	if got := run("list", "-m", "k8s.io/client-go"); got != clientGo {
		t.Errorf("the module builds with %s, want %s", got, clientGo)
	}
	if got := run("list", "-m", "-f", "{{.GoVersion}}"); got != "1.24.0" {
		t.Errorf("the module's go line became %s", got)
	}
	if got := run("-C", source, "list", "-m", "all"); got != library {
		t.Errorf("the library needs other modules:\n%s", got)
	}
}

func TestAdapterAndRegistrarWorkAtTheirFloor(t *testing.T) {
	t.Parallel()
	binary := repo.MustBuild(t, floorProgram)
	info, err := buildinfo.ReadFile(binary)
	check(t, err)
	for _, module := range []string{"k8s.io/client-go\tv0.32.0", "sigs.k8s.io/controller-runtime\tv0.20.0"} {
		if !strings.Contains(info.String(), module) {
			t.Errorf("the program was not built with %s:\n%s", module, info)
		}
	}

	namespace := shared.MustNamespace(t)
	const registers = `{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, create]}, `
	kubeconfig, err := shared.WriteKubeconfig(account(t, namespace, registers+`{apiGroups: [""], resources: ["*"], verbs: [list]}`))
	check(t, err)
	program, _ := startManager(t, binary, kubeconfig, "--namespace="+namespace)
	all := func(state informers.State, message string) func() error {
		return func() error {
			status, err := program.status()
			var names []string
			for _, informer := range status.Informers {
				if informer.State == state && strings.Contains(informer.Message, message) && !informer.Optional {
					names = append(names, informer.Name)
				}
			}
			if strings.Join(names, " ") != "namespaces pods services" || len(status.Informers) != len(names) || status.Ready != (state == informers.Synced) {
				return errors.Join(err, fmt.Errorf("got %+v", status))
			}
			return nil
		}
	}
	poll.Eventually(t, all(informers.Syncing, "watch is forbidden"))
	poll.Eventually(t, func() error { return mentions(dryRun(t, namespace, metav1.ObjectMeta{}), "this replica is not ready") })
	account(t, namespace, registers+`{apiGroups: [""], resources: ["*"], verbs: [list, watch]}`)
	poll.Eventually(t, all(informers.Synced, ""))
	check(t, mentions(dryRun(t, namespace, metav1.ObjectMeta{}), "read: <nil>"))
	check(t, program.Stop())
}
