// Package printer writes the output of subcommands: tables for people, JSON and YAML for programs.
package printer

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"sigs.k8s.io/yaml"
)

// Format is a value of --output. The zero value is text for people.
type Format string

// The formats.
const (
	Wide Format = "wide"
	JSON Format = "json"
	YAML Format = "yaml"
	// JUnit is written by package report.
	JUnit Format = "junit"
)

// Colour is an ANSI colour. The zero value is the terminal's own.
type Colour string

// The colours.
const (
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Printer writes to one stream, and remembers the first failure.
type Printer struct {
	Format   Format
	out      io.Writer
	coloured bool
	encoded  bool
	err      error
}

// New returns a printer that uses colour only on a terminal, and not under NO_COLOR.
func New(out io.Writer, format Format) *Printer {
	return &Printer{Format: format, out: out, coloured: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

// Structured reports whether the output is for a program.
func (p *Printer) Structured() bool {
	return p.Format == JSON || p.Format == YAML
}

// Err returns the first failure to write.
func (p *Printer) Err() error {
	return p.err
}

// Printf writes text, which the caller has made safe.
func (p *Printer) Printf(format string, args ...any) {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.out, format, args...)
	}
}

// Paint colours the text, if the stream takes colour.
func (p *Printer) Paint(colour Colour, text string) string {
	if !p.coloured || colour == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// List is the document for several items.
type List[T any] struct {
	Items []T `json:"items"`
}

// NewList returns a list whose items are never null.
func NewList[T any](items []T) List[T] {
	return List[T]{Items: append([]T{}, items...)}
}

// Encode writes one document of a JSON or YAML stream.
func (p *Printer) Encode(document any) {
	if p.err != nil {
		return
	}
	if p.Format == JSON {
		encoder := json.NewEncoder(p.out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		p.err = encoder.Encode(document)
		return
	}
	if p.encoded {
		p.Printf("---\n")
	}
	p.encoded = true
	text, err := yaml.Marshal(document)
	if err != nil {
		p.err = err
	}
	p.Printf("%s", text)
}
