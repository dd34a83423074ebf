package controller_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

func TestAPodsWayFromPendingToReadyGivesOneEventAStep(t *testing.T) {
	w := newWebhook(t)
	r := w.replica("a").syncing()
	r.pod = w.kubelet.MustCreate(t, r.pod)
	r.expect(closed, "ContainersNotReady", "container app has not started")
	r.update(kubelet.Running(r.ip))
	r.expect(closed, "InformersNotSynced", "1 of 1 informers", "namespaces")
	r.sync()
	r.expect(open, "Ready", "/sync-status passes", "verified for "+w.serverName())

	if got, want := r.gate().LastProbeTime, r.pod.Status.ContainerStatuses[0].State.Running.StartedAt; !got.Equal(&want) {
		t.Errorf("lastProbeTime is %s, want the container's start %s", got, want)
	}
	if cluster.IsReady(r.current()) {
		t.Error("the pod is Ready though its container is not")
	}
	r.expectEvent(corev1.EventTypeNormal, "Ready")
	var got []string
	for _, event := range r.events() {
		got = append(got, fmt.Sprintf("%s %s x%d", event.Type, event.Reason, event.Count))
	}
	slices.Sort(got)
	if want := []string{"Normal ContainersNotReady x1", "Normal InformersNotSynced x1", "Normal Ready x1"}; !slices.Equal(got, want) {
		t.Errorf("Events are %q, want %q", got, want)
	}
}

func TestADerivedCacheThatIsNotReadyKeepsTheGateClosed(t *testing.T) {
	r := newWebhook(t).replica("a")
	var compiled atomic.Bool
	r.tracker.AddCheck("policies-compiled", func() error {
		if !compiled.Load() {
			return errors.New("12 policies to go")
		}
		return nil
	})
	// Until then a policy engine would allow everything, so it must get no call.
	r.start().expect(closed, "CheckFailed", "policies-compiled (12 policies to go)")
	poll.Consistently(t, awhile, func() error {
		if cluster.IsReady(r.current()) {
			return errors.New("a replica that allows everything is Ready")
		}
		return nil
	})
	r.neverTurned(open)
	compiled.Store(true)
	r.expect(open, "Ready")
}

func TestAWebhookThatUsesNothingOfOursOpensOnContainersAndCertificate(t *testing.T) {
	w := newWebhook(t)
	r := w.replica("a").unaware()
	r.pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
		Path: "readyz", Port: intstr.FromString("health"), HTTPHeaders: []corev1.HTTPHeader{{Name: "X-Probe", Value: "yes"}},
	}}}
	r.answer(func(rw http.ResponseWriter, request *http.Request) {
		switch {
		case request.UserAgent() != "kube-probe/syncgate" || request.Header.Get("X-Probe") != "yes":
			rw.WriteHeader(http.StatusUnsupportedMediaType)
		case request.URL.Path == "/readyz/caches":
			http.Error(rw, "internal server error: pods are not synced", http.StatusInternalServerError)
		default:
			http.Error(rw, "[+]ping ok\n[-]caches failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
		}
	})
	r.start(kubelet.NotReady()).expect(closed, "ContainersNotReady", "caches (pods are not synced)")

	// The URL still fails: only the kubelet's word counts.
	r.update(kubelet.Ready())
	r.expect(open, "Ready", "the containers are ready", "verified for "+w.serverName())
	r.update(kubelet.NotReady())
	r.expect(closed, "ContainersNotReady")
}

func TestAHealthEndpointOverTLSDecides(t *testing.T) {
	w := newWorkload(t)
	r := w.replica("a").annotate("status-port", "webhook", "status-scheme", " HTTPS ", "status-format", "Health", "status-path", "readyz?verbose")
	var status atomic.Int32
	status.Store(http.StatusInternalServerError)
	server := &http.Server{TLSConfig: r.webhookServer.TLSConfig.Clone(), Handler: http.HandlerFunc(func(rw http.ResponseWriter, request *http.Request) {
		if request.URL.RequestURI() != "/readyz?verbose" {
			http.NotFound(rw, request)
			return
		}
		reply(int(status.Load()), "[-]informer-sync failed: reason withheld")(rw, request)
	})}
	r.pod.Spec.Containers[0].Ports[1].ContainerPort = listen(t, r.ip, server)
	r.start().expect(closed, "CheckFailed", "HTTP 500", "informer-sync")
	status.Store(http.StatusAccepted)
	r.expect(open, "Ready", "no webhook registration was found")
}

func TestIPv6AddressesWork(t *testing.T) {
	w := newWebhook(t)
	r := w.replicaAt("a", loopback.IPv6).syncing().start().expect(closed, "InformersNotSynced", "http://[::1]:")
	r.sync()
	r.expect(open, "Ready", "verified for "+w.serverName())
}

func TestARequiredEntryMustBeReported(t *testing.T) {
	r := newWorkload(t).replica("a").annotate("require", " namespaces,, widgets.example.com ")
	r.start().expect(closed, "CheckFailed", "widgets.example.com")
	r.tracker.Add("widgets.example.com", r)
	r.expect(open, "Ready")
}

func TestABadAnnotationKeepsAClosedGateClosedAndAnOpenOneOpen(t *testing.T) {
	w := newWebhook(t)
	w.serving(w.replica("sibling"))
	r := w.replica("a").annotate("tls", "sometimes", "status-prot", "8081").start()
	r.expect(closed, "InvalidConfig", "syncgate.dev/tls", `"sometimes"`, `"verify"`)
	r.expectEvent(corev1.EventTypeWarning, "UnknownAnnotation", "syncgate.dev/status-prot", "did you mean syncgate.dev/status-port?")

	r.setAnnotation("tls", "")
	r.expect(open, "Ready")
	r.setAnnotation("open-after", "soon")
	r.expect(open, "Held", "syncgate.dev/open-after", `"soon"`).stays(open, "Held")
}

func TestOverrideBeatsEverythingElse(t *testing.T) {
	r := newWebhook(t).replica("a").syncing().annotate("override", "OPEN", "tls", "sometimes")
	r.start().expect(open, "Overridden")
	r.setAnnotation("tls", "")
	r.sync()
	r.setAnnotation("override", "closed")
	r.expect(closed, "Overridden").stays(closed, "Overridden")
	r.setAnnotation("override", "")
	r.expect(open, "Ready")
}

func TestOpenAfterHoldsUntilThePodPassesOrRestarts(t *testing.T) {
	r := newWebhook(t).replica("a").syncing().annotate("open-after", "1h")
	r.start(kubelet.StartedAt(time.Now().Add(-time.Hour + 2*time.Second)))
	r.expect(open, "OpenedAfterTimeout", "InformersNotSynced").stays(open, "OpenedAfterTimeout")

	r.update(kubelet.Restarted())
	r.expect(closed, "InformersNotSynced")

	r.update(kubelet.StartedAt(time.Now().Add(-2 * time.Hour)))
	r.expect(open, "OpenedAfterTimeout")
	r.sync()
	r.expect(open, "Ready")
	// It has passed, so the timeout no longer applies.
	r.syncing().expect(closed, "InformersNotSynced").stays(closed, "InformersNotSynced")
}

func TestPodsWithoutTheGateAreCheckedOnlyBesideGatedOnesAndNeverWritten(t *testing.T) {
	w := newWebhook(t)
	ungated := w.replica("ungated")
	ungated.pod.Spec.ReadinessGates = nil
	ungated.start()
	poll.Consistently(t, awhile, func() error {
		if requests := ungated.statusRequests.Load() + ungated.handshakes.Load(); requests > 0 {
			return fmt.Errorf("a Service with no gated pod got %d requests", requests)
		}
		return nil
	})
	gated := w.serving(w.replica("gated"))[0]
	gated.statusServer.Close()
	gated.expect(closed, "StatusUnreachable", "Closed while other replicas pass")
	ungated.statusServer.Close()
	gated.expect(open, "Held")
	if gate, events := ungated.gate(), ungated.events(); gate.Type != "" || len(events) > 0 {
		t.Errorf("an ungated pod got the condition %+v and the Events %v", gate, events)
	}
}

func TestFinishedPodsAreNeitherProbedNorWritten(t *testing.T) {
	w := newWebhook(t)
	// The failed pod's address now belongs to a healthy server.
	failed := w.replica("failed")
	failed.pod = w.kubelet.MustCreate(t, failed.pod)
	failed.expect(closed, "ContainersNotReady").update(kubelet.Running(failed.ip), kubelet.Failed())
	terminating := w.replica("terminating").syncing().start().expect(closed, "InformersNotSynced")
	must(t, shared.Client.CoreV1().Pods(w.namespace).Delete(t.Context(), "terminating", metav1.DeleteOptions{}))
	// Events of one watch arrive in order, so by now the controller has seen both.
	w.serving(w.replica("later"))

	terminating.sync()
	terminating.stays(closed, "InformersNotSynced")
	if version, probes := failed.current().ResourceVersion, failed.statusRequests.Load()+failed.handshakes.Load(); version != failed.pod.ResourceVersion || probes > 0 {
		t.Errorf("a failed pod got %d probes, and went from version %s to %s", probes, failed.pod.ResourceVersion, version)
	}
}

func TestAReplyMustCarryThePodsOwnUID(t *testing.T) {
	r := newWebhook(t).replica("a").answer(document("Synced", `"podUID":"someone-else"`))
	r.start().expect(closed, "StatusInvalid", "another pod's podUID").neverTurned(open)
	r.answer(document("Synced", fmt.Sprintf(`"podUID":%q`, r.pod.UID))).expect(open, "Ready")
}
