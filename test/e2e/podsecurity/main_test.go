// Package podsecurity_test gates webhooks that know nothing of syncgate on a real node, above all one that others wrote.
package podsecurity_test

import (
	"context"
	"flag"
	"log"
	"testing"

	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/webhook"
)

var shared *node.Node

func TestMain(m *testing.M) {
	// The tests often wait, but with more of them two cores cannot keep up.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	options := node.Options{Builds: []string{podsecurity.Program, webhook.Plain}, APIServerFlags: []string{podsecurity.APIServerFlag}}
	node.Main(m, options, func(ctx context.Context, n *node.Node) error {
		shared = n
		return n.InstallController(ctx, controller.AllowEviction)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
