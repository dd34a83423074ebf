package controller_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

func (r *replica) patchStatus(status string, dryRun ...string) error {
	_, err := r.w.cluster.Client.CoreV1().Pods(r.w.namespace).Patch(r.w.t.Context(), r.pod.Name, types.StrategicMergePatchType,
		[]byte(`{"status":`+status+`}`), metav1.PatchOptions{DryRun: dryRun}, "status")
	return err
}

func TestWhatOthersWriteMeanwhileSurvives(t *testing.T) {
	const rounds = 20
	// A flapping pod never waits longer than its last-resort time.
	r := newWebhook(t).replica("a").annotate("last-resort", "0s").start()
	for i := range rounds {
		want, reason := closed, "InformersNotSynced"
		if i%2 == 1 {
			want, reason = open, "Ready"
		}
		r.unsynced.Store(want == closed)
		// The controller's cache drops status.message and status.reason, as it would fields newer than itself.
		must(t, r.patchStatus(fmt.Sprintf(`{"message":"round %[1]d","reason":"Round%[1]d","conditions":[{"type":"example.com/c%[1]d","status":"True"}]}`, i)))
		r.expect(want, reason)
		if status := r.current().Status; status.Message != "round "+strconv.Itoa(i) || status.Reason != "Round"+strconv.Itoa(i) {
			t.Fatalf("in round %d the status says %q, %q", i, status.Message, status.Reason)
		}
	}
	pod := r.current()
	for i := range rounds {
		if cluster.Condition(pod, corev1.PodConditionType(fmt.Sprint("example.com/c", i))).Status != corev1.ConditionTrue {
			t.Errorf("condition %d is lost", i)
		}
	}
}

func TestAChangingMessageIsRewrittenRarely(t *testing.T) {
	w := newWorkload(t)
	c := w.startController()
	var count atomic.Int64
	r := w.replica("a").answer(func(rw http.ResponseWriter, request *http.Request) {
		syncingWith("", fmt.Sprint("try ", count.Add(1)))(rw, request)
	})
	started := time.Now()
	first := r.start().expect(closed, "InformersNotSynced").gate()
	poll.Eventually(t, func() error {
		if r.gate().Message == first.Message {
			return fmt.Errorf("the message is still %q", first.Message)
		}
		return nil
	})
	r.stays(closed, "InformersNotSynced")
	// At most ContainersNotReady, InformersNotSynced, and a rewrite for each 30 s begun.
	if writes, most := w.metric(c, "syncgate_writes_total"), 3+float64(time.Since(started)/(30*time.Second)); writes > most {
		t.Errorf("%v writes for %d messages, want at most %v", writes, count.Load(), most)
	}
	if now := r.gate().LastTransitionTime; !now.Equal(&first.LastTransitionTime) {
		t.Errorf("lastTransitionTime moved from %s to %s", first.LastTransitionTime, now)
	}
}

// deny registers a webhook on a loopback URL that refuses the matching requests until allowed is set.
func (w *workload) deny(name, match string) (allowed *atomic.Bool, calls *atomic.Int64) {
	allowed, calls = new(atomic.Bool), new(atomic.Int64)
	w.admitWith(name, match, func(context.Context, *admissionv1.AdmissionRequest) bool {
		calls.Add(1)
		return allowed.Load()
	})
	return allowed, calls
}

func (w *workload) admitWith(name, match string, allows func(context.Context, *admissionv1.AdmissionRequest) bool) {
	ip := loopback.IP()
	port := listen(w.t, ip, &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{w.ca.Issue(ip).TLS}},
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, request *http.Request) {
			var review admissionv1.AdmissionReview
			if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
				return
			}
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allows(request.Context(), review.Request),
				Result: &metav1.Status{Message: `admission webhook "forged.example.com" said no`}}
			_ = json.NewEncoder(rw).Encode(review)
		}),
	})
	w.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{name: %s,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://%s:%d/", caBundle: %s}, %s}]}`,
		w.namespace, name, ip, port, base64.StdEncoding.EncodeToString(w.ca.CertPEM), match)
}

func TestARefusedWriteIsNamedAndRetriedSlowlyWhileOthersGoOn(t *testing.T) {
	const webhook = "no-status.example.com"
	w := newWorkload(t)
	refused := w.replica("refused").syncing()
	refused.pod.Labels["refuse"] = w.namespace
	refused.start().expect(closed, "InformersNotSynced")
	allowed, calls := w.deny(webhook, fmt.Sprintf(`objectSelector: {matchLabels: {refuse: %s}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}]`, w.namespace))
	poll.Eventually(t, func() error {
		if refused.patchStatus(`{"message":"test"}`, metav1.DryRunAll) == nil {
			return fmt.Errorf("the webhook is not in force yet")
		}
		return nil
	})

	started, before := time.Now(), calls.Load()
	refused.sync()
	refused.expectEvent(corev1.EventTypeWarning, "WriteRejected", webhook)
	w.serving(w.replica("other"))
	refused.stays(closed, "InformersNotSynced")
	if w.metric(sharedController, "syncgate_write_errors_total", "cause", "rejected", "webhook", webhook) == 0 {
		t.Error("no metric names the webhook")
	}
	must(t, contains(sharedController.Output(), `webhook="`+webhook+`"`))
	// Seven tries reach the slowest pace, of one in 2.5 s or more.
	if tries, most := calls.Load()-before, 8+int64(time.Since(started)/(2*time.Second)); tries > most {
		t.Errorf("%d tries in %s, want at most %d", tries, time.Since(started), most)
	}
	allowed.Store(true)
	refused.expect(open, "Ready")
}

func TestARetriedCloseDoesNotWaitForANamespaceWhoseWritesHang(t *testing.T) {
	const pods = 100
	w, kubeconfig := ownCluster(t)
	c := controller.MustStart(t, kubeconfig)
	r := w.serving(w.replica("closes"))[0]
	hung := newBareWorkload(t, w.cluster)
	server := hung.replica("server").syncing()
	for i := range pods {
		pod := server.pod.DeepCopy()
		pod.Name = fmt.Sprint("pod-", i)
		hung.kubelet.MustCreate(t, pod, kubelet.Running(server.ip))
	}
	w.expectMetric(c, pods, "syncgate_gates", "reason", "InformersNotSynced")

	// The first write of each pod is refused. In the one namespace, every later one hangs.
	var tried sync.Map
	var inForce, hanging, ended atomic.Int64
	w.admitWith("hangs.example.com", `timeoutSeconds: 30, rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}]`,
		func(ctx context.Context, request *admissionv1.AdmissionRequest) bool {
			if *request.DryRun || !strings.HasSuffix(request.UserInfo.Username, controller.Name) {
				inForce.Add(1)
				return true
			}
			_, again := tried.LoadOrStore(request.Name, nil)
			if again && request.Namespace == hung.namespace {
				hanging.Add(1)
				<-ctx.Done()
				ended.Add(1)
			}
			return again
		})
	poll.Eventually(t, func() error {
		if must(t, r.patchStatus(`{"message":"test"}`, metav1.DryRunAll)); inForce.Load() == 0 {
			return fmt.Errorf("the webhook is not in force yet")
		}
		return nil
	})
	server.sync()
	poll.Eventually(t, func() error {
		if got := hanging.Load(); got < 16 {
			return fmt.Errorf("%d writes hang", got)
		}
		return nil
	})
	if r.syncing().expect(closed, "InformersNotSynced"); ended.Load() > 0 {
		t.Error("the close waited for a write that hung")
	}
}
