package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"syncgate.dev/syncgate/test/harness/check"
	"syncgate.dev/syncgate/test/harness/kubelet"
)

// These need no pod that answers. The rest of check is tested on the real node.

func (s *site) runCheck(findings ...string) check.Report {
	s.t.Helper()
	found := check.MustRun(s.t, shared.Kubeconfig, "-n", s.namespace)
	s.check(found.Has(findings...))
	return found
}

// registerAt adds a webhook that no request of any test matches.
func (s *site) registerAt(name, clientConfig string) {
	s.t.Helper()
	s.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: NAMESPACE-%s}, webhooks: [{
name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: %s, %s}]}`, name, clientConfig, rule("CREATE", "example.com", "nothings")))
}

func TestCheckOfNothing(t *testing.T) {
	s := newSite(t)
	s.expect(s.run(0, "check -n NAMESPACE -o json").stdout, `{ "registrations": [], "findings": [], "advice": [], "notChecked": [] }`)
	if quiet := s.run(0, "check -n NAMESPACE"); quiet.stderr != "" {
		t.Errorf("progress went to a file: %q", quiet.stderr)
	}
	s.expect(s.onTerminal("check -n NAMESPACE"), "Checked 0 of 0 replicas", "No findings.")
}

func TestCheckRefusesBadInput(t *testing.T) {
	s := newSite(t)
	s.register("Validating", rule("CREATE", "", "secrets"))
	const configMap = "object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"
	for line, want := range map[string]string{
		"--wait=-1s":                             "cannot be negative",
		"-n Not_A_Name":                          "not a namespace name",
		"--ignore Nothing":                       "is no check",
		"--canary missing":                       "--canary missing: open missing: no such file",
		"--canary .":                             "is a directory",
		"--canary " + s.shell.Write("empty", ""): "object is missing",
		"--canary " + s.shell.Write("huge", strings.Repeat("#", 1<<20)):              "larger than 64 KiB",
		"--canary " + s.shell.Write("elsewhere", "\ufeffexpect: Deny\r\n"+configMap): "matches no webhook",
	} {
		s.expect(s.run(1, "check -n NAMESPACE "+line).stderr, want)
	}
	s.registerAt("second", "{service: {namespace: NAMESPACE, name: second}}")
	s.registerAt("third", "{service: {namespace: NAMESPACE, name: third}}")
	s.shell.Write("both", "expect: deny\nwebhook: a.example.com\n"+configMap)
	s.expect(s.run(1, "check -n NAMESPACE --canary both").stderr, "the Services $ns/second, $ns/third; choose one")
}

func TestCheckFollowsURLsOnlyToServices(t *testing.T) {
	s := newSite(t)
	s.apply(`
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: webhook.invalid}}
---
{apiVersion: v1, kind: Service, metadata: {name: short}, spec: {selector: {app: none}, ports: [{port: 443}]}}`)
	s.registerAt("alias", "{service: {namespace: NAMESPACE, name: alias}}")
	s.registerAt("short", "{url: 'https://short.NAMESPACE/mutate'}")
	s.registerAt("domain", "{url: 'https://no-service.NAMESPACE/mutate'}")
	s.registerAt("gone", "{url: 'https://gone.NAMESPACE.svc/mutate'}")
	s.runCheck("NoReadyReplica")
	table := s.run(2, "check -n NAMESPACE").stdout
	s.expect(table, "$ns/alias mutating/$ns-alias fail-closed NotExamined", "$ns/short mutating/$ns-short fail-closed NoReadyReplica",
		"https://gone.$ns.svc/mutate mutating/$ns-gone fail-closed NotExamined")
	s.expectNo(table, "delete")

	var fromYAML check.Report
	s.check(yaml.UnmarshalStrict([]byte(s.run(2, "check -n NAMESPACE -o yaml --wait=1ms").stdout), &fromYAML))
	if len(fromYAML.Registrations) != 4 || len(fromYAML.Findings) != 1 {
		t.Errorf("got %+v", fromYAML)
	}
}

func TestCheckReadsTheEndpointsOfAServiceWithNoSelector(t *testing.T) {
	s := newSite(t)
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: manual}, spec: {ports: [{name: https, port: 443}, {name: metrics, port: 80}]}}`)
	s.registerAt("manual", "{service: {namespace: NAMESPACE, name: manual}}")
	endpoint := func(port string, ready bool) {
		s.apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual, labels: {kubernetes.io/service-name: manual}},
addressType: IPv4, ports: [{name: %s, port: 9443}], endpoints: [{addresses: [192.0.2.1], conditions: {ready: %t}}]}`, port, ready))
	}
	endpoint("https", false)
	s.runCheck("NoReadyReplica")
	endpoint("metrics", true)
	s.runCheck("NoReadyReplica")
	endpoint("https", true)
	if got := s.runCheck().Registrations[0]; got.Result != "NotExamined" {
		t.Errorf("got %+v", got)
	}
}

func TestCheckGivesOnlyAdviceOnWhatIsNeverCalled(t *testing.T) {
	s := newSite(t)
	s.convertThrough("gone", "v1")
	if advice := check.Names(s.runCheck().Advice); !slices.Equal(advice, []string{"ServiceMissing"}) {
		t.Errorf("the advice is %q", advice)
	}
	s.convertThrough("gone", "v1", "v2")
	found := s.runCheck("ServiceMissing").Findings[0]
	s.expect(found.Effect, "convert Widget.$ns.example fail")
	s.expectNo(found.Fix, "delete")
	s.runFix(found)
	s.runCheck()
}

func TestCheckExplainsPodsThatDoNotRun(t *testing.T) {
	s := newSite(t)
	s.register("Validating", rule("CREATE", "", "secrets"))
	s.kubelet.MustUpdate(t, s.pod("crashed"), kubelet.Terminated())
	s.kubelet.MustUpdate(t, s.pod("ended"), kubelet.Failed())
	got := s.run(2, "check -n NAMESPACE").stdout
	s.expect(got, "crashed (not Ready) ContainersNotReady", "NoReadyReplica: Service $ns/webhook", "Advice (ContainersNotReady): Pod $ns/crashed", "exited with code")
	s.expectNo(got, "ended")
}

func TestTextFromARegistrationCannotDriveTheTerminal(t *testing.T) {
	s := newSite(t)
	s.registerAt("odd", `{service: {namespace: NAMESPACE, name: "one\e[2J\nforged"}}`)
	got := s.run(2, "check -n NAMESPACE -o wide").stdout
	s.expect(got, "ServiceMissing: Service $ns/one")
	s.expectNo(got, "\x1b", "\nforged")
}
