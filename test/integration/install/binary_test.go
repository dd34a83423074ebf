package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/filelock"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/needs"
	"syncgate.dev/syncgate/test/harness/process"
	"syncgate.dev/syncgate/test/harness/repo"
	"syncgate.dev/syncgate/test/harness/shell"
)

// compile runs a command at the top of the checkout, taking turns with the harness's own builds.
func compile(t *testing.T, sh *shell.Shell, program string, args ...string) {
	t.Helper()
	if lock := os.Getenv("SYNCGATE_BUILD_LOCK"); lock != "" {
		release, err := filelock.Acquire(t.Context(), lock)
		if err != nil {
			t.Fatal(err)
		}
		defer release()
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = sh.InCheckout(".")
	cmd.Env = append(cmd.Environ(), "GOBIN="+sh.Bin())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// expectItGatesAPod runs the gatecontroller in the shell's bin folder, with its kubeconfig from the environment.
func expectItGatesAPod(t *testing.T, sh *shell.Shell) {
	t.Helper()
	namespace := shared.MustNamespace(t)
	process.MustStart(t, sh.Command(filepath.Join(sh.Bin(), "gatecontroller"), "--namespaces="+namespace,
		"--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0"))
	shared.ExpectGate(t, webhookPod(t, kubelet.GatedPod("web"), namespace, serviceName(namespace)), corev1.ConditionTrue, "Ready")
}

func TestGoInstallGivesAWorkingBinary(t *testing.T) {
	t.Parallel()
	sh := shell.New(t, shippedKubeconfig)
	compile(t, sh, "go", "install", "./cmd/gatecontroller")
	expectItGatesAPod(t, sh)
}

func TestTheReleaseFilesWork(t *testing.T) {
	t.Parallel()
	sh := shell.New(t, shippedKubeconfig)
	compile(t, sh, repo.MustBuild(t, "hack/dist"), "--checkout=.", "--helm="+needs.Program(t, "helm"),
		"--version=v1.2.3", "--platforms=linux/"+runtime.GOARCH, "--out="+sh.Dir)
	archive, chart := "syncgate_v1.2.3_linux_"+runtime.GOARCH+".tar.gz", "syncgate-1.2.3.tgz"
	sh.Run("tar", "-xzf", archive, "-C", sh.Bin())
	expectItGatesAPod(t, sh)

	sh.Run("helm", "plugin", "install", filepath.Join(sh.Bin(), "helm-plugin"))
	sh.Run("helm", "create", "theirs")
	for want, command := range map[string]string{
		chart + ": OK\n" + archive + ": OK": "sha256sum --check checksums.txt",
		"v1.2.3":                            "kubectl syncgate version",
		"inject\t":                          "kubectl __complete syncgate inj",
		"gatecontroller:v1.2.3":             "helm template " + chart,
		"conditionType: syncgate.dev/ready": "helm template theirs theirs --post-renderer syncgate --post-renderer-args --workload=theirs",
	} {
		words := strings.Fields(command)
		if got := sh.Run(words[0], words[1:]...); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in:\n%s", command, want, got)
		}
	}
}

func TestTheRenderedManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	sh, fresh := shell.New(t, ""), t.TempDir()
	sh.Run(repo.MustBuild(t, "hack/manifests"), "--helm="+needs.Program(t, "helm"), "--chart="+sh.InCheckout("manifests/chart"), "--out="+fresh)
	files, err := os.ReadDir(fresh)
	if err != nil || len(files) == 0 {
		t.Fatalf("nothing was rendered: %v", err)
	}
	for _, file := range files {
		if diff, err := sh.Try("diff", sh.InCheckout("manifests/"+file.Name()), filepath.Join(fresh, file.Name())); err != nil {
			t.Errorf("manifests/%s is out of date; run `make manifests`:\n%s", file.Name(), diff)
		}
	}
}
