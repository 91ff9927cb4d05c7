package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// These annotations of a flag say how it is taken from the environment.
const (
	// exclusiveAnnotation is cobra's: each value lists flags of which one may be given.
	exclusiveAnnotation = "cobra_annotation_mutually_exclusive"
	// rivalsAnnotation lists the flags that a command, unknown to cobra, takes instead of this one.
	rivalsAnnotation = "ovnleak_rivals"
	// negatableAnnotation marks a switch for which false means something other than its absence.
	negatableAnnotation = "ovnleak_negatable"
	// unsharedAnnotation marks a flag that only its command's own variable sets,
	// since another command has a flag of that name for another purpose.
	unsharedAnnotation = "ovnleak_unshared"
)

func annotate(cmd *cobra.Command, name, annotation string, values ...string) {
	values = append(values, cmd.Flag(name).Annotations[annotation]...)
	_ = cmd.Flags().SetAnnotation(name, annotation, values) // the flag exists, or the line above has panicked
}

// markRivals records that a flag of cmd is an alternative to each of the others.
func markRivals(cmd *cobra.Command, name string, others ...string) {
	for _, other := range others {
		annotate(cmd, name, rivalsAnnotation, other)
		annotate(cmd, other, rivalsAnnotation, name)
	}
}

func rivals(flag *pflag.Flag) []string {
	return strings.Fields(strings.Join(slices.Concat(flag.Annotations[exclusiveAnnotation], flag.Annotations[rivalsAnnotation]), " "))
}

// variableName returns the variable of a flag: OVNLEAK_LISTEN if the prefix is
// "ovnleak", and OVNLEAK_SERVE_LISTEN if it is "ovnleak serve".
func variableName(prefix, flag string) string {
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(prefix + " " + flag))
}

// readEnvironment fills in the flags that the command line left out: from the command's own
// variables, then from those that all commands share, and then from $OVN_NBCTL_OPTIONS. Such
// a flag counts as given, so it satisfies cobra's checks and is repeated in printed commands.
func (a *app) readEnvironment(cmd *cobra.Command) error {
	flags := cmd.Flags()
	decided := map[string]bool{"help": true} // unlike Changed, it includes a switch that was turned off
	for _, prefix := range []string{cmd.CommandPath(), cmd.Root().Name()} {
		// Rivals are flags that exclude each other. If a stronger source has set one, this source's
		// value for the other is ignored. If this source sets both, the command refuses them.
		var open []*pflag.Flag
		flags.VisitAll(func(flag *pflag.Flag) {
			_, unshared := flag.Annotations[unsharedAnnotation]
			taken := flag.Changed || decided[flag.Name] || slices.ContainsFunc(rivals(flag), flags.Changed)
			if !taken && (!unshared || prefix == cmd.CommandPath()) {
				open = append(open, flag)
			}
		})
		for _, flag := range open {
			variable := variableName(prefix, flag.Name)
			text, isSet := os.LookupEnv(variable)
			if !isSet {
				continue
			}
			decided[flag.Name] = true
			values, err := flagValues(flag, text)
			if err == nil {
				err = a.setFlag(flag, variable, values...)
			}
			if err != nil {
				return fmt.Errorf("$%s: %w", variable, err)
			}
		}
	}
	return a.readNbctlOptions(func(name string) bool { return decided[name] || flags.Changed(name) })
}

// setFlag gives a flag its values, and remembers which variable they came from.
func (a *app) setFlag(flag *pflag.Flag, variable string, values ...string) error {
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil {
			return fmt.Errorf("invalid value for --%s: %w", flag.Name, err)
		}
	}
	if len(values) > 0 {
		flag.Changed = true
		a.fromEnvironment = append(a.fromEnvironment, fmt.Sprintf("--%s from $%s", flag.Name, variable))
	}
	return nil
}

// flagValues returns what a variable's text stands for: a value for each time that the flag would be given.
func flagValues(flag *pflag.Flag, text string) ([]string, error) {
	isSwitch := flag.NoOptDefVal == "true"
	switch {
	case isSwitch && text == "":
		return nil, nil
	case isSwitch:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return nil, errors.New("write true or false")
		}
		if _, negatable := flag.Annotations[negatableAnnotation]; !on && !negatable && flag.DefValue != "true" {
			return nil, nil
		}
		return []string{strconv.FormatBool(on)}, nil
	case strings.Contains(flag.Usage, "repeatable"): // going by that word keeps the help and the behaviour in step
		return splitWords(text)
	}
	return []string{text}, nil
}

// splitWords splits text at white space. Quotes and backslashes work as in a shell, and nothing is expanded.
func splitWords(text string) (words []string, _ error) {
	var (
		word            []byte
		quote           byte
		inWord, escaped bool
	)
	for _, c := range []byte(text + " ") {
		switch {
		case escaped:
			word, escaped = append(word, c), false
		case c == '\\' && quote != '\'':
			inWord, escaped = true, true
		case quote == 0 && (c == '\'' || c == '"'):
			inWord, quote = true, c
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0 || c > unicode.MaxASCII || !unicode.IsSpace(rune(c)):
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	if inWord {
		return nil, errors.New("it ends inside quotes, or with a backslash")
	}
	return words, nil
}

// completeWithEnvironment makes a command's completions ask the database that the command would.
func (a *app) completeWithEnvironment(cmd *cobra.Command) {
	complete := cmd.ValidArgsFunction
	if complete == nil {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, start string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if a.readEnvironment(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, start)
	}
}

// readsEnvironment reports whether a command has any use for flags. Help must
// work whatever is in the environment.
func readsEnvironment(cmd *cobra.Command) bool {
	top := strings.Fields(cmd.CommandPath() + " help")[1]
	return !cmd.HasSubCommands() && !cmd.Hidden && !slices.Contains([]string{"help", "completion", "version"}, top)
}
