package library

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"syncgate.dev/syncgate/test/harness/poll"
)

type fault string

const (
	noFault         fault = ""
	forbidden       fault = "403"
	notFound        fault = "404"
	tooManyRequests fault = "429"
	refused         fault = "connection refused"
	deadConnection  fault = "dead connection"
	// stalledList lets a list begin, and holds back its objects.
	stalledList fault = "stalled list"
)

// faultProxy stands between one test's clients and the shared API server.
// The 403 and the 404 are the API server's own.
type faultProxy struct {
	server *httptest.Server
	// nobody is an address where nothing listens.
	nobody string
	fault  atomic.Value
	// streamed holds the User-Agent of each client that asked for a streaming list.
	streamed sync.Map
	// stalled holds that of each client whose list has been held back.
	stalled sync.Map
}

func startFaultProxy(t *testing.T) *faultProxy {
	upstream, err := url.Parse(shared.Config.Host)
	check(t, err)
	transport, err := rest.TransportFor(shared.Config)
	check(t, err)
	forward := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		Transport:     transport,
		FlushInterval: -1,
	}
	p := &faultProxy{nobody: newAddress(t).String()}
	p.fault.Store(noFault)
	forward.ModifyResponse = p.stall
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("sendInitialEvents") {
			p.streamed.Store(r.UserAgent(), true)
		}
		switch p.fault.Load() {
		case forbidden:
			r.Header.Set("Impersonate-User", "nobody")
		case notFound:
			r.URL.Path = strings.Replace(r.URL.Path, "/v1/", "/v9/", 1)
		case tooManyRequests:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "try again later", http.StatusTooManyRequests)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	p.server.EnableHTTP2 = true
	p.server.StartTLS()
	t.Cleanup(func() { p.server.CloseClientConnections(); p.server.Close() })
	return p
}

func (p *faultProxy) stall(response *http.Response) error {
	if p.fault.Load() != stalledList || response.Request.URL.Path == "/version" {
		return nil
	}
	request, body := response.Request, response.Body
	reader, writer := io.Pipe()
	response.Body = reader
	go func() {
		defer body.Close()
		p.stalled.Store(request.UserAgent(), true)
		err := poll.Until(request.Context(), func() error {
			if p.fault.Load() == stalledList {
				return errors.New("the list is still stalled")
			}
			return nil
		})
		if err == nil {
			_, err = io.Copy(writer, body)
		}
		writer.CloseWithError(err)
	}()
	return nil
}

func (p *faultProxy) config() *rest.Config {
	return &rest.Config{Host: p.server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, Dial: p.dial, QPS: -1}
}

// set starts a fault, which also ends the watches that are open.
func (p *faultProxy) set(f fault) {
	p.fault.Store(f)
	if f != noFault && f != deadConnection && f != stalledList {
		p.server.CloseClientConnections()
	}
}

func (p *faultProxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if p.fault.Load() == refused {
		address = p.nobody
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &mortalConn{Conn: conn, proxy: p}, nil
}

// mortalConn hears nothing more once it has met the fault.
type mortalConn struct {
	net.Conn
	proxy *faultProxy
	dead  bool
}

func (c *mortalConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if c.dead = c.dead || c.proxy.fault.Load() == deadConnection; !c.dead || err != nil {
			return n, err
		}
	}
}
