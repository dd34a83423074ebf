package probe

import (
	"errors"
	"fmt"
	"time"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
	"syncgate.dev/syncgate/pkg/webhookprobe"
)

const (
	// callInterval is how late an open pod's first wrong answer is seen.
	callInterval = 10 * time.Second
	// callMaxAge outlasts the 30 s that another call to the same pod may take.
	callMaxAge = 40 * time.Second
	// CallPause spares a webhook that logs or audits every call.
	CallPause = 100 * time.Millisecond
	// callCost is that of a call over a connection that is already open.
	callCost = 300 * time.Microsecond
	// judgingCostPerKiB is added for the message, warnings and patch.
	judgingCostPerKiB = 300 * time.Microsecond
)

// callers is a client for each of some ports of one pod. A client connects at its first call.
type callers []caller

type caller struct {
	webhookPort
	*webhookprobe.Client
}

func newCallers(env Env, ports ...webhookPort) (all callers) {
	for _, port := range ports {
		port.replica.Dial = env.Dial
		all = append(all, caller{port, webhookprobe.NewClient(port.replica, port.trust.Registrations[0].CABundle)})
	}
	return all
}

func (all callers) Close() {
	for _, one := range all {
		one.Close()
	}
}

// servicePorts returns the pod's ports behind the Service, and a check that depends on them all. Its one claim
// begins with what is given.
func (t *Target) servicePorts(service *webhooks.Service, claim string) (ports []webhookPort, check Check) {
	check = Check{Service: service.Name, Pause: CallPause}
	for _, port := range t.webhookPorts() {
		if port.service == service.Name {
			ports, check.Address = append(ports, port), port.replica.Address
			check.Registrations = append(check.Registrations, port.trust.Registrations...)
			check.Key += fmt.Sprint(port.replica.Address, " ", port.trust.Digest, " ")
		}
	}
	check.Key, check.Claims = check.Key+claim, []string{claim}
	return ports, check
}

// whyNoCalls is empty if the pod's certificate is verified, which every call needs.
func (t *Target) whyNoCalls() string {
	if mode := t.Config.TLS; mode == gatedpod.TLSOff || mode == gatedpod.TLSHandshake {
		return fmt.Sprintf("no canary or test call is sent, since %s is %s and so the server is not verified", gatedpod.KeyTLS, mode)
	}
	return ""
}

// failed judges a call that brought no answer. what names the call.
func (c caller) failed(what string, to webhooks.Registration, err error) Result {
	if refusal := c.refused(err, nil); refusal.Reason != "" {
		return refusal
	}
	if cause := answer.NotForUs(err); cause != nil {
		return Result{Skipped: true, Remark: true, Cost: handshakeCost, Message: "no canary or test call can be sent, since " + cause.Error()}
	}
	result := noReply(gatedpod.WebhookCallFailed, err)
	switch _, wellFormed := errors.AsType[answer.Error](err); {
	case errors.Is(err, webhookprobe.ErrNoHandshake):
		return c.unreachable(err)
	case wellFormed || errors.Is(err, webhookprobe.ErrBadReply):
		result.Message, result.HandedOff, result.MaybeOurFault = err.Error(), errors.Is(err, webhookprobe.ErrHandedOff), answer.MaybeOurFault(err)
		result.Refuses = wellFormed || errors.Is(err, webhookprobe.ErrPatchDoesNotApply)
	case result.TimedOut:
		call, _ := to.Call()
		result.Message = fmt.Sprintf("no reply came within its timeout of %s", call.Timeout)
	case result.Message != "":
		result.Message = "the server hung up without a full reply; look for a panic in its log"
	default:
		result.Message = "the reply is malformed HTTP"
	}
	// The server has proved who it is, so the fault is not on the way to it. But a timeout may be a dead
	// connection, which the next try shows.
	result.NoReply, result.Cost, result.Blamed = false, handshakeCost, []webhooks.Registration{to}
	result.Message = fmt.Sprintf("%s to %s: %s", what, describeCall(to), result.Message)
	return result
}

func describeCall(to webhooks.Registration) string {
	path := to.Path
	if path == "" {
		path = "/"
	}
	if to.Admission != nil {
		return fmt.Sprintf("webhook %s at %s", to.Admission.Name, path)
	}
	return fmt.Sprintf("%s at %s", to, path)
}
