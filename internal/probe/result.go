package probe

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
)

// Result is what one try amounts to.
type Result struct {
	// Reason is empty when the pod passes.
	Reason gatedpod.Reason
	// Message says what failed, or what was checked.
	Message string
	// Hint names a further cause, which is likely only if the pod has never passed.
	Hint string

	// Remark marks a pass whose message deserves attention, and Skipped one that tried nothing.
	Remark, Skipped bool

	// SelfReported means that the pod itself says it is not ready.
	SelfReported bool
	// NoReply means that nothing usable came back, so the fault may lie on the way to the pod.
	NoReply bool
	// Transient marks a failure that a healthy pod has now and then, such as a dropped packet.
	Transient bool
	TimedOut  bool
	// Inconclusive means that the try may have failed for want of something in this process.
	Inconclusive bool
	// Ignorable means that the registrations that refuse the certificate are never called, or fail open.
	Ignorable bool
	// FailingFor is how long the pod says that it has had this failure.
	FailingFor time.Duration

	// HandedOff means that the pod sent our call on to another replica, as the library's Guard does.
	HandedOff bool
	// WronglyAllowed means that a canary expects a denial, and every webhook allowed it.
	WronglyAllowed bool
	// Refuses means that the reply is an error which fails the request even if the webhook fails open.
	Refuses bool
	// MaybeOurFault means that the object of a sample or test call may have caused the failure.
	MaybeOurFault bool

	// Answers has what a canary or the samples were answered. A failure has those that came all the same.
	Answers answer.Sheet
	// Calls is how many calls a try makes while no answer changes. It is 0 for a check that sends none.
	Calls int
	// Blamed has the registrations whose calls failed, or whose answers were wrong.
	Blamed []webhooks.Registration
	// Slowest is the slowest call that was answered. The first over a connection includes the time to connect.
	Slowest Timing
	// Removed has the fields of a canary's object that a patch took away, as a handler does that does not know them.
	Removed []Removal

	// Certificate is the served one, where it was checked against a bundle. CA is set if that passed.
	Certificate, CA Certificate
	// Cost estimates the processor time that the try took, if that is more than a plain request takes.
	Cost time.Duration
}

// Timing is how long a call took. The zero value is no call.
type Timing struct {
	Registration *webhooks.Registration
	Took         time.Duration
}

// Removal is what one webhook's patch took away.
type Removal struct {
	Registration *webhooks.Registration
	// Canary is the name of the canary, which may be a sample.
	Canary string
	// Fields are printable paths, such as spec.containers[0].resizePolicy.
	Fields []string
}

// Certificate is as much of a certificate as a result keeps. The zero value is none.
type Certificate struct {
	Fingerprint         [sha256.Size]byte
	NotBefore, NotAfter time.Time
}

func summarize(c *x509.Certificate) Certificate {
	return Certificate{Fingerprint: sha256.Sum256(c.Raw), NotBefore: c.NotBefore, NotAfter: c.NotAfter}
}

// ValidUntil is when a verified certificate or its CA expires, or zero.
func (r Result) ValidUntil() time.Time {
	if r.CA.NotAfter.Before(r.Certificate.NotAfter) {
		return r.CA.NotAfter
	}
	return r.Certificate.NotAfter
}

func invalid(format string, args ...any) Result {
	return Result{Reason: gatedpod.StatusInvalid, Message: fmt.Sprintf(format, args...), NoReply: true}
}

// The costs are rounded from profiles. They only have to rank the tries.
const (
	handshakeCost = time.Millisecond
	costPerKiB    = 50 * time.Microsecond
	// plainKiB is the largest reply that counts as a plain one.
	plainKiB = 16
)

// Limits on text that a pod supplies, so that several entries fit in one message.
const (
	maxNameBytes     = 100
	maxDetailBytes   = 240
	maxMismatchBytes = 300
	maxNamed         = 3
)
