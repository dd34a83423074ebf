package informers

import "net/http"

// WrapTransport lets the tracker see the informers' requests. Call
// config.Wrap(tracker.WrapTransport) before making clients from a rest.Config.
//
// Each informer then reports its last list or watch error. It is [Syncing] until
// it has had a watch, and turns [Stale] when it has had none for
// [Tracker.StaleAfter], in any one of its namespaces or selectors. Requests and
// replies pass through unchanged.
//
// A quiet open watch is healthy while the API server answers. To learn that, the
// transport asks for /version whenever its watches have been quiet for 5 seconds.
func (t *Tracker) WrapTransport(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	if t == nil {
		return next
	}
	return &transport{tracker: t, next: next, pinger: pinger{transport: next}}
}

type transport struct {
	tracker *Tracker
	next    http.RoundTripper
	pinger  pinger
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	request := parseRequest(r)
	if request == nil {
		return t.next.RoundTrip(r)
	}
	call := t.tracker.beginExchange(r.Context(), request)
	response, err := t.next.RoundTrip(r)
	switch {
	case err != nil:
		call.fail(0, "failed: "+err.Error())
	case call.kind == streamingList && (response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusUnprocessableEntity):
		// This server has no streaming lists, and the informer falls back.
	case response.StatusCode != http.StatusOK:
		call.fail(response.StatusCode, describeRefusal(response))
	default:
		response.Body = observeBody(call, r, response, &t.pinger)
		return response, nil
	}
	call.release()
	return response, err
}
