package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	// settledFor is how long the answers must all be right before the demo says that the wrong ones have ended.
	settledFor = 3 * time.Second
	askEvery   = 2 * time.Second
)

// showComparing makes one replica of the Pod Security webhook miss a change of policy.
func showComparing(ctx context.Context, s *screen, n *node.Node) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.print(line{},
		line{bold.f("3. Comparing the replicas of Kubernetes' own Pod Security webhook, unmodified")},
		line{normal.f("  One replica loses its watch. Then a namespace forbids pods on the host's")},
		line{normal.f("  network. The Service says compare: true and ask-every: %s, and no one has", askEvery)},
		line{normal.f("  written down a right answer.")})
	s.progress("Starting three replicas")
	d, err := podsecurity.Deploy(ctx, n, podsecurity.Options{Level: podsecurity.Privileged})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Delete(ctx)) }()
	recorder, err := history.Record(ctx, n.Client, d.Webhook.Namespace)
	if err != nil {
		return err
	}
	stale, heal, err := d.CutOneWatch(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, heal()) }()
	if err := d.Compare(ctx, askEvery); err != nil {
		return err
	}

	log := timedLog{screen: s, recorder: recorder, began: time.Now()}
	if err := d.Tenant.SetLevel(ctx, podsecurity.Baseline); err != nil {
		return err
	}
	calls := d.StartLoad(ctx, d.Tenant.CheckDenied)
	defer calls.Stop()
	log.say(log.began, red.f("The policy changes, and the stale replica goes on allowing such pods."))

	closed, err := log.waitFor(ctx, "the gate to close", func(c history.Change) bool { return c.Name == stale.Name && c.Gate == corev1.ConditionFalse })
	if err != nil {
		return err
	}
	log.say(closed.At, yellow.f("Its gate closes as %s, but warm connections still reach it.", closed.Reason))
	for _, text := range wrap(closed.Message, columns-len(logIndent), 3) {
		s.print(line{faint.f("%s%s", logIndent, text)})
	}
	evicted, err := log.waitFor(ctx, "the eviction", func(c history.Change) bool { return c.Name == stale.Name && c.Terminating })
	if err != nil {
		return err
	}
	log.say(evicted.At, yellow.f("It is evicted, since the Service says replace-after: %s.", podsecurity.ReplaceAfter))
	return log.finish(ctx, calls, stale.Name)
}

// logIndent is as wide as the times of a timedLog.
const logIndent = "          "

// wrap breaks text at spaces, and shortens the last line that there is room for.
func wrap(text string, width, most int) (lines []string) {
	for len(text) > width && len(lines) < most-1 {
		end := strings.LastIndex(text[:width], " ")
		if end < 0 {
			break
		}
		lines, text = append(lines, text[:end]), text[end+1:]
	}
	return append(lines, shorten(text, width))
}

// timedLog prints what happens, with the time since a moment.
type timedLog struct {
	screen   *screen
	recorder *history.Recorder
	began    time.Time
}

func (s timedLog) say(at time.Time, text span) {
	s.screen.print(line{faint.f("%6.1f s  ", at.Sub(s.began).Seconds()), text})
}

func (s timedLog) waitFor(ctx context.Context, what string, matches func(history.Change) bool) (found history.Change, err error) {
	s.screen.draw(line{faint.f("Waiting for %s...", what)})
	err = poll.Until(ctx, func() error {
		changes := s.recorder.Changes()
		i := slices.IndexFunc(changes, matches)
		if i < 0 {
			return fmt.Errorf("no sign of %s in:\n%s", what, s.recorder)
		}
		found = changes[i]
		return nil
	})
	return found, err
}

// finish waits until the stale replica has been replaced, and says when its wrong answers ended.
func (s timedLog) finish(ctx context.Context, calls *load.Load, stale string) error {
	if _, err := s.waitFor(ctx, "its end", func(c history.Change) bool { return c.Name == stale && c.Gone }); err != nil {
		return err
	}
	if err := poll.Until(ctx, func() error { return s.recorder.CheckInService(3) }); err != nil {
		return err
	}
	ended := calls.Counts()
	if err := poll.Throughout(ctx, settledFor, func() error {
		if calls.Counts().Wrong > ended.Wrong {
			return errors.New("the wrong answers went on after the stale replica had gone")
		}
		return nil
	}); err != nil {
		return err
	}
	if ended.Wrong == 0 {
		s.say(time.Now(), green.f("No call happened to reach it, and three replicas serve again."))
	} else {
		s.say(ended.LastWrongAt, green.f("The last of its %d wrong answers. A new replica takes its place.", ended.Wrong))
	}
	return nil
}
