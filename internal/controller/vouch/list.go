package vouch

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/webhooks"
)

// list chooses the covered Services. One that has a place keeps it, so that no newcomer can push it out.
type list struct {
	World
	coverage webhooks.Coverage
	// placed has each Service of the last choice, and whether it found room.
	placed map[types.NamespacedName]bool
}

// choose returns the covered ones among the Services, sorted.
func (l *list) choose(vouchedFor []types.NamespacedName) (covered []*webhooks.Service) {
	catalog := l.Catalog()
	eligible := map[types.NamespacedName]*webhooks.Service{}
	names, room := []types.NamespacedName(nil), webhooks.MaxCovered
	for _, name := range vouchedFor {
		service := catalog.Service(name)
		if service == nil || len(service.Registrations) == 0 || l.coverage.Exclusion(catalog, service, l.Replicas(name)).Reason != "" {
			continue
		}
		eligible[name], names = service, append(names, name)
		if l.placed[name] {
			room--
		}
	}
	slices.SortFunc(names, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	placed := map[types.NamespacedName]bool{}
	for _, name := range names {
		hasPlace, known := l.placed[name]
		if !hasPlace && room > 0 {
			hasPlace, room = true, room-1
		}
		if placed[name] = hasPlace; hasPlace {
			covered = append(covered, eligible[name])
		} else if !known {
			l.PastLimit(eligible[name])
		}
	}
	l.placed = placed
	return covered
}
