package informers

import "slices"

// needs are the informers that a guarded handler reads.
type needs struct {
	// only is set if it reads just those of names. Otherwise it may read any.
	only  bool
	names []string
}

var everything = needs{}

// hasName matches an informer by its own name or by its resource.
func (e namedEntry) hasName(name string) bool { return e.name == name || resourceOf(e.name) == name }

// behind reports whether the informer makes another replica the better one for the handler.
func (n needs) behind(entry namedEntry, s sample) bool {
	if n.only {
		return s.lost && slices.ContainsFunc(n.names, entry.hasName) && !entry.backoff.paused()
	}
	return (s.counted && s.lost || s.filling) && !entry.backoff.paused()
}

// lacking returns a name that has no informer, or one that has not synced.
func (n needs) lacking(t *Tracker, c *contents) string {
	for _, name := range n.names {
		found := false
		for _, entry := range c.informers {
			if !entry.hasName(name) {
				continue
			}
			if found = entry.sample(t.staleAfter()).state != Syncing; !found {
				break
			}
		}
		if !found {
			return name
		}
	}
	return ""
}

// fitness is what a guard needs of a Status.
type fitness struct {
	// ready is set if the handler may answer, and behind if others should be asked first.
	ready, behind bool
	// lacks is an informer that the handler needs and cannot have.
	lacks string
}

// fitness allocates nothing.
func (t *Tracker) fitness(needs needs) (f fitness) {
	c := t.load()
	var votes tally
	for _, entry := range c.informers {
		s := entry.sample(t.staleAfter())
		votes.addInformer(s)
		f.behind = f.behind || needs.behind(entry, s)
	}
	for _, entry := range c.checks {
		votes.add(entry.check() == nil, true)
	}
	f.lacks = needs.lacking(t, &c)
	f.ready = c.decide(t, votes) && f.lacks == ""
	return f
}
