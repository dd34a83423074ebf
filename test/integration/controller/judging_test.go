package controller_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const addOwner = `[{"op":"add","path":"/metadata/labels/owner","value":"team-a"}]`

func patchWith(patch string) http.HandlerFunc {
	return admit(func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	})
}

// withInjector registers a mutating webhook, and annotates its Service.
func (w *workload) withInjector(fields string, annotations ...string) *workload {
	w.t.Helper()
	w.annotateService(annotations...)
	w.configure("Mutating", w.namespace, w.ca.CertPEM, fields)
	w.awaitRegistration()
	return w
}

func expecting(fields string) string {
	return strings.Replace(needsOwner, "expect: deny, message: owner", fields, 1)
}

func TestARecoveredPanicIsAnError(t *testing.T) {
	t.Parallel()
	// The text has the canary's message in it.
	panics := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { panic("no owner") })}
	for _, annotation := range [][]string{{testCallsKey, "true"}, {compareKey, "true"}, {canaryKey, needsOwner}} {
		t.Run(strings.Split(annotation[0], "/")[1], func(t *testing.T) {
			w := newWorkload(t).withPolicy(annotation...)
			w.serving(w.replica("good"))
			w.replica("panics").enforce(panics.ServeHTTP).start().expect(closed, "WebhookCallFailed", "code 500", "panic: no owner").neverTurned(open)
		})
	}
}

func TestADenialWithCode500IsAnAnswerOnlyWithTheCanarysMessage(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner)
	w.serving(w.replica("right").enforce(denyWith(500, "an owner label is required")))
	w.replica("broken").enforce(denyWith(500, "the cache is empty")).start().expect(closed, "WebhookCallFailed", "code 500", "the cache is empty")
}

func TestAPatchIsJudgedByWhatItDoes(t *testing.T) {
	w := newWorkload(t).withInjector(checkedConfigMaps, canaryKey, expecting(`expect: patch, patch: "owner: team-a"`))
	w.serving(w.replica("good").enforce(patchWith(addOwner)))
	for name, test := range map[string]struct{ patch, reason, cause string }{
		"unsynced":    {`[{"op":"add","path":"/metadata/creationTimestamp","value":null}]`, "CanaryFailed", "allowed it unchanged"},
		"other-owner": {strings.Replace(addOwner, "team-a", "nobody", 1), "CanaryFailed", `metadata.labels.owner="nobody"`},
		"number":      {strings.Replace(addOwner, `"team-a"`, "1", 1), "WebhookCallFailed", "leaves no valid object"},
	} {
		w.replica(name).enforce(patchWith(test.patch)).start().expect(closed, test.reason, test.cause).neverTurned(open)
	}
}

func TestACanaryMayExpectItsObjectUnchanged(t *testing.T) {
	w := newWorkload(t).withInjector(checkedConfigMaps, canaryKey, expecting("expect: unchanged"))
	w.serving(w.replica("good").enforce(patchWith(`[{"op":"add","path":"/metadata/creationTimestamp","value":null}]`)))
	w.replica("eager").enforce(patchWith(addOwner)).start().expect(closed, "CanaryFailed", "expected unchanged", "with a patch")
}

func TestAServerThatWantsATokenOpensAndSaysSo(t *testing.T) {
	w := newWorkload(t).withPolicy(canaryKey, needsOwner, testCallsKey, "true")
	w.replica("a").enforce(reply(http.StatusUnauthorized, "")).start().expect(open, "Ready", "the server demands credentials", "needs-owner=NotSent")
}

func TestAPatchMayAppendToWhatEveryPodIsGiven(t *testing.T) {
	w := newWorkload(t).withInjector(strings.Replace(checkedConfigMaps, "configmaps", "pods", 1), testCallsKey, "true", canaryKey,
		`{patch: '"key":"tenant"', object: {apiVersion: v1, kind: Pod, metadata: {labels: {checked: "yes"}}, spec: {containers: [{name: app, image: app}]}}}`)
	appends := patchWith(`[{"op":"add","path":"/spec/tolerations/-","value":{"key":"tenant","operator":"Exists"}},
{"op":"add","path":"/spec/volumes/-","value":{"name":"scratch"}},{"op":"add","path":"/spec/securityContext/runAsUser","value":1}]`)
	w.replica("a").enforce(appends).start().expect(open, "Ready", "a test call is answered", "canary needs-owner passes")
}

func TestAFailedConversionIsAnError(t *testing.T) {
	w := newWorkload(t)
	w.annotateService(compareKey, "true")
	w.defineWidgets("v1 v2", w.clientConfig("webhook", w.ca.CertPEM))
	w.awaitRegistration()
	w.replica("a").enforce(func(rw http.ResponseWriter, request *http.Request) {
		var review apiextensionsv1.ConversionReview
		if json.NewDecoder(request.Body).Decode(&review) == nil {
			review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusFailure, Message: "unknown version"}}
			_ = json.NewEncoder(rw).Encode(review)
		}
	}).start().expect(closed, "WebhookCallFailed", `the conversion failed with "unknown version"`)
}

// Some frameworks deny with the code 500, so the replica that passes may be the one that has missed a policy.
func TestAnErrorThatASampleMayHaveCausedClosesOnlyAMinority(t *testing.T) {
	w := newWorkload(t)
	all := w.compared(3)
	for _, r := range all[1:] {
		r.enforce(denyWith(500, "a team label is required"))
	}
	for _, r := range all[1:] {
		r.expect(open, "Held", "code 500").stays(open, "Held")
		r.neverTurned(closed)
	}
	all[1].enforce(ownerRequired)
	all[2].expect(closed, "WebhookCallFailed")
}
