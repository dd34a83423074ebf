package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/poll"
)

// awaitBlocked waits until the API server does, or does not, refuse a dry run of the object for want of a webhook.
func (s *site) awaitBlocked(object string, want bool) {
	s.t.Helper()
	file := s.shell.Write("object.yaml", strings.ReplaceAll(object, "NAMESPACE", s.namespace))
	poll.Eventually(s.t, func() error {
		_, err := s.shell.Try("kubectl", "create", "--dry-run=server", "--validate=false", "-f", file)
		if blocked := strings.Contains(fmt.Sprint(err), "failed calling webhook"); blocked != want || !want && err != nil {
			return fmt.Errorf("want blocked to be %t, got %s", want, fmt.Sprint(err))
		}
		return nil
	})
}

// named returns the findings or advice of one check that name the object.
func named(all []finding, check, object string) []finding {
	return slices.DeleteFunc(slices.Clone(all), func(f finding) bool { return f.Check != check || !slices.Contains(f.Objects, object) })
}

func (s *site) configuration(kind string) string {
	return kind + "WebhookConfiguration " + s.namespace
}

func (s *site) blocksRecovery(args ...string) []finding {
	return named(check.MustRun(s.t, s.cluster.Kubeconfig, args...).Findings, "BlocksRecovery", s.configuration("Validating"))
}

// registerEverywhere is register for the namespaces that the selector matches.
func (s *site) registerEverywhere(namespaceSelector, fields string) {
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: webhook}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAMESPACE}, webhooks: [{name: NAMESPACE.example.com, sideEffects: None,
admissionReviewVersions: [v1], clientConfig: {service: {namespace: NAMESPACE, name: webhook}}, namespaceSelector: ` + namespaceSelector + `, ` + fields + `}]}`)
}

func podIn(namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s}, spec: {containers: [{name: app, image: app}], %s}}", namespace, name, spec)
}

// These webhooks reach into all of a cluster, so they come one after another in one of their own.
func TestAWebhookThatBlocksRecovery(t *testing.T) {
	t.Parallel()
	own := cluster.MustStart(t, cluster.Options{})
	own.MustApply(t, "", podIn("kube-system", "network-plugin", "priorityClassName: system-node-critical"))
	own.MustApply(t, "", podIn("kube-system", "dashboard", ""))
	const notItsOwn = "{matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [NAMESPACE]}]}"
	for _, test := range []struct{ namespaces, rule, refused, want string }{
		{notItsOwn, rule("CREATE", "", "pods"), podIn("kube-system", "another", ""), "Pod kube-system/network-plugin: Webhook $ns.example.com fails closed, and matches the creation of critical pods"},
		{notItsOwn, strings.Replace(rule("*", "", "nodes/*"), "Namespaced", "Cluster", 1), "{apiVersion: v1, kind: Node, metadata: {name: new}}", "writes to nodes"},
		{notItsOwn, rule("*", "coordination.k8s.io", "leases"), "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: kube-scheduler}}", "the nodes' Leases; the control plane's Leases"},
		{"{}", rule("CREATE", "", "configmaps"), "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: NAMESPACE, name: kube-root-ca.crt}}", "kube-root-ca.crt"},
	} {
		s := siteIn(t, own)
		s.pod("a", ungated)
		s.registerEverywhere(test.namespaces, test.rule)
		s.awaitBlocked(test.refused, true)
		found := s.blocksRecovery("-n", s.namespace)
		if len(found) != 1 {
			t.Fatalf("%s gave %+v", test.rule, found)
		}
		s.expect(strings.Join(found[0].Objects, ",")+": "+found[0].Problem, test.want)
		s.expectNo(strings.Join(found[0].Objects, ","), "dashboard")
		s.run(2, "check -n NAMESPACE")

		s.runFix(found[0])
		s.awaitBlocked(test.refused, false)
		if found := s.blocksRecovery("-n", s.namespace); len(found) > 0 {
			t.Errorf("the fix left %+v", found)
		}
		s.check(own.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), s.namespace, metav1.DeleteOptions{}))
	}
}

func TestWebhooksThatMatchEachOthersPods(t *testing.T) {
	t.Parallel()
	for _, size := range []int{2, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			ring := []*site{newSite(t)}
			for len(ring) < size {
				ring = append(ring, siteIn(t, shared))
			}
			for _, s := range ring {
				s.pod("a", ungated)
			}
			first := ring[0]
			for i, s := range ring {
				if found := first.blocksRecovery("-n", first.namespace); len(found) > 0 {
					t.Fatalf("a ring that is still open gave %+v", found)
				}
				next := ring[(i+1)%size]
				s.registerEverywhere("{matchLabels: {kubernetes.io/metadata.name: "+next.namespace+"}}", rule("CREATE", "", "pods"))
				next.awaitBlocked(podIn("NAMESPACE", "b", ""), true)
			}
			found := first.blocksRecovery("-n", first.namespace)
			if len(found) != 1 || !slices.Contains(found[0].Objects, ring[1].configuration("Validating")) {
				t.Fatalf("got %+v", found)
			}
			first.expect(found[0].Problem, "Webhook $ns.example.com", "the pods of webhook "+ring[1].namespace+".example.com")

			first.runFix(found[0])
			ring[1].awaitBlocked(podIn("NAMESPACE", "b", ""), false)
			if found := ring[1].blocksRecovery("-n", ring[1].namespace); len(found) > 0 {
				t.Errorf("the fix left %+v", found)
			}
		})
	}
}
