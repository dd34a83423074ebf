package check_test

import (
	"fmt"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// expectOnlyTheRouteToFail applies the fix too.
func (p *product) expectOnlyTheRouteToFail(cause, effect string) {
	p.t.Helper()
	if p.expect(); !slices.Contains(check.Names(p.run().Advice), "RouteNotTried") {
		p.t.Error("nothing says that the route was not tried")
	}
	report := p.run("--test-calls")
	p.must(report.Has("CallsFail"))
	p.contains(report.Findings[0].Problem+report.Findings[0].Effect, cause, effect)
	p.text("--test-calls")
	p.runFix(report.Findings[0])
	poll.Eventually(p.t, func() error { return p.run("--test-calls").Has() })
	p.must(load.CheckAnswers(p.t.Context(), shared.Client, p.Namespace))
}

func TestAHeadlessService(t *testing.T) {
	t.Parallel()
	p := deploy(t)
	p.kubectl("delete", "service", webhook.Name)
	shared.MustApply(t, p.Namespace, `{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {clusterIP: None, selector: {app: webhook}, ports: [{port: 443, targetPort: webhook}]}}`)
	// Without this, the API server would go on using its connection.
	p.must(p.Rollout(t.Context()))
	p.awaitFailingCalls()
	p.expectOnlyTheRouteToFail(`ClusterIP "None"`, "configmaps fail.")
}

// The node has no DNS, as a control plane has none of the cluster's.
func TestAFailOpenURLThatTheAPIServerCannotResolve(t *testing.T) {
	t.Parallel()
	p := deploy(t)
	p.kubectl("patch", "validatingwebhookconfiguration", p.Namespace, "--type=json", "-p", fmt.Sprintf(`[
{op: replace, path: /webhooks/0/name, value: by-url.example.com}, {op: replace, path: /webhooks/0/failurePolicy, value: Ignore},
{op: remove, path: /webhooks/0/clientConfig/service}, {op: add, path: /webhooks/0/clientConfig/url, value: "https://%s/validate"}]`, p.ServiceName()))
	poll.Eventually(t, p.admitsForbidden)
	p.expectOnlyTheRouteToFail("calls to webhook by-url.example.com failed", "go through unchecked")
	p.contains(p.text(), "Advice (CallsHaveFailed)", "This is history", "It was skipped")
}

// admitsForbidden shows that the policy is bypassed.
func (p *product) admitsForbidden() error {
	forbidden := &corev1.ConfigMap{}
	forbidden.Name = "forbidden"
	return load.DryRun(p.t.Context(), shared.Client, p.Namespace, "configmaps", forbidden)
}

// A refusal that is left unread in the tunnel would make the later paths time out.
func TestAClientCertificateIsDemandedOnManyPaths(t *testing.T) {
	t.Parallel()
	w, err := webhook.Create(t.Context(), shared, webhook.Options{Program: oddServer, Replicas: 1, NoGate: true, Probe: listening, Change: func(deployment *appsv1.Deployment) {
		deployment.Spec.Template.Spec.Containers[0].Args = []string{"client-certificate"}
	}})
	p := &product{t: t, Webhook: w}
	p.must(err)
	w.DeleteAfter(t)
	var paths []func(*admissionv1.ValidatingWebhook)
	for i := range 4 {
		paths = append(paths, func(other *admissionv1.ValidatingWebhook) {
			other.Name, other.ClientConfig.Service.Path = fmt.Sprintf("path%d.example.com", i), new(fmt.Sprint("/", i))
		})
	}
	p.must(p.Register(t.Context(), p.CA.CertPEM, paths...))
	p.must(p.WaitRolledOut(t.Context()))
	p.awaitFailingCalls()
	p.expect()
	report := p.run("--test-calls", "--ignore=CallsFail")
	for _, registration := range report.Registrations {
		p.contains(registration.Replicas[0].Message, "demands a client certificate")
	}
	if len(report.Registrations) != 5 || len(report.Findings) > 0 {
		t.Errorf("got %+v", report)
	}
}
