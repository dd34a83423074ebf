// Demo rolls a webhook under admission load twice, without the gate and with it, and counts the wrong denials.
// Then comparing finds a stale replica of a webhook that others wrote. Where there can be no node, it shows only the gates opening.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/webhook"
)

func main() {
	picture := flag.String("svg", "", "also draw the final screen into this SVG file")
	flag.Parse()
	if err := run(*picture); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(picture string) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	s := newScreen(os.Stdout)
	var err error
	if noNode := node.Available(); noNode != nil {
		err = showGates(s, noNode)
	} else {
		options := node.Options{Builds: []string{webhook.Discovery, podsecurity.Program}, APIServerFlags: []string{podsecurity.APIServerFlag}}
		err = node.Run(options, func(ctx context.Context, n *node.Node) error {
			if err := showRollouts(ctx, s, n); err != nil {
				return err
			}
			return showComparing(ctx, s, n)
		})
	}
	if err != nil || picture == "" {
		return err
	}
	return os.WriteFile(picture, drawSVG(s.transcript), 0o644)
}
