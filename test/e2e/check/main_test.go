// Package check_test runs `check` against real pods, through port-forward. Few of them have the gate.
package check_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/programs"
	"syncgate.dev/syncgate/test/harness/shell"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	webhookPort = 9443
	oddServer   = "test/e2e/check/oddserver"
)

var shared *node.Node

func TestMain(m *testing.M) {
	options := node.Options{
		Builds: []string{webhook.Plain, webhook.Discovery, podsecurity.Program, oddServer}, Programs: []string{"kubectl"}, APIServerFlags: []string{podsecurity.APIServerFlag},
	}
	node.Main(m, options, func(ctx context.Context, n *node.Node) error {
		shared = n
		return n.InstallController(ctx)
	})
}

// product is a webhook with two replicas and no gate.
type product struct {
	*webhook.Webhook
	t    *testing.T
	pods []corev1.Pod
}

func deploy(t *testing.T) *product {
	t.Helper()
	p := &product{t: t, Webhook: webhook.MustDeploy(t, shared, webhook.Options{
		Program: webhook.Plain, Replicas: 2, NoGate: true, Probe: webhook.HTTPProbe("/readyz", 1), Flags: []string{"--drain=0"},
	})}
	var err error
	p.pods, err = p.Pods(t.Context())
	p.must(err)
	return p
}

func (p *product) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *product) run(args ...string) check.Report {
	p.t.Helper()
	return check.MustRun(p.t, shared.Kubeconfig, append(args, "-n", p.Namespace)...)
}

// expect waits for findings of exactly these checks, since EndpointSlices lag behind a change.
func (p *product) expect(checks ...string) (found []check.Finding) {
	p.t.Helper()
	poll.Eventually(p.t, func() error {
		report := p.run()
		found = report.Findings
		return report.Has(checks...)
	})
	return found
}

// text returns the output for people, with single blanks.
func (p *product) text(args ...string) string {
	p.t.Helper()
	text, _, err := check.Text(p.t.Context(), shared.Kubeconfig, append(args, "-n", p.Namespace)...)
	p.must(err)
	p.t.Log("\n" + text)
	return strings.Join(strings.Fields(text), " ")
}

func (p *product) contains(text string, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if part = strings.ReplaceAll(part, "$ns", p.Namespace); !strings.Contains(text, part) {
			p.t.Errorf("no %q in: %s", part, text)
		}
	}
}

func (p *product) kubectl(args ...string) {
	p.t.Helper()
	shell.New(p.t, shared.Kubeconfig).Run("kubectl", append(args, "-n", p.Namespace)...)
}

// awaitFailingCalls shows that the API server agrees with a finding.
func (p *product) awaitFailingCalls() {
	p.t.Helper()
	poll.Eventually(p.t, func() error {
		if err := load.CheckAnswers(p.t.Context(), shared.Client, p.Namespace); !strings.Contains(fmt.Sprint(err), "failed calling webhook") {
			return errors.Join(errors.New("the webhook's calls do not fail"), err)
		}
		return nil
	})
}

// addPod starts one more pod behind the Service, which differs from the replicas by the change.
func (p *product) addPod(name string, change func(*corev1.PodSpec)) {
	p.t.Helper()
	// It lacks the label by which the ReplicaSet would adopt it.
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": webhook.Name}}, Spec: *p.pods[0].Spec.DeepCopy()}
	change(&pod.Spec)
	pods := shared.Client.CoreV1().Pods(p.Namespace)
	_, err := pods.Create(p.t.Context(), pod, metav1.CreateOptions{})
	p.must(err)
	poll.Eventually(p.t, func() error {
		if pod, err = pods.Get(p.t.Context(), name, metav1.GetOptions{}); err == nil && !cluster.IsReady(pod) {
			return fmt.Errorf("pod %s is not Ready: %+v", name, pod.Status)
		}
		return err
	})
}

func listeningOn(address string) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		container := &spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}})
		container.Args = append(container.Args, "--webhook-bind-address="+address)
	}
}

// runFix runs the commands of a fix as they are printed.
func (p *product) runFix(found check.Finding) {
	p.t.Helper()
	sh := shell.New(p.t, shared.Kubeconfig)
	kubectl, err := programs.Path(p.t.Context(), "kubectl")
	p.must(err)
	sh.Link("kubectl", kubectl)
	sh.Run("sh", "-ec", pasted(found.Fix))
}

// pasted returns the indented lines of a fix.
func pasted(fix string) (text string) {
	for line := range strings.Lines(fix) {
		if rest, indented := strings.CutPrefix(line, "  "); indented {
			text += rest
		}
	}
	return text
}
