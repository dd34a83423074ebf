package check_test

import (
	"encoding/json"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
	"syncgate.dev/syncgate/test/harness/shell"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// doctor waits for findings of exactly these checks.
func (p *product) doctor(checks ...string) []check.Finding {
	p.t.Helper()
	sh := shell.New(p.t, shared.Kubeconfig)
	sh.Link("gatecontroller", repo.MustBuild(p.t, controller.Dir))
	var report check.Report
	poll.Eventually(p.t, func() error {
		text, _ := sh.Try("gatecontroller", "doctor", "-n", p.Namespace, "-o", "json")
		report = check.Report{ExitCode: min(2, 2*len(checks))}
		if err := json.Unmarshal([]byte(text), &report); err != nil {
			return err
		}
		return report.Has(checks...)
	})
	return report.Findings
}

func TestAFailOpenWebhookWhoseBundleIsSetAside(t *testing.T) {
	t.Parallel()
	p := &product{t: t, Webhook: webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Replicas: 1})}
	p.must(p.Register(t.Context(), p.CA.CertPEM, func(other *admissionv1.ValidatingWebhook) {
		other.Name, other.Rules[0].Resources = "secrets.example.com", []string{"secrets"}
		other.FailurePolicy, other.ClientConfig.CABundle = new(admissionv1.Ignore), pki.NewCA().CertPEM
	}))
	createForbidden := func() error {
		return load.DryRun(t.Context(), shared.Client, p.Namespace, "secrets", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "forbidden"}})
	}
	found := p.doctor("RegistrationIgnored")[0]
	p.must(createForbidden())
	p.contains(found.Effect, "fail-open: requests to create/update secrets go through unchecked.")
	p.must(p.run().Has("CertificateUntrusted"))

	p.runFix(found)
	poll.Eventually(t, func() error { return load.WantDenied(createForbidden()) })
	p.doctor()
}

func TestACanaryThatNoReplicaPassesOrCanUse(t *testing.T) {
	t.Parallel()
	p := &product{t: t, Webhook: webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Replicas: 2})}
	for _, test := range []struct{ canary, want string }{
		{p.canary("deny", "harmless"), "CanaryFailsEverywhere"},
		{"{expect: deny, object: {apiVersion: v1, kind: Secrit}}", "BadAnnotation"},
	} {
		p.must(shared.AnnotateService(t.Context(), p.Namespace, webhook.Name, map[string]string{"canary.syncgate.dev/" + test.want: test.canary}))
		if objects := p.doctor(test.want)[0].Objects; !slices.Equal(objects, []string{"Service " + p.Namespace + "/webhook"}) {
			t.Errorf("%s is laid to %q", test.want, objects)
		}
		p.kubectl("annotate", "service", webhook.Name, "canary.syncgate.dev/"+test.want+"-")
		p.doctor()
	}
}

func TestAClosedPodThatGoesOnAnswering(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	p := &product{t: t, Webhook: d.Webhook}
	stale := p.leaveOneBehind(d.Tenant)
	p.must(shared.AnnotateService(t.Context(), p.Namespace, webhook.Name, map[string]string{"canary.syncgate.dev/baseline": d.Tenant.Canary(podsecurity.Baseline)}))
	shared.ExpectGate(t, &stale, corev1.ConditionFalse, "CanaryFailed")

	found := p.doctor("StillAnswering")[0]
	if !slices.Equal(found.Objects, []string{"Pod " + p.Namespace + "/" + stale.Name}) {
		t.Errorf("got %+v", found)
	}
	p.must(p.run().Has("StillAnswering"))
	p.runFix(found)
	p.doctor()
}
