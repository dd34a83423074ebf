package run

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	addressOff = "0"
	// headerTimeout drops connections that never send a request.
	headerTimeout = 10 * time.Second
)

// endpoint is an HTTP server that a flag asks for.
type endpoint struct {
	flag, address string
	handler       http.Handler
}

type server struct {
	listener net.Listener
	handler  http.Handler
}

// listen binds every address before anything starts, so that a bad one is the only line of output.
func listen(endpoints ...endpoint) ([]server, error) {
	var servers []server
	for _, e := range endpoints {
		if e.address == addressOff || e.address == "" {
			continue
		}
		listener, err := net.Listen("tcp", e.address)
		if err != nil {
			for _, bound := range servers {
				bound.listener.Close()
			}
			return nil, fmt.Errorf("%s takes a free [host]:port, or 0: %w", e.flag, err)
		}
		servers = append(servers, server{listener: listener, handler: e.handler})
	}
	return servers, nil
}

func (s server) serve(ctx context.Context) error {
	httpServer := &http.Server{Handler: s.handler, ReadHeaderTimeout: headerTimeout}
	defer context.AfterFunc(ctx, func() { httpServer.Close() })()
	if err := httpServer.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve on %s: %w", s.listener.Addr(), err)
	}
	return nil
}

func metricsHandler(registry *prometheus.Registry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux
}

// healthHandler's /healthz fails only for what a restart can mend, which a lost API server or Lease is not.
func healthHandler(healthy, ready func() error) http.Handler {
	mux := http.NewServeMux()
	for path, check := range map[string]func() error{"/healthz": healthy, "/readyz": ready} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		})
	}
	return mux
}

func pprofHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
