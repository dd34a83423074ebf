package informers

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestProbeRunsInTheBackgroundAndNotForEachCall(t *testing.T) {
	tracker := sealedWith(synced())
	var runs atomic.Int64
	release := make(chan struct{})
	tracker.AddProbe("slow", func(r *http.Request) error {
		<-release
		if runs.Add(1) < 3 {
			return errors.New("not yet")
		}
		return tracker.Check(r)
	})
	defer tracker.Remove("slow")
	if tracker.Check(nil) == nil {
		t.Fatal("ready before the probe had run")
	}
	close(release)
	eventually(t, "the probe passes", func() bool { return tracker.fitness(everything).ready })
	for i := 0; i < 1000; i++ {
		get(tracker.Guard(allow), "/", "")
		get(tracker, "/", "")
	}
	if got := runs.Load(); got > 500 {
		t.Errorf("the probe ran %d times", got)
	}
}

func TestProbeThatHasPassedFailsAtTheThirdFailureInARow(t *testing.T) {
	var result error
	p, failed := newProber(func(*http.Request) error { return result }), errors.New("failed")
	for i, step := range []struct{ result, want error }{
		{failed, failed}, {nil, nil}, {failed, nil}, {failed, nil}, {nil, nil}, {failed, nil}, {failed, nil}, {failed, failed}, {nil, nil},
	} {
		result = step.result
		if p.step(context.Background()); !errors.Is(p.result(), step.want) {
			t.Fatalf("step %d: got %v, want %v", i, p.result(), step.want)
		}
	}
}

func TestProbeThatPanicsFails(t *testing.T) {
	p := newProber(func(*http.Request) error { panic("too early") })
	if p.step(context.Background()); p.result().Error() != "panic: too early" {
		t.Errorf("got %v", p.result())
	}
}

func TestRemovingAProbeEndsItsRun(t *testing.T) {
	tracker, started, ended := &Tracker{}, make(chan struct{}), make(chan error)
	tracker.AddProbe("hung", func(r *http.Request) error {
		close(started)
		<-r.Context().Done()
		ended <- r.Context().Err()
		return nil
	})
	receive(t, "the probe to start", started)
	tracker.Remove("hung")
	if err := receive(t, "the probe to end", ended); !errors.Is(err, context.Canceled) {
		t.Errorf("ended with %v", err)
	}
}

func TestTLSHandshakePasses(t *testing.T) {
	for name, config := range map[string]*tls.Config{
		"TLS 1.2":                     {MaxVersion: tls.VersionTLS12},
		"TLS 1.3":                     {},
		"TLS 1.2, client certificate": {MaxVersion: tls.VersionTLS12, ClientAuth: tls.RequireAnyClientCert},
		"TLS 1.3, client certificate": {ClientAuth: tls.RequireAnyClientCert},
	} {
		t.Run(name, func(t *testing.T) {
			var logged bytes.Buffer
			server := httptest.NewUnstartedServer(allow)
			server.Config.ErrorLog, server.TLS, server.EnableHTTP2 = log.New(&logged, "", 0), config, true
			server.StartTLS()
			var client *tls.Config
			if config.ClientAuth != tls.NoClientCert {
				client = &tls.Config{InsecureSkipVerify: true, Certificates: server.TLS.Certificates}
			}
			_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
			for i := 0; i < 20; i++ {
				if err := TLSHandshake(":"+port, client)(nil); err != nil {
					t.Error(err)
				}
			}
			if logged.Len() > 0 {
				t.Errorf("the server logged: %s", &logged)
			}
			if err := TLSHandshake(":"+port, nil)(nil); err != nil {
				t.Errorf("with no config: %v", err)
			}
			server.Close()
		})
	}
}

func TestTLSHandshakeFails(t *testing.T) {
	plain := httptest.NewServer(allow)
	address := plain.Listener.Addr().String()
	if err := TLSHandshake(address, nil)(nil); err == nil || !strings.Contains(err.Error(), address) {
		t.Errorf("plain HTTP: %v", err)
	}
	plain.Close()

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		result <- TLSHandshake(silent.Addr().String(), nil)((&http.Request{}).WithContext(ctx))
	}()
	conn, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	cancel()
	if err := receive(t, "the handshake to give up", result); !errors.Is(err, context.Canceled) {
		t.Errorf("a silent server: %v", err)
	}
}
