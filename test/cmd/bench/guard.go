package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/cmd/bench/replica"
)

const (
	// guardedInformers is as many as a webhook that watches every built-in kind has.
	guardedInformers = 60
	// guardTurns is how often the two handlers take turns, so that drift hits both.
	guardTurns = 11
)

// caller calls one handler over TLS on a warm connection, as the API server does.
type caller struct {
	server      *httptest.Server
	allocations []float64
	times       []time.Duration
}

func (b *bench) guard(ctx context.Context) error {
	pod, err := ordinaryPod()
	if err != nil {
		return err
	}
	review, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "1", Operation: admissionv1.Create, Object: apiruntime.RawExtension{Object: pod},
	}})
	if err != nil {
		return err
	}
	tracker := &informers.Tracker{}
	tracker.SetLogger(slog.New(slog.DiscardHandler))
	for i := range guardedInformers {
		tracker.Add(fmt.Sprintf("kind%d.example.com", i), replica.Synced{})
	}
	tracker.Seal()

	bare := &caller{server: httptest.NewTLSServer(http.HandlerFunc(admit))}
	defer bare.server.Close()
	guarded := &caller{server: httptest.NewTLSServer(tracker.Guard(http.HandlerFunc(admit)))}
	defer guarded.server.Close()
	for range guardTurns {
		for _, c := range []*caller{bare, guarded} {
			if err := c.takeTurn(ctx, review, b.size.guardCalls/guardTurns); err != nil {
				return err
			}
		}
	}
	b.report.add(line{
		what:     "A webhook call through Guard, client and server",
		measured: guarded.String(), baseline: "bare: " + bare.String(), target: "no allocation added",
		// The runtime's own allocations make a fraction either way.
		met: math.Round(median(guarded.allocations)-median(bare.allocations)) <= 0,
	})
	return nil
}

func (c *caller) String() string {
	return sprintf("%.1f allocations, %d µs", median(c.allocations), median(c.times).Microseconds())
}

func (c *caller) takeTurn(ctx context.Context, review []byte, calls int) error {
	// A collection during the turn would empty the pools of net/http, and blur the count.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	for range calls {
		if err := c.call(ctx, review); err != nil {
			return err
		}
	}
	c.times = append(c.times, time.Since(began)/time.Duration(calls))
	runtime.ReadMemStats(&after)
	c.allocations = append(c.allocations, float64(after.Mallocs-before.Mallocs)/float64(calls))
	return nil
}

func (c *caller) call(ctx context.Context, review []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.server.URL, bytes.NewReader(review))
	if err != nil {
		return err
	}
	response, err := c.server.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer admissionv1.AdmissionReview
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Response == nil || !answer.Response.Allowed {
		return fmt.Errorf("the webhook answered %s and did not allow the pod", response.Status)
	}
	return nil
}

// admit allows pods that have an owner.
func admit(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "the body is not an AdmissionReview of a pod", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: len(pod.OwnerReferences) > 0}
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{Response: response}) // the caller notices
}
