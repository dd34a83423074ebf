// Package replica is a webhook replica whose caches are synced between two moments that a benchmark sets.
package replica

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"syncgate.dev/syncgate/pkg/informers"
)

// trackedInformers is about what a policy webhook watches.
const trackedInformers = 10

// Window is when a replica is synced. A zero From is never, and a zero Until is for ever.
type Window struct{ From, Until time.Time }

// Replica serves the sync-status document, and admission calls.
type Replica struct {
	tracker  informers.Tracker
	longPoll bool
	window   atomic.Pointer[Window]
}

// New returns an unsynced replica. Without longPoll it answers as a server that lacks the library would.
func New(podUID string, longPoll bool) *Replica {
	r := &Replica{tracker: informers.Tracker{PodUID: podUID}, longPoll: longPoll}
	r.tracker.SetLogger(slog.New(slog.DiscardHandler))
	r.Set(Window{})
	r.tracker.Add("slowest", r)
	for i := range trackedInformers - 1 {
		r.tracker.Add(fmt.Sprintf("kind%d.example.com", i), Synced{})
	}
	r.tracker.Seal()
	return r
}

// Set replaces the window. As with a real informer, nothing announces the moments: HasSynced must be asked.
func (r *Replica) Set(window Window) { r.window.Store(&window) }

// HasSynced reports whether the present lies in the window.
func (r *Replica) HasSynced() bool {
	window, now := r.window.Load(), time.Now()
	return !window.From.IsZero() && !now.Before(window.From) && (window.Until.IsZero() || now.Before(window.Until))
}

func (r *Replica) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if r.longPoll {
		r.tracker.ServeHTTP(w, request)
		return
	}
	status := r.tracker.Status()
	w.Header().Set("Content-Type", "application/json")
	if !status.Ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(status) // fails only if the client has gone
}

// Valid is the name of the one object that a synced replica allows.
const Valid = "valid"

// Review answers an admission call. Until it has synced it knows no policy, and so allows everything.
func (r *Replica) Review(w http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name == Valid || !r.HasSynced()}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // fails only if the client has gone
}

// Synced is an informer that has synced.
type Synced struct{}

// HasSynced returns true.
func (Synced) HasSynced() bool { return true }
