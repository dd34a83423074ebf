package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/webhooks"
)

// Key names the replicas of a Service, or the pods of an owner that have no webhook.
type Key struct {
	Namespace, Service string
	Owner              types.UID
}

func (k Key) name() types.NamespacedName {
	return types.NamespacedName{Namespace: k.Namespace, Name: cmp.Or(k.Service, string(k.Owner))}
}

// group is the pods under one key.
type group struct {
	decision.Service
	key     Key
	members []*tracked
	// gated counts the members that have the gate.
	gated int
	// service is nil for an owner, and while the Service does not exist.
	service *webhooks.Service
	// followed is the selector of the pods without the gate that are watched, and synced is false until they are known.
	followed map[string]string
	unfollow context.CancelFunc
	synced   bool

	canaries   map[string]*canaryVersions
	report     decision.Report
	emptySince time.Time
}

// keysOf returns the pod's webhook Services or, with none, its other Services and its owner.
func (r *Reconciler) keysOf(t *tracked) (keys []Key) {
	namespace, hasWebhook := t.key.Namespace, t.hasWebhook()
	for _, service := range t.Match.Services {
		key := Key{Namespace: namespace, Service: service.Name}
		// A Service with no gated pod is left alone.
		if g := r.groups[key]; (!hasWebhook || len(service.Registrations) > 0) && (t.hasGate || g != nil && g.followed != nil) {
			keys = append(keys, key)
		}
	}
	switch owner := metav1.GetControllerOfNoCopy(t.Pod); {
	case hasWebhook || !t.hasGate:
	case owner != nil:
		keys = append(keys, Key{Namespace: namespace, Owner: owner.UID})
	case len(keys) == 0:
		keys = append(keys, Key{Namespace: namespace, Owner: t.Pod.UID})
	}
	return keys
}

func (r *Reconciler) group(key Key) *group {
	if r.groups[key] == nil {
		r.groups[key] = &group{key: key, Service: decision.Service{Name: key.Service}, synced: true, canaries: map[string]*canaryVersions{}}
	}
	return r.groups[key]
}

// join makes the pod a member of these groups and no others.
func (r *Reconciler) join(ctx context.Context, t *tracked, keys []Key) {
	before, gated := t.groups, 0
	if t.hasGate {
		gated = 1
	}
	t.groups, t.Services = nil, nil
	for _, key := range keys {
		g := r.group(key)
		if t.groups, t.Services = append(t.groups, g), append(t.Services, &g.Service); !slices.Contains(before, g) {
			g.members, g.gated = append(g.members, t), g.gated+gated
			r.update(ctx, g)
		}
	}
	for _, g := range before {
		if !slices.Contains(t.groups, g) {
			g.members, g.gated = slices.DeleteFunc(g.members, func(member *tracked) bool { return member == t }), g.gated-gated
			r.update(ctx, g)
		}
	}
}

func (r *Reconciler) isWanted(service *webhooks.Service) bool {
	return r.world.Observe || r.world.Wanted != nil && r.world.Wanted(r.world.Catalog(), service)
}

// update brings the group in line with its Service, and has it decided.
func (r *Reconciler) update(ctx context.Context, g *group) {
	defer r.world.QueueDecide(g.key)
	var selector map[string]string
	service := r.world.Catalog().Service(types.NamespacedName{Namespace: g.key.Namespace, Name: g.key.Service})
	if service != nil && (g.gated > 0 || len(service.Registrations) > 0 && r.isWanted(service)) {
		selector = service.Spec.Selector
	}
	if service != g.service && service != nil {
		settings := service.Settings
		g.Compare, g.AskEvery, g.ReplaceAfter = ptr.Deref(settings.Compare, r.world.Compare), settings.AskEvery, nil
		if r.world.AllowEviction {
			g.ReplaceAfter = settings.ReplaceAfter
		}
		g.noteCanaries(service)
	}
	if g.service = service; maps.Equal(selector, g.followed) {
		return
	}
	if g.unfollow != nil {
		g.unfollow()
	}
	if g.followed, g.unfollow, g.synced = selector, nil, selector == nil; selector == nil {
		return
	}
	following, unfollow := context.WithCancel(ctx)
	g.unfollow = unfollow
	r.world.Follow(following, service, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		g.synced = g.synced || following.Err() == nil
		r.world.QueueDecide(g.key)
	})
}

// expire forgets a group that has had no pod for a while, and otherwise returns when it will.
func (r *Reconciler) expire(g *group, now time.Time) time.Time {
	if len(g.members) > 0 || g.followed != nil {
		g.emptySince = time.Time{}
		return time.Time{}
	}
	g.emptySince = cmp.Or(g.emptySince, now)
	if at := g.emptySince.Add(decision.MemorySpan); now.Before(at) && g.key.Service != "" {
		return at
	}
	delete(r.groups, g.key)
	return time.Time{}
}

// sharingPods returns the group, all that are linked to it by a pod, and their pods.
func (r *Reconciler) sharingPods(key Key) (groups []*group, pods []*tracked) {
	if r.groups[key] == nil {
		return nil, nil
	}
	groups = []*group{r.groups[key]}
	found := sets.New(groups[0])
	for i := 0; i < len(groups); i++ {
		for _, t := range groups[i].members {
			// Each pod is taken in the first of its groups.
			if t.groups[0] == groups[i] {
				pods = append(pods, t)
			}
			for _, g := range t.groups {
				if len(t.groups) > 1 && !found.Has(g) {
					found.Insert(g)
					groups = append(groups, g)
				}
			}
		}
	}
	return groups, pods
}

// ignored counts the registrations that are called, and are set aside for one of the Service's pods.
func (g *group) ignored() int {
	names := sets.New[string]()
	for _, t := range g.members {
		for _, c := range t.verdict.Ignored {
			if by := c.Registrations[0]; c.Service == g.key.Service && by.Weight > webhooks.NeverCalled {
				names.Insert(by.String())
			}
		}
	}
	return names.Len()
}
