package controller_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	canaryKey    = "canary.syncgate.dev/needs-owner"
	testCallsKey = "syncgate.dev/test-calls"
)

func TestAPolicyEngineThatRestartsEmptyStaysOutUntilItDenies(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner)
	r := w.serving(w.replica("a").unaware())[0].expect(open, "Ready", "canary needs-owner passes", "[canaries: needs-owner=Passed]")
	r.enforce(allowAll).update(kubelet.Restarted(), kubelet.Ready())
	r.expect(closed, "CanaryFailed", `canary needs-owner expected deny with "owner"`, "policy.example.com allowed it", "[canaries: needs-owner=CanaryFailed]")
	r.stays(closed, "CanaryFailed")
	r.enforce(ownerRequired).expect(open, "Ready")
}

func TestAnOpenGateIsAskedAgainOverTheSameConnection(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner)
	r := w.serving(w.replica("a").unaware())[0]
	r.expectCalls(2)
	if connections := r.callers.Load(); connections != 1 {
		t.Errorf("%d calls came over %d connections", r.calls.Load(), connections)
	}
}

func TestOnlyTheExpectedAnswerPasses(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner)
	for name, test := range map[string]struct {
		policy http.HandlerFunc
		cause  string
	}{
		"another-denial": {denyWith(400, "cache not ready"), `denied it with "cache not ready"`},
		"control-text":   {denyWith(400, "\x1b[2J\n[canaries: forged=Passed]"+strings.Repeat("x", 5000)), `"[2J (canaries: forged`},
	} {
		w.replica(name).enforce(test.policy).start().expect(closed, "CanaryFailed", test.cause).neverTurned(open)
	}
}

func TestAllowAndPatchCanariesGoToTheWebhooksThatMatch(t *testing.T) {
	w := newWorkload(t)
	w.annotateService("canary.syncgate.dev/adds-owner", strings.Replace(needsOwner, "deny, message: owner", "Patch", 1),
		"canary.syncgate.dev/allows", strings.Replace(needsOwner, "deny, message: owner", "ALLOW", 1))
	w.configure("Mutating", w.namespace, w.ca.CertPEM, checkedConfigMaps)
	w.awaitRegistration()
	patching := func(patch string) http.HandlerFunc {
		return admit(func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
		})
	}
	r := w.replica("a").enforce(patching(`[]`)).start().expect(closed, "CanaryFailed", "adds-owner expected patch", "allowed it unchanged")
	r.enforce(patching(`[{"op":"add","path":"/metadata/labels/owner","value":"x"}]`)).expect(open, "Ready", "[canaries: adds-owner=Passed allows=Passed]")
}

func TestACallThatTheAPIServerWouldNotAcceptHaltsARollout(t *testing.T) {
	for _, annotation := range [][]string{{testCallsKey, " TRUE "}, {canaryKey, needsOwner}} {
		t.Run(strings.Split(annotation[0], "/")[1], func(t *testing.T) {
			w := newWorkload(t).withPolicy(annotation...)
			old := w.serving(w.replica("old"))[0]
			for name, test := range map[string]struct {
				policy http.HandlerFunc
				cause  string
			}{
				"path-is-gone": {http.NotFound, "HTTP 404"},
				"panics":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "hung up"},
				"not-a-review": {reply(200, secret), "not a well-formed review"},
				"endless":      {reply(200, strings.Repeat(secret, 1<<18)), "larger than 1 MiB"},
				"hangs":        {func(_ http.ResponseWriter, request *http.Request) { allowAll(discard{}, request); hang(nil, request) }, "within its timeout of 2s"},
				"hands-off":    {http.RedirectHandler("/?again", http.StatusTemporaryRedirect).ServeHTTP, "HTTP 307"},
			} {
				r := w.replica(name).enforce(test.policy).start().expect(closed, "WebhookCallFailed", "webhook policy.example.com at /", test.cause)
				if r.neverTurned(open); strings.Contains(r.gate().Message, secret) {
					t.Errorf("the reply is echoed in %q", r.gate().Message)
				}
			}
			old.neverTurned(closed)
		})
	}
}

// discard lets a handler read a request without answering it.
type discard struct{ http.ResponseWriter }

func (discard) Write(data []byte) (int, error) { return len(data), nil }

func TestOneBadReplyClosesNoOpenGate(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner)
	r := w.serving(w.replica("a"), w.replica("sibling"))[0]
	var calls atomic.Int64
	r.enforce(func(rw http.ResponseWriter, request *http.Request) {
		if calls.Add(1) > 1 {
			ownerRequired(rw, request)
		}
	}).expectCalls(2)
	r.stays(open, "Ready")
	r.neverTurned(closed)
	r.enforce(http.NotFound).expect(closed, "WebhookCallFailed", "Closed while other replicas pass")
}

func TestAServerThatDemandsAClientCertificateOpensAndSaysSo(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner, testCallsKey, "true")
	withTLS := func(name string, version uint16, auth tls.ClientAuthType) *replica {
		r := w.replica(name)
		r.tlsConfig.Store(&tls.Config{Certificates: []tls.Certificate{w.ca.Issue(w.serverName()).TLS}, MaxVersion: version, ClientAuth: auth})
		return r
	}
	for name, version := range map[string]uint16{"tls12": tls.VersionTLS12, "tls13": tls.VersionTLS13} {
		withTLS(name, version, tls.RequireAnyClientCert).start().expect(open, "Ready", "but the server demands a client certificate", "needs-owner=NotSent")
		// One that merely asks is called like any other.
		withTLS(name+"-asks", version, tls.RequestClientCert).enforce(allowAll).start().expect(closed, "CanaryFailed")
	}
}

func TestNothingIsSentUnaskedOrToAServerThatHasNotVerified(t *testing.T) {
	w := newWorkload(t)
	w.startController("--test-calls")
	w.withPolicy(testCallsKey, "false")
	unasked := w.serving(w.replica("unasked"))[0]
	unasked.stays(open, "Ready")
	silent := []*replica{unasked}
	must(t, w.kubelet.Remove(t.Context(), unasked.pod))
	w.serving(w.replica("seen-later"))

	w.annotateService(testCallsKey, "", canaryKey, needsOwner)
	w.replica("asked").start().expect(open, "Ready", "a test call is answered", "canary needs-owner passes")
	silent = append(silent,
		w.replica("untrusted").serve(pki.NewCA().Issue(w.serverName())).start().expect(closed, "CertificateUntrusted"),
		w.replica("other-name").serve(w.ca.Issue("other")).start().expect(closed, "CertificateNameMismatch"),
		w.replica("handshake").annotate("tls", "handshake").start().expect(open, "Ready", "no canary or test call is sent"),
		w.replica("off").annotate("tls", "off").start().expect(open, "Ready", "no canary or test call is sent", "needs-owner=NotSent"))
	silent[1].stays(closed, "CertificateUntrusted")
	for _, r := range silent {
		if calls := r.calls.Load(); calls > 0 {
			t.Errorf("%s got %d calls", r.pod.Name, calls)
		}
	}
}

func TestByDefaultNoCallIsSent(t *testing.T) {
	w := newWorkload(t).withPolicy()
	r := w.serving(w.replica("a"))[0]
	if r.stays(open, "Ready"); r.calls.Load() > 0 {
		t.Errorf("%d calls", r.calls.Load())
	}
}

func TestAChangedCanaryTakesEffectAtOnceAndABadOneClosesNothing(t *testing.T) {
	w := newWorkload(t).withPolicy()
	all := w.serving(w.replica("good"), w.replica("stale").enforce(allowAll))
	for value, cause := range map[string]string{
		"expect: refuse": "must be allow, deny or patch",
		strings.Replace(needsOwner, "ConfigMap", "Secret", 1):            "matches no webhook",
		strings.Replace(needsOwner, "{expect", "{webhook: x, expect", 1): `no webhook named "x"`,
	} {
		w.annotateService("canary.syncgate.dev/typo", value)
		all[0].expect(open, "Held")
		r := w.replica(fmt.Sprint("new-", len(value))).start().expect(open, "Held", "canary typo of Service webhook", cause)
		must(t, w.kubelet.Remove(t.Context(), r.pod))
	}
	for _, r := range all {
		r.expect(open, "Held", "InvalidConfig").neverTurned(closed)
	}
	// It does not stand in the way of a good one.
	w.annotateService(canaryKey, "\ufeff# from Windows\r\nExpect: Deny\r\nobject:\r\n  {apiVersion: v1, kind: ConfigMap, metadata: {labels: {checked: 'yes'}}}\r\n")
	all[1].expect(closed, "CanaryFailed")
	w.annotateService("canary.syncgate.dev/typo", "", canaryKey, "")
	for _, r := range all {
		r.expect(open, "Ready")
	}
	all[0].neverTurned(closed)
}

func (w *workload) defineWidgets(versions, conversion string) {
	w.t.Helper()
	var all []string
	for i, name := range strings.Fields(versions) {
		all = append(all, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, name, i == 0))
	}
	if conversion != "" {
		conversion = `conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: ` + conversion + `}}`
	}
	w.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s.example.com},
  spec: {group: %[1]s.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%[2]s], %[3]s}}`, w.namespace, strings.Join(all, ","), conversion)
}

func TestACanaryWaitsForItsCRD(t *testing.T) {
	w := newWorkload(t)
	w.annotateService(canaryKey, fmt.Sprintf(`{expect: deny, object: {apiVersion: %s.example.com/v1, kind: Widget}}`, w.namespace), testCallsKey, "true")
	w.configure("Validating", w.namespace, w.ca.CertPEM, fmt.Sprintf(`rules: [{apiGroups: [%s.example.com], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]`, w.namespace))
	w.awaitRegistration()
	r := w.replica("a").start().expect(open, "Held", "serves no kind Widget")
	w.defineWidgets("v1", "")
	r.expect(open, "Ready", "canary needs-owner passes")
}

func TestAConversionPathGetsATestCall(t *testing.T) {
	w := newWorkload(t)
	w.annotateService(testCallsKey, "true")
	w.defineWidgets("v1 v2", w.clientConfig("webhook", w.ca.CertPEM))
	w.awaitRegistration()
	r := w.replica("a").enforce(http.NotFound).start().expect(closed, "WebhookCallFailed", "CustomResourceDefinition widgets.")
	r.enforce(func(rw http.ResponseWriter, request *http.Request) {
		var review apiextensionsv1.ConversionReview
		if json.NewDecoder(request.Body).Decode(&review) == nil && review.Request.DesiredAPIVersion == w.namespace+".example.com/v2" && len(review.Request.Objects) == 1 {
			converted := runtime.RawExtension{Raw: bytes.Replace(review.Request.Objects[0].Raw, []byte("/v1"), []byte("/v2"), 1)}
			review.Response = &apiextensionsv1.ConversionResponse{
				UID: review.Request.UID, ConvertedObjects: []runtime.RawExtension{converted}, Result: metav1.Status{Status: metav1.StatusSuccess},
			}
			_ = json.NewEncoder(rw).Encode(review)
		}
	}).expect(open, "Ready", "a test call is answered")
}

func TestARegistrationThatCannotReachThePodIsNamedAndBlocksOnlyUnderTestCalls(t *testing.T) {
	w := newWorkload(t).withPolicy()
	w.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{name: lost.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: webhook, port: 8443}}, %s}]}`, w.namespace, checkedConfigMaps)
	const named = "calls port 8443 of Service webhook, which has no such port"
	r := w.replica("a").start().expect(open, "Ready", named)
	w.annotateService(testCallsKey, "true")
	r.expect(open, "Held", "WebhookCallFailed")
	w.replica("b").start().expect(closed, "WebhookCallFailed", named)
	w.replica("c").mayOpenUnproven().start().expect(open, "Held", "suspended", named)
}

func TestObserveReportsCanariesAndEvictsNothing(t *testing.T) {
	w := newWorkload(t)
	w.configure("Validating", w.namespace, w.ca.CertPEM, checkedConfigMaps)
	w.annotateService(canaryKey, needsOwner, replaceAfterKey, "0s")
	c := w.startController("--observe", "--allow-eviction")
	w.replica("good").owned().start()
	stale := w.replica("stale").owned().start()
	w.expectMetric(c, 2, "syncgate_gates", "reason", "Ready")
	stale.enforce(allowAll)
	w.expectMetric(c, 1, "syncgate_gates", "reason", "CanaryFailed")
	poll.Consistently(t, awhile, func() error {
		if w.metric(c, "rest_client_requests_total") != w.metric(c, "rest_client_requests_total", "method", "GET") {
			return fmt.Errorf("an observer made requests other than GET")
		}
		return nil
	})
}

func TestABadServiceAnnotationGetsOneWarning(t *testing.T) {
	w := newWorkload(t).withPolicy(testCallsKey, "yes please", replaceAfterKey, "5s")
	all := w.serving(w.threeReplicas()...)
	service := &replica{w: w, pod: kubelet.GatedPod("webhook")}
	service.expectEvent(corev1.EventTypeWarning, "InvalidAnnotation", testCallsKey, `"yes please"`)
	service.expectEvent(corev1.EventTypeWarning, "EvictionNotAllowed", "--allow-eviction")
	all[0].stays(open, "Ready")
	for _, event := range service.events() {
		if event.Count > 2 {
			t.Errorf("%s was sent %d times", event.Reason, event.Count)
		}
	}
}
