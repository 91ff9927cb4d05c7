package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// This file finds a database the way that ovn-nbctl does.

const nbctlVariable = "OVN_NBCTL_OPTIONS"

// nbctlOption is one of ovn-nbctl's options that say how to connect.
type nbctlOption struct {
	long, short string
	flag        string // ours
	value       string // what the option gives our flag; empty if it takes an argument
}

var nbctlOptions = []nbctlOption{
	{long: "--db", flag: "nb"},
	{long: "--private-key", short: "-p", flag: "private-key"},
	{long: "--certificate", short: "-c", flag: "certificate"},
	{long: "--ca-cert", short: "-C", flag: "ca-cert"},
	{long: "--ssl-server-name", flag: "ssl-server-name"},
	{long: "--leader-only", flag: "no-leader-only", value: "false"},
	{long: "--no-leader-only", flag: "no-leader-only", value: "true"},
}

// readNbctlOptions takes the connection flags that are not yet decided from $OVN_NBCTL_OPTIONS.
func (a *app) readNbctlOptions(decided func(flag string) bool) error {
	values, err := parseNbctlOptions(os.Getenv(nbctlVariable))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err == nil && !decided(name) {
			err = a.setFlag(a.flags.Lookup(name), nbctlVariable, values[name])
		}
	}
	if err != nil {
		return fmt.Errorf("$%s: %w", nbctlVariable, err)
	}
	return nil
}

// parseNbctlOptions returns values for our flags, by name. It skips every other word.
func parseNbctlOptions(text string) (map[string]string, error) {
	words, err := splitWords(text)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		name, value, attached := strings.Cut(words[i], "=")
		if word := words[i]; !strings.HasPrefix(word, "--") && len(word) > 2 {
			name, value, attached = word[:2], word[2:], true
		}
		option, known := findNbctlOption(name)
		switch {
		case !known:
			continue
		case option.value != "":
			value = option.value
		case !attached && i+1 == len(words):
			return nil, fmt.Errorf("%s needs a value", name)
		case !attached:
			i++
			value = words[i]
		}
		values[option.flag] = value
	}
	return values, nil
}

// findNbctlOption accepts a long option's abbreviations too, as getopt does.
func findNbctlOption(name string) (nbctlOption, bool) {
	found := slices.DeleteFunc(slices.Clone(nbctlOptions), func(o nbctlOption) bool {
		return name == "" || name != o.short && !strings.HasPrefix(o.long, name)
	})
	if len(found) != 1 {
		return nbctlOption{}, false
	}
	return found[0], true
}

// requiredAddress is [address] for a database that a command cannot do without. If neither the
// flag nor the variable is there at all, it is the socket of that name in OVN's run directory.
func (a *app) requiredAddress(flag *pflag.Flag, variable, socket string) string {
	if _, isSet := os.LookupEnv(variable); isSet || flag.Changed {
		return address(flag, variable)
	}
	a.defaultAdvice = fmt.Sprintf("pass --%s ADDRESS or set %s", flag.Name, variable)
	return "unix:" + filepath.Join(cmp.Or(os.Getenv("OVN_RUNDIR"), "/var/run/ovn"), socket)
}

// explainDefault makes a default socket that does not exist a usage error, since
// the user has probably forgotten to name the database.
func (a *app) explainDefault(dialErr error) error {
	if a.defaultAdvice != "" && errors.Is(dialErr, fs.ErrNotExist) {
		return usagef("%w; that is the default socket, so %s", dialErr, a.defaultAdvice)
	}
	return dialErr
}
