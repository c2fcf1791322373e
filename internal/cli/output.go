package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/basalt-sh/basalt/internal/cli/terminal"
)

// formatValue is the value of --output.
type formatValue struct {
	format  terminal.Format
	allowed []string
}

func (v *formatValue) String() string { return string(v.format) }
func (v *formatValue) Type() string   { return "format" }

func (v *formatValue) Set(text string) error {
	if text == "table" {
		text = ""
	} else if !slices.Contains(v.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(v.allowed, ", "))
	}
	v.format = terminal.Format(text)
	return nil
}

func outputFlag(command *cobra.Command, formats ...terminal.Format) *terminal.Format {
	value := &formatValue{}
	for _, format := range formats {
		value.allowed = append(value.allowed, string(format))
	}
	command.Flags().VarP(value, "output", "o", "output format: "+strings.Join(value.allowed, ", "))
	completeFlag(command, "output", cobra.FixedCompletions(value.allowed, cobra.ShellCompDirectiveNoFileComp))
	return &value.format
}

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // the flag's name is misspelt in this package
	}
}

// cell fills an empty cell, so that awk counts a table's columns rightly.
func cell(text string) terminal.Span { return terminal.Text(cmp.Or(text, "-")) }
