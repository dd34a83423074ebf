package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/shell"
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

// leaveOneBehind raises the tenant's level while one replica is cut off, and returns that one.
func (p *product) leaveOneBehind(tenant *podsecurity.Tenant) corev1.Pod {
	pods, err := p.Pods(p.t.Context())
	p.must(err)
	heal, err := shared.CutFromAPIServer(p.t.Context(), pods[0])
	p.must(err)
	p.t.Cleanup(func() { p.must(heal()) })
	p.must(tenant.SetLevel(p.t.Context(), podsecurity.Baseline))
	return pods[0]
}

func TestAStaleReplicaOfAWebhookThatOthersWrote(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{NoGate: true, Level: podsecurity.Privileged})
	p := &product{t: t, Webhook: d.Webhook}
	p.must(p.run("--test-calls").Has())
	stale := p.leaveOneBehind(d.Tenant)
	canary := save(t, d.Tenant.Canary(podsecurity.Baseline))
	poll.Eventually(t, func() error {
		report := p.run("--canary", canary)
		if err := report.Has("CanaryFailed"); err != nil {
			return err
		}
		if objects := report.Findings[0].Objects; len(objects) != 2 || !strings.HasSuffix(objects[0], stale.Name) {
			return fmt.Errorf("want only pod %s, got %q", stale.Name, objects)
		}
		return nil
	})
	p.text("--canary", canary)

	t.Log("with no expected answer")
	report := p.run("--compare")
	p.must(report.Has("ReplicasDisagree"))
	p.contains(report.Findings[0].Objects[0]+": "+report.Findings[0].Problem, "Pod $ns/"+stale.Name+": ", "the others answer deny", podsecurity.Denial, "but it answers allow")
	p.text("--compare")
	p.runFix(report.Findings[0])
	p.must(p.WaitRolledOut(t.Context()))
	poll.Eventually(t, func() error { return p.run("--compare").Has() })
}

// mutate registers a mutating webhook for the ConfigMaps of the product's namespace.
func (p *product) mutate(path, fields string) {
	shared.MustApply(p.t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
name: %[2]s.example.com, clientConfig: %[3]s, sideEffects: None, admissionReviewVersions: [v1], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], matchConditions: [{name: not-the-root-ca, expression: "request.name != 'kube-root-ca.crt'"}],
%[4]s}]}`, p.Namespace, path, strings.Replace(clientConfig(p.Webhook), "/validate", "/"+path, 1), fields))
}

// awaitDryRun waits until what kubectl prints for a dry run of the ConfigMap holds the text.
func (p *product) awaitDryRun(fields, want string) (text string) {
	p.t.Helper()
	sh := shell.New(p.t, shared.Kubeconfig)
	file := sh.Write("object.yaml", "{apiVersion: v1, kind: ConfigMap, "+fields+"}")
	poll.Eventually(p.t, func() error {
		out, err := sh.Try("kubectl", "create", "-n", p.Namespace, "--dry-run=server", "--validate=false", "-o=yaml", "-f", file)
		if text = fmt.Sprint(out, err); !strings.Contains(text, want) {
			return fmt.Errorf("no %q in: %s", want, text)
		}
		return nil
	})
	return text
}

func (p *product) advice(name string, args ...string) check.Finding {
	p.t.Helper()
	report := p.run(args...)
	p.must(report.Has())
	i := slices.Index(check.Names(report.Advice), name)
	if i < 0 {
		p.t.Fatalf("no %s in %+v", name, report.Advice)
	}
	return report.Advice[i]
}

func TestRepliesAreLaidToTheirWebhook(t *testing.T) {
	t.Parallel()
	p := deployOdd(t, "paths")
	defer p.kubectl("delete", "mutatingwebhookconfiguration", p.Namespace)
	p.mutate("forgets", "")
	p.awaitDryRun("metadata: {name: forbidden}", "that name is taken")
	report := p.run("--canary", save(t, p.canary("allow", "forbidden")))
	p.must(report.Has("CanaryFailed"))
	if objects := report.Findings[0].Objects; !slices.Equal(objects, []string{"Service " + p.Namespace + "/webhook", "ValidatingWebhookConfiguration " + p.Namespace}) {
		t.Errorf("a denial is laid to %q", objects)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(p.canary("deny", "forbidden"))
	p.must(err)
	p.contains(p.text("--canary", save(t, utf16)), "Answers:", `deny "that name is taken" from webhook-`, "No findings.")

	t.Log("a patch that removes a field")
	p.awaitDryRun("metadata: {name: immutable}, immutable: true", "apiVersion: v1\nkind: ConfigMap")
	immutable := strings.Replace(p.canary("allow", "immutable"), "kind:", "immutable: true, kind:", 1)
	p.contains(p.advice("PatchRemovesFields", "--canary", save(t, immutable)).Problem, "forgets.example.com removes immutable")

	t.Log("a patch that applies to a real object, but not to ours")
	p.mutate("assumes", "")
	p.awaitDryRun("metadata: {name: a}, data: {a: b}", "added:")
	p.contains(p.advice("WebhookCallFailed", "--test-calls").Fix, "made-up object")

	t.Log("a recovered panic, which fails the request though the webhook fails open")
	p.mutate("recovers", "failurePolicy: Ignore")
	p.awaitDryRun("metadata: {name: a}", "[recovered]")
	report = p.run("--test-calls")
	p.must(report.Has("WebhookCallFailed"))
	p.contains(report.Findings[0].Effect, "fail-open: requests to create configmaps fail when")

	t.Log("a slow answer")
	p.mutate("slow", "timeoutSeconds: 5")
	p.contains(p.advice("SlowAnswers", "--test-calls", "--ignore=CallsFail").Problem, "Just now", "slow.example.com")
}
