// Tool runs a pinned program, fetching it into the cache on first use.
//
//	tool NAME ARGS...   run it
//	tool --path NAME    print its path
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"syncgate.dev/syncgate/test/harness/programs"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tool:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	printPath := len(args) == 2 && args[0] == "--path"
	if printPath {
		args = args[1:]
	}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return fmt.Errorf("usage: tool NAME ARGS... or tool --path NAME, where NAME is one of %s", strings.Join(programs.Names(), ", "))
	}
	// A build that it has started must end with it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	path, err := programs.Path(ctx, args[0])
	stop()
	if err != nil {
		return err
	}
	if printPath {
		fmt.Println(path)
		return nil
	}
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, args, os.Environ()))
}
