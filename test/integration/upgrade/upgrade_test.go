// Package upgrade_test replaces each released controller, built from git's history, with today's.
package upgrade_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
)

const (
	open          = corev1.ConditionTrue
	closed        = corev1.ConditionFalse
	witnessPrefix = "Closed while other replicas pass:"
	// settled outlasts the failed probes and the witness checks that could change a gate.
	settled = 15 * time.Second
)

// storedPrefix is the part of a message that is stored state.
var storedPrefix = regexp.MustCompile(`^(` + witnessPrefix + `|Held since \S+)`)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startReleased installs the released manifest and starts the released binary.
func startReleased(t *testing.T, c *cluster.Cluster, commit, source string) (binary string, running *controller.Controller) {
	binary, err := repo.Target{Dir: controller.Dir, Release: commit}.Build(t.Context())
	must(t, err)
	manifest, err := os.ReadFile(filepath.Join(source, controller.Manifest))
	must(t, err)
	must(t, c.Apply(t.Context(), controller.Namespace, manifest))
	kubeconfig, err := c.ServiceAccountKubeconfig(t.Context(), controller.Namespace, controller.Name)
	must(t, err)
	running, err = controller.LaunchBinary(binary, kubeconfig)
	must(t, err)
	running.KillAfter(t)
	must(t, running.WaitReady(t.Context()))
	return binary, running
}

func (r *replica) release(binary string, flags ...string) {
	args := append([]string{"release", "--kubeconfig=" + r.cluster.Kubeconfig, "--namespace=" + r.namespace, r.pod.Name}, flags...)
	if out, err := exec.CommandContext(r.t.Context(), binary, args...).CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %v\n%s", args, err, out)
	}
}

// stored is what later releases must leave alone: all of each condition but the wording of its message.
func stored(replicas ...*replica) map[string]corev1.PodCondition {
	gates := map[string]corev1.PodCondition{}
	for _, r := range replicas {
		gate := r.gate()
		gate.Message = storedPrefix.FindString(gate.Message)
		gates[r.pod.Name] = gate
	}
	return gates
}

func TestAnUpgradeChangesNoGate(t *testing.T) {
	for _, commit := range repo.Releases {
		t.Run(commit[:7], func(t *testing.T) {
			t.Parallel()
			upgradeFrom(t, commit)
		})
	}
}

func upgradeFrom(t *testing.T, commit string) {
	source, err := repo.Released(t.Context(), commit)
	if errors.Is(err, repo.ErrNoHistory) {
		t.Skip(err)
	}
	must(t, err)
	today := repo.MustBuild(t, controller.Dir)
	c := cluster.MustStart(t, cluster.Options{})
	mixed, cutOff, stuck := newService(t, c), newService(t, c), newService(t, c)
	releasedBinary, old := startReleased(t, c, commit, source)

	healthy, witnessed := mixed.start("healthy", true), mixed.start("witnessed", true)
	held, alsoHeld := cutOff.start("held", true), cutOff.start("also-held", true)
	unsynced, released := stuck.start("unsynced", false), stuck.start("released", false)
	all := []*replica{healthy, witnessed, held, alsoHeld, unsynced, released}
	for _, r := range []*replica{healthy, witnessed, held, alsoHeld} {
		r.expect(open, "Ready")
	}
	for _, r := range []*replica{witnessed, held, alsoHeld} {
		r.status.Close()
	}
	released.expect(closed, "InformersNotSynced")
	released.release(releasedBinary)
	witnessed.expect(closed, "StatusUnreachable")
	held.expect(open, "Held")
	alsoHeld.expect(open, "Held")
	unsynced.expect(closed, "InformersNotSynced")
	released.expect(open, "Released")
	must(t, old.Stop())
	before := stored(all...)
	if before[witnessed.pod.Name].Message != witnessPrefix {
		t.Fatalf("the released controller did not close on a witness: %+v", witnessed.gate())
	}

	recorder := history.MustRecord(t, c.Client, corev1.NamespaceAll)
	kubeconfig, err := controller.Install(t.Context(), c)
	must(t, err)
	upgraded := controller.MustStart(t, kubeconfig)
	poll.Eventually(t, func() error {
		metrics, err := upgraded.Metrics(t.Context())
		if err == nil && (metrics.Sum("syncgate_leader") != 1 || metrics.Sum("syncgate_probes_total", "result", "StatusUnreachable") == 0) {
			return errors.New("today's controller does not yet lead and probe")
		}
		return err
	})
	poll.Consistently(t, settled, func() error {
		if diff := cmp.Diff(before, stored(all...)); diff != "" {
			return fmt.Errorf("the gates changed (-released +today):\n%s", diff)
		}
		return nil
	})
	for _, change := range recorder.Changes() {
		if was := before[change.Name]; change.Gate != was.Status || change.Reason != was.Reason {
			t.Errorf("for a moment the gate of %s was %s/%s: %s", change.Name, change.Gate, change.Reason, change.Message)
		}
	}

	// Each gate also still means what it meant.
	must(t, mixed.kubelet.Remove(t.Context(), healthy.pod))
	witnessed.expect(open, "Held")
	cutOff.kubelet.MustUpdate(t, held.pod, kubelet.Restarted(), kubelet.Ready())
	// The restart is seen, though the check that both pods fail is suspended and keeps neither out.
	poll.Eventually(t, func() error {
		if now := held.gate(); now.LastProbeTime.Equal(new(before[held.pod.Name].LastProbeTime)) || now.Reason != "Held" {
			return fmt.Errorf("the gate is %+v", now)
		}
		return nil
	})
	released.release(today, "--undo")
	released.expect(closed, "InformersNotSynced")
	unsynced.synced.Store(true)
	unsynced.expect(open, "Ready")
}
