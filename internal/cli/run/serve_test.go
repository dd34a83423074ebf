package run

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestLivenessAndReadinessAreApart(t *testing.T) {
	stuck := healthHandler(func() error { return errors.New("the workers are stuck") }, func() error { return nil })
	unsynced := healthHandler(func() error { return nil }, func() error { return errors.New("the caches have not synced") })
	for _, test := range []struct {
		handler http.Handler
		path    string
		want    int
	}{
		{stuck, "/healthz", http.StatusServiceUnavailable},
		{stuck, "/readyz", http.StatusOK},
		{unsynced, "/healthz", http.StatusOK},
		{unsynced, "/readyz", http.StatusServiceUnavailable},
	} {
		got := httptest.NewRecorder()
		test.handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, test.path, nil))
		if got.Code != test.want {
			t.Errorf("%s answered %d %q, want %d", test.path, got.Code, got.Body, test.want)
		}
	}
}
