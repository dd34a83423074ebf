package decision

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

var (
	now     = time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC)
	started = ago(10 * time.Minute)
)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func seen(reason gatedpod.Reason, since time.Duration) *evidence.Observation {
	info := reason.Info()
	o := &evidence.Observation{
		Result: probe.Result{Reason: reason, SelfReported: reason == gatedpod.InformersNotSynced, Transient: info.Unreachable, NoReply: info.Unreachable},
		Began:  now, Ended: now, Since: ago(since), Misses: 3,
	}
	if reason == gatedpod.CanaryFailed {
		o.Wrong = &o.Result
	}
	return o
}

// A given changes a replica, which starts as one that passes and has no condition, or the input that it is in.
type given func(*Input, *Replica)

func addReplica(in *Input, all ...given) *Replica {
	r := &Replica{
		Pod:   &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(len(in.Replicas)), OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}},
		Gated: true, Ready: true, Services: in.Services[:1],
		Containers: gatedpod.Containers{Running: true, Ready: true, NewestStart: started, Incarnation: "first"},
		Config:     gatedpod.Config{Status: &gatedpod.StatusEndpoint{}, TLS: gatedpod.TLSVerify},
		Checks:     []Check{{Check: &probe.Check{Kind: probe.Status, Claims: []string{"status"}}, Observation: seen("", time.Hour)}},
		Match:      webhooks.Match{Services: []*webhooks.Service{{Spec: &corev1.ServiceSpec{}, Registrations: []webhooks.Registration{{}}}}},
	}
	r.incarnation, in.Replicas = "first", append(in.Replicas, r)
	for _, apply := range all {
		apply(in, r)
	}
	r.seen = r.Gate
	return r
}

func input(all ...given) Input {
	in := Input{Now: now, Services: []*Service{{Name: "webhook"}}}
	in.Services[0].byClaim, in.Services[0].since = map[string]*tally{}, ago(time.Hour)
	addReplica(&in, all...)
	return in
}

func gate(open bool, reason gatedpod.Reason) given {
	return func(_ *Input, r *Replica) { r.Gate = gatedpod.Gate{Open: open, Reason: reason, Covers: started} }
}

func closedAs(reason gatedpod.Reason) given {
	return func(_ *Input, r *Replica) {
		r.Gate = gatedpod.Gate{Reason: reason, Covers: started, Witnessed: true, Since: ago(time.Minute)}
	}
}

func status(reason gatedpod.Reason, since time.Duration) given {
	return func(_ *Input, r *Replica) { r.Checks[0].Observation = seen(reason, since) }
}

// check adds one. Checks at the same place in two replicas' plans are the same check.
func check(kind *probe.Kind, reason gatedpod.Reason, since time.Duration) given {
	return func(_ *Input, r *Replica) {
		c := Check{Observation: seen(reason, since), Check: &probe.Check{
			Kind: kind, Service: "webhook", Claims: []string{fmt.Sprint(len(r.Checks))}, Registrations: []webhooks.Registration{{Weight: webhooks.FailClosed}},
		}}
		if kind == probe.Handshake && reason == "" {
			c.CA.NotAfter = now
		} else if kind == probe.Canary {
			c.Canary = c.Claims[0]
		}
		r.Checks = append(r.Checks, c)
	}
}

func handshake(reason gatedpod.Reason, since time.Duration) given {
	return check(probe.Handshake, reason, since)
}

func last(change func(*Check)) given {
	return func(_ *Input, r *Replica) { change(&r.Checks[len(r.Checks)-1]) }
}

func config(change func(*gatedpod.Config)) given {
	return func(_ *Input, r *Replica) { change(&r.Config) }
}

// siblings adds replicas that serve, unless they are given otherwise.
func siblings(n int, all ...given) given {
	return func(in *Input, _ *Replica) {
		for range n {
			addReplica(in, append([]given{isOpen}, all...)...)
		}
	}
}

func sibling(all ...given) given { return siblings(1, all...) }

func triedAgo(d time.Duration) given { return last(func(c *Check) { c.Began = ago(d) }) }

func failing(d time.Duration) given { return func(_ *Input, r *Replica) { r.failingSince = ago(d) } }

func lost(d time.Duration) given {
	return func(in *Input, _ *Replica) { in.Services[0].lostAt = ago(d) }
}

func canary(change func(*canaryMemory)) given {
	return func(in *Input, _ *Replica) { change(&in.Services[0].tally("1").canary) }
}

func override(to gatedpod.Override) given {
	return config(func(c *gatedpod.Config) { c.Override = to })
}
func openAfter(d time.Duration) given  { return config(func(c *gatedpod.Config) { c.OpenAfter = &d }) }
func lastResort(d time.Duration) given { return config(func(c *gatedpod.Config) { c.LastResort = &d }) }

var (
	isOpen       = gate(true, gatedpod.Ready)
	lastResorted = gate(true, gatedpod.OpenedAsLastResort)
	blipped      = gate(false, gatedpod.ContainersNotReady)

	unsynced     = status(gatedpod.InformersNotSynced, 0)
	silent       = status(gatedpod.StatusUnreachable, time.Minute)
	untrusted    = handshake(gatedpod.CertificateUntrusted, time.Minute)
	verified     = handshake("", time.Hour)
	wrongAnswer  = check(probe.Canary, gatedpod.CanaryFailed, time.Minute)
	rightAnswer  = check(probe.Canary, "", time.Hour)
	badCanary    = check(probe.Canary, gatedpod.InvalidConfig, time.Minute)
	errs         = check(probe.TestCall, gatedpod.WebhookCallFailed, time.Minute)
	answers      = check(probe.TestCall, "", time.Hour)
	oneMiss      = last(func(c *Check) { c.Observation = seen(gatedpod.StatusUnreachable, 0); c.Misses = 1 })
	noResult     = last(func(c *Check) { c.Observation = evidence.None })
	ignorable    = last(func(c *Check) { c.Ignorable = true })
	inconclusive = last(func(c *Check) { c.Inconclusive = true })
	handsOff     = last(func(c *Check) { c.HandedOff = true })
	ourFault     = last(func(c *Check) { c.MaybeOurFault = true })
	allows       = last(func(c *Check) { c.WronglyAllowed = true })
	thenMisses   = last(func(c *Check) {
		series := evidence.NewSeries()
		series.Record(c.Result, ago(time.Second), ago(time.Second))
		series.Record(seen(gatedpod.WebhookUnreachable, 0).Result, now, now)
		c.Observation = series.Latest()
	})

	badConfig = config(func(c *gatedpod.Config) { c.Invalid = "bad" })
	strict    = config(func(c *gatedpod.Config) { c.TLS = gatedpod.TLSStrict })
	automatic = config(func(c *gatedpod.Config) { c.Automatic = true })
	never     = lastResort(-1)
	sawItSet  = canary(func(m *canaryMemory) { m.sawItSet = true })
	regressed = canary(func(m *canaryMemory) { m.regressed = true })
	wasPassed = canary(func(m *canaryMemory) { m.passed = true })

	restarted  given = func(_ *Input, r *Replica) { r.Containers.NewestStart = ago(time.Second) }
	stopped    given = func(_ *Input, r *Replica) { r.Containers, r.Checks = gatedpod.Containers{}, nil }
	unready    given = func(_ *Input, r *Replica) { r.Containers.Ready = false }
	notReady   given = func(_ *Input, r *Replica) { r.Ready = false }
	ungated    given = func(_ *Input, r *Replica) { r.Gated, r.Gate = false, gatedpod.Gate{} }
	closing    given = func(_ *Input, r *Replica) { r.Closing = true }
	foundSo    given = func(_ *Input, r *Replica) { r.FoundRunning = true }
	rescued    given = func(_ *Input, r *Replica) { r.ReachedByAnother = true }
	flapping   given = func(_ *Input, r *Replica) { r.flaps = flaps{closes: [3]time.Time{now}, delay: time.Second} }
	noEndpoint given = func(_ *Input, r *Replica) {
		r.Config.Status, r.Checks[0].Check = nil, &probe.Check{Kind: probe.Status, Fixed: &probe.Result{}, Claims: []string{probe.ContainersReady}}
	}
	otherTraffic  given = func(_ *Input, r *Replica) { r.Match.Services[0].Spec.Ports = []corev1.ServicePort{{Name: "http"}} }
	secondService given = func(in *Input, r *Replica) {
		in.Services = append(in.Services, &Service{Name: "second"})
		r.Services = in.Services
	}
)

func describe(gate gatedpod.Gate) string {
	return fmt.Sprintf("%s/%s", gate.Status(), gate.Reason)
}
