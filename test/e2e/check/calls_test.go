package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

func (p *product) canary(expect, name string) string {
	return fmt.Sprintf("expect: %s\nobject: {apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}\n", expect, name, p.Namespace)
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "canary.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCanariesAreSentOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	p := deploy(t)
	p.must(p.Register(t.Context(), p.CA.CertPEM, func(other *admissionv1.ValidatingWebhook) {
		other.Name, other.Rules[0].Resources = "secrets.example.com", []string{"secrets"}
	}))
	p.kubectl("annotate", "service", webhook.Name, "syncgate.dev/test-calls=true", "canary.syncgate.dev/too-strict="+p.canary("deny", "harmless"))
	p.contains(p.text("-o", "wide"), "is verified for webhook.$ns.svc", "No findings.")
	if text := p.text("-o", "wide"); strings.Contains(text, "test call") || strings.Contains(text, "canary") {
		t.Errorf("a call was sent unasked: %s", text)
	}

	report := p.run("--test-calls")
	p.must(report.Has("CanaryFailed"))
	found := report.Findings[0]
	p.contains(found.Objects[0]+": "+found.Problem+found.Fix, "Service $ns/webhook: canary too-strict expected deny", "No replica passes", "canary.syncgate.dev/too-strict")
	if want := "fail-closed: requests to create/update configmaps may get wrong answers."; found.Effect != want {
		t.Errorf("the effect is %q, want %q", found.Effect, want)
	}

	p.contains(p.text("-o", "wide", "--canary", save(t, p.canary("deny", "forbidden"))), "canary from-file passes", "No findings.")
	p.must(p.run("--canary", save(t, p.canary("allow", "forbidden"))).Has("CanaryFailed"))

	p.kubectl("annotate", "service", webhook.Name, "--overwrite", "canary.syncgate.dev/too-strict=expect: maybe")
	report = p.run("--test-calls")
	p.must(report.Has("InvalidConfig"))
	p.contains(report.Findings[0].Objects[0]+": "+report.Findings[0].Fix, "Service $ns/webhook: Correct the annotation canary.syncgate.dev/too-strict of the Service")
}

func TestATestCallFindsAPathThatIsNotServed(t *testing.T) {
	t.Parallel()
	p := &product{t: t, Webhook: webhook.MustDeploy(t, shared, webhook.Options{Replicas: 1, NoGate: true})}
	p.must(p.run("--test-calls").Has())
	p.must(p.Register(t.Context(), p.CA.CertPEM, func(other *admissionv1.ValidatingWebhook) {
		other.Name, other.ClientConfig.Service.Path = "moved.example.com", new("/moved")
	}))
	p.awaitFailingCalls()
	p.must(p.run().Has())
	report := p.run("--test-calls")
	p.must(report.Has("WebhookCallFailed"))
	p.contains(report.Findings[0].Problem, "moved.example.com", "404")
	if first, moved := report.Registrations[0].Replicas[0], report.Registrations[1].Replicas[0]; first.Result != "OK" || moved.Result != "WebhookCallFailed" {
		t.Errorf("the served path has %+v, and the other %+v", first, moved)
	}
}

func TestAStaleReplicaOfAWebhookThatOthersWrote(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{NoGate: true, Level: podsecurity.Privileged})
	p := &product{t: t, Webhook: d.Webhook}
	p.must(p.run("--test-calls").Has())
	pods, err := p.Pods(t.Context())
	p.must(err)
	heal, err := shared.CutFromAPIServer(t.Context(), pods[0])
	p.must(err)
	defer func() { p.must(heal()) }()
	p.must(d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	canary := save(t, d.Tenant.Canary(podsecurity.Baseline))
	poll.Eventually(t, func() error {
		report := p.run("--canary", canary)
		if err := report.Has("CanaryFailed"); err != nil {
			return err
		}
		if objects := report.Findings[0].Objects; len(objects) != 2 || !strings.HasSuffix(objects[0], pods[0].Name) {
			return fmt.Errorf("want only pod %s, got %q", pods[0].Name, objects)
		}
		return nil
	})
	p.text("--canary", canary)
}
