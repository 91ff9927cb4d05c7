package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// addToggle gives cmd the flags --NAME and --no-NAME, of which one may be used.
func addToggle(cmd *cobra.Command, name, onUsage, offUsage string, set func(on bool)) {
	cmd.Flags().BoolFunc(name, onUsage, func(text string) error {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("write --%s or --no-%[1]s", name)
		}
		set(on)
		return nil
	})
	annotate(cmd, name, negatableAnnotation)
	addBareFlag(cmd, "no-"+name, offUsage, func() { set(false) })
	cmd.MarkFlagsMutuallyExclusive(name, "no-"+name)
}

// addBareFlag gives cmd a flag that cannot be negated with =false.
func addBareFlag(cmd *cobra.Command, name, usage string, given func()) {
	cmd.Flags().BoolFunc(name, usage, func(text string) error {
		if text != "true" {
			return errors.New("it takes no value")
		}
		given()
		return nil
	})
}

// addDecimal gives cmd a flag for a whole number. pflag's own would read 0101 as octal.
func addDecimal[N int | uint32](cmd *cobra.Command, n *N, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		parsed, err := parseDecimal(text)
		*n = N(parsed)
		return err
	})
}

func parseDecimal(text string) (int, error) {
	parsed, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("give a whole number, in decimal")
	}
	return int(parsed), nil
}

// addSouthboundFlag gives cmd the flag --sb.
func addSouthboundFlag(cmd *cobra.Command) {
	cmd.Flags().String("sb", "", "Southbound database's `ADDRESS`, written as for --nb (default $OVN_SB_DB)")
}

// requireFlags makes it a usage error to leave out any of these flags.
func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // the flag does not exist
		}
	}
}
