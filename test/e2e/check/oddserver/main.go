// Oddserver listens on the webhook port, and is wrong in the way that its argument names.
package main

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	listener, err := net.Listen("tcp", ":9443")
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{TLSConfig: &tls.Config{}}
	switch os.Args[1] {
	case "client-certificate":
		server.TLSConfig.ClientAuth = tls.RequireAnyClientCert
	case "old-tls":
		server.TLSConfig.MinVersion, server.TLSConfig.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	case "panics":
		server.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	case "paths":
		server.Handler = http.HandlerFunc(answerByPath)
	case "no-tls":
		log.Fatal(server.Serve(listener))
	case "hangs":
		listener = &deaf{Listener: listener}
	}
	log.Fatal(server.ServeTLS(listener, "/tls/tls.crt", "/tls/tls.key"))
}

// answerByPath allows a request unchanged, except as its path says.
func answerByPath(w http.ResponseWriter, r *http.Request) {
	var review struct{ Request struct{ UID, Name string } }
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	patch := func(steps string) string {
		return fmt.Sprintf(`"allowed":true,"patchType":"JSONPatch","patch":%q`, base64.StdEncoding.EncodeToString([]byte(steps)))
	}
	answer := `"allowed":true`
	switch path, name := r.URL.Path, review.Request.Name; {
	case path == "/validate" && name == "forbidden":
		answer = `"allowed":false,"status":{"message":"that name is taken"}`
	case path == "/forgets" && name == "immutable":
		answer = patch(`[{"op":"remove","path":"/immutable"}]`)
	case path == "/assumes":
		answer = patch(`[{"op":"add","path":"/data/added","value":"yes"}]`)
	case path == "/recovers":
		answer = `"allowed":false,"status":{"code":500,"message":"panic: nil map [recovered]"}`
	case path == "/slow":
		time.Sleep(3 * time.Second)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,%s}}`, review.Request.UID, answer)
}

// deaf takes connections, and serves none.
type deaf struct {
	net.Listener
	held []net.Conn
}

func (d *deaf) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		d.held = append(d.held, conn)
	}
}
