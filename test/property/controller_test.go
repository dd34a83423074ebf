package property_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/controller/election"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/controller/reconcile"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

var (
	quiet         = klog.NewContext(context.Background(), logr.Discard())
	unusedMetrics = metrics.New()
)

// controller is the real reconciler, with its caches, queue and probes moved by hand.
type controller struct {
	name      string
	cluster   *cluster
	authority election.Authority
	// cutOff means that it reaches no pod.
	cutOff     bool
	reconciler *reconcile.Reconciler

	// seen is how many versions of each pod the cache has had, and edits how many of the cluster's.
	seen    map[*replica]int
	edits   int
	catalog *webhooks.Catalog
	bundle  string
	// following has a function for each watch of pods without the gate that has yet to sync.
	following []func()
	// toDecide and due say when each queued Service is to be decided, and each queued pod synced.
	toDecide map[reconcile.Key]time.Time
	due      map[types.NamespacedName]time.Time
	syncing  map[types.NamespacedName]bool
	probes   []*worker
	// saidNotReady is the processes whose last status to reach this controller said so.
	saidNotReady map[proof]bool
	// passed is all the passing evidence that has reached this process.
	passed map[proof]bool
}

// proof is a pass by one process: of its status, of its certificate against a bundle, or of the canary.
type proof struct {
	replica *replica
	process int
	kind    *probe.Kind
	bundle  string
}

// boot starts a new process, which knows nothing.
func (c *controller) boot() {
	*c = controller{
		name: c.name, cluster: c.cluster, cutOff: c.cutOff, saidNotReady: map[proof]bool{}, passed: map[proof]bool{},
		seen: map[*replica]int{}, toDecide: map[reconcile.Key]time.Time{}, due: map[types.NamespacedName]time.Time{},
		syncing: map[types.NamespacedName]bool{},
	}
	c.reconciler = reconcile.New(reconcile.World{
		Gate: gatedpod.DefaultConditionType,
		CachedPod: func(key types.NamespacedName) *corev1.Pod {
			if r := c.cluster.replica(key.Name); c.seen[r] > 0 {
				return r.versions[c.seen[r]-1]
			}
			return nil
		},
		Follow: func(_ context.Context, _ *webhooks.Service, onSynced func()) {
			c.following = append(c.following, onSynced)
		},
		Catalog:       func() *webhooks.Catalog { return c.catalog },
		Authority:     func() election.Authority { return c.authority },
		QueueDecide:   func(key reconcile.Key) { c.toDecide[key] = c.cluster.now() },
		QueueSync:     func(key types.NamespacedName) { c.due[key] = c.cluster.now() },
		Await:         func(context.Context, []<-chan struct{}) {},
		AllowEviction: true,
		Pods:          func(string) reconcile.PodClient { return apiClient{c} },
		Prober:        c,
		Events:        &record.FakeRecorder{},
		Metrics:       unusedMetrics,
		Clock:         c.cluster.clock,
	})
	c.seeServices()
	for _, r := range c.cluster.replicas {
		c.seen[r] = len(r.versions) - 1
		c.see(r)
	}
}

func (c *controller) setAuthority(to election.Authority) {
	c.authority = to
	c.reconciler.AuthorityChanged(quiet)
}

// see gives the cache each version in turn, as a watch does.
func (c *controller) see(r *replica) {
	for c.seen[r] < len(r.versions) {
		c.seen[r]++
		c.reconciler.PodChanged(quiet, r.key)
	}
}

func (c *controller) seeServices() {
	if c.catalog != nil && c.edits == c.cluster.edits {
		return
	}
	c.edits, c.bundle, c.catalog = c.cluster.edits, c.cluster.bundle, c.cluster.catalog()
	for _, name := range []string{"webhook", "second"} {
		c.reconciler.ServiceChanged(quiet, types.NamespacedName{Namespace: namespace, Name: name})
	}
}

// work decides for the Services that are due, and syncs the pod if it is due and no other worker has it.
func (c *controller) work(r *replica) {
	for ; len(c.following) > 0; c.following = c.following[1:] {
		for _, one := range c.cluster.replicas {
			if !one.gated() {
				c.see(one)
				c.reconciler.PodChanged(quiet, one.key)
			}
		}
		c.following[0]()
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.toDecide), func(a, b reconcile.Key) int { return cmp.Compare(a.Service, b.Service) }) {
		if !c.toDecide[key].After(c.cluster.now()) {
			delete(c.toDecide, key)
			c.cluster.advance(time.Millisecond)
			if deadline := c.reconciler.Decide(quiet, key); !deadline.IsZero() {
				c.toDecide[key] = evidence.Earliest(c.toDecide[key], deadline)
			}
		}
	}
	if due, queued := c.due[r.key]; !queued || due.After(c.cluster.now()) || c.syncing[r.key] {
		return
	}
	delete(c.due, r.key)
	c.syncing[r.key] = true
	c.cluster.advance(time.Millisecond)
	if retryAt := c.reconciler.Sync(quiet, r.key); !retryAt.IsZero() {
		c.due[r.key] = evidence.Earliest(c.due[r.key], retryAt)
	}
	c.syncing[r.key] = false
}

// worker is a running check. Its result is fixed when a try begins, and may be delivered much later.
type worker struct {
	*probe.Check
	replica *replica
	series  *evidence.Series
	onNews  func()
	stopped bool

	began  time.Time
	result probe.Result
	proof  proof
}

func (c *controller) Start(pod types.NamespacedName, check *probe.Check, series *evidence.Series, onNews func()) (stop func()) {
	p := &worker{Check: check, replica: c.cluster.replica(pod.Name), series: series, onNews: onNews}
	c.probes = append(c.probes, p)
	return func() { p.stopped = true }
}

var statusResults = map[health]probe.Result{
	synced:   {},
	unsynced: {Reason: gatedpod.InformersNotSynced, SelfReported: true},
	stale:    {Reason: gatedpod.InformersStale},
	garbled:  {Reason: gatedpod.StatusInvalid, NoReply: true},
}

func (c *controller) begin(p *worker, lost bool) {
	if p.stopped || !p.began.IsZero() {
		return
	}
	c.cluster.advance(time.Millisecond)
	r := p.replica
	p.began, p.proof = c.cluster.now(), proof{replica: r, process: r.process, kind: p.Kind}
	if p.Kind != probe.Status {
		p.proof.bundle = string(p.Registrations[0].CABundle)
	}
	switch {
	case lost || c.cutOff || r.hidden || !r.running() || p.Kind == probe.Status && r.health == unreachable:
		p.result = probe.Result{Reason: p.Kind.NoReply, NoReply: true, Transient: true}
	case p.Kind == probe.Status:
		p.result = statusResults[r.health]
	case p.proof.bundle == "":
		p.result = probe.Result{Reason: gatedpod.CABundleMissing}
	case p.proof.bundle != r.issuer:
		p.result = probe.Result{Reason: gatedpod.CertificateUntrusted}
	case p.Kind == probe.Handshake:
		p.result = probe.Result{CA: probe.Certificate{NotAfter: c.cluster.now().AddDate(1, 0, 0).Truncate(1000 * time.Hour)}}
		p.result.Certificate = p.result.CA
	default:
		verdict := map[bool]answer.Verdict{true: answer.Deny, false: answer.Allow}[denies(r.policy)]
		p.result = probe.Result{Answers: answer.Sheet{p.Kind.Name: {Verdict: verdict, Digest: string(verdict)}}, Calls: 1}
		if p.Kind == probe.Canary && verdict != answer.Deny {
			p.result.Reason, p.result.WronglyAllowed = gatedpod.CanaryFailed, true
		}
	}
}

// deliver ends a try, even of a probe that has been stopped meanwhile.
func (c *controller) deliver(p *worker) {
	if p.began.IsZero() {
		return
	}
	c.cluster.advance(time.Millisecond)
	if p.result.Reason == "" {
		c.passed[p.proof] = true
	}
	if p.Kind == probe.Status && !p.stopped {
		c.saidNotReady[p.proof] = p.result.SelfReported
	}
	if p.series.Record(p.result, p.began, c.cluster.now()) {
		p.onNews()
	}
	p.began = time.Time{}
}

func (c *controller) probesOf(r *replica) []*worker {
	c.probes = slices.DeleteFunc(c.probes, func(p *worker) bool { return p.stopped && p.began.IsZero() })
	return slices.DeleteFunc(slices.Clone(c.probes), func(p *worker) bool { return p.replica != r })
}

func (c *controller) probeNow(r *replica) {
	for _, p := range c.probesOf(r) {
		c.deliver(p)
		c.begin(p, false)
		c.deliver(p)
	}
}

// probeIfDue is the slowest schedule that the real prober keeps to.
func (c *controller) probeIfDue(r *replica) {
	for _, p := range c.probesOf(r) {
		c.deliver(p)
		latest := p.series.Latest()
		due := !latest.Passes() || c.cluster.now().Sub(latest.Ended) > max(p.Kind.Interval, 10*time.Second)
		if p.Kind.IsCall() {
			due = !latest.Confirmed() || !latest.Passes() && p.series.Stake() == evidence.GateClosed
		}
		if due || p.series.Wanted() {
			c.begin(p, false)
			c.deliver(p)
		}
	}
}
