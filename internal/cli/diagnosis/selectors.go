package diagnosis

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// satisfying returns the fewest labels that all the selectors match, or false if there are none.
func satisfying(selectors ...*metav1.LabelSelector) (labels.Set, bool) {
	byKey := map[string]labels.Requirements{}
	for _, selector := range selectors {
		// A selector that does not parse, like a missing one, has no requirements.
		if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			requirements, _ := parsed.Requirements()
			for _, requirement := range requirements {
				byKey[requirement.Key()] = append(byKey[requirement.Key()], requirement)
			}
		}
	}
	found := labels.Set{}
	for key, requirements := range byKey {
		candidates := []labels.Set{nil, {key: "syncgate"}}
		for _, requirement := range requirements {
			for _, value := range requirement.ValuesUnsorted() {
				candidates = append(candidates, labels.Set{key: value})
			}
		}
		i := slices.IndexFunc(candidates, func(set labels.Set) bool { return labels.NewSelector().Add(requirements...).Matches(set) })
		if i < 0 {
			return nil, false
		}
		found = labels.Merge(found, candidates[i])
	}
	return found, true
}
