package podsecurity

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// CountAllowed sends the Service reviews of a pod on the host's network, each over a new connection.
func (d *Deployment) CountAllowed(ctx context.Context, calls int) (allowed int, err error) {
	service, err := d.node.Client.CoreV1().Services(d.Webhook.Namespace).Get(ctx, webhook.Name, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	review := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"direct","operation":"CREATE","dryRun":true,
"namespace":%q,"name":"direct","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},
"object":{"apiVersion":"v1","kind":"Pod","spec":{"hostNetwork":true,"containers":[{"name":"app","image":"app"}]}}}}`, d.Tenant.Namespace)
	client := &http.Client{Timeout: poll.Timeout, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: d.Webhook.CA.Pool(), ServerName: d.Webhook.ServiceName()},
	}}
	for range calls {
		response, err := client.Post("https://"+service.Spec.ClusterIP, "application/json", bytes.NewReader(review))
		if err != nil {
			return 0, err
		}
		var reply admissionv1.AdmissionReview
		err = json.NewDecoder(response.Body).Decode(&reply)
		if response.Body.Close(); err != nil || reply.Response == nil {
			return 0, fmt.Errorf("the reply with %s is no review: %w", response.Status, err)
		}
		if reply.Response.Allowed {
			allowed++
		}
	}
	return allowed, nil
}
