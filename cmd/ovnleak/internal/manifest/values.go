package manifest

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ovnleak/ovnleak/leak"
)

// maxValueLen bounds a single value, and so the work that an alias can cause.
const maxValueLen = 1024

// A reader stores the value of a key, or says on which line it is wrong.
type reader func(key string, n *yaml.Node) error

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// expect refuses a node of another kind, and YAML's tags beyond those of JSON.
func expect(kind yaml.Kind, key string, n *yaml.Node) error {
	kinds := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "keys with values"}
	switch {
	case n.Kind == yaml.AliasNode:
		return bad(n.Line, "write it out in full", "%s is an alias, which can only stand for a single value", key)
	case isNull(n):
		return bad(n.Line, "give "+kinds[kind], "%s has no value", key)
	case n.Kind != kind:
		return bad(n.Line, "give "+kinds[kind], "%s cannot be %s", key, kinds[n.Kind])
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool", "!!seq", "!!map"}, n.Tag):
		return bad(n.Line, "remove the tag", "%s has the tag %.40q", key, n.Tag)
	}
	return nil
}

// scalar reads a single value as text, without the spaces around it.
func scalar(store func(key, text string) error) reader {
	return func(key string, n *yaml.Node) error {
		line := n.Line
		if n.Kind == yaml.AliasNode && n.Alias.Kind == yaml.ScalarNode {
			n = n.Alias
		}
		if err := expect(yaml.ScalarNode, key, n); err != nil {
			return err
		}
		if len(n.Value) > maxValueLen {
			return bad(line, "check its quotes", "%s is %d bytes long", key, len(n.Value))
		}
		return atLine(line, store(key, strings.TrimSpace(n.Value)))
	}
}

// optional lets a key have no value.
func optional(read reader) reader {
	return func(key string, n *yaml.Node) error {
		if isNull(n) {
			return nil
		}
		return read(key, n)
	}
}

func list(item reader) reader {
	return func(key string, n *yaml.Node) error {
		if err := expect(yaml.SequenceNode, key, n); err != nil {
			return err
		}
		for _, child := range n.Content {
			if err := item("an item of "+key, child); err != nil {
				return err
			}
		}
		return nil
	}
}

// mapping reads keys with values, each key once. lookup gives a key's reader.
func mapping(lookup func(key string) (reader, error)) reader {
	return func(what string, n *yaml.Node) error {
		if err := expect(yaml.MappingNode, what, n); err != nil {
			return err
		}
		seen := map[string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			var key string
			if err := name(&key)("a key", pair[0]); err != nil {
				return err
			}
			line := pair[0].Line
			if first, ok := seen[key]; ok {
				return bad(line, "keep one", "the key %q is also on line %d", key, first)
			}
			seen[key] = line
			read, err := lookup(key)
			if err != nil {
				return atLine(line, err)
			}
			if err := read(key, pair[1]); err != nil {
				return err
			}
		}
		return nil
	}
}

// object reads a mapping that has no keys but these.
func object(fields map[string]reader) reader {
	return mapping(func(key string) (reader, error) {
		if read, ok := fields[key]; ok {
			return read, nil
		}
		return nil, bad(0, "the keys here are "+strings.Join(slices.Sorted(maps.Keys(fields)), ", "), "unknown key %q", key)
	})
}

func name(into *string) reader {
	return scalar(func(key, text string) error {
		*into = text
		return leak.ValidateName(key, text)
	})
}

var uuid = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// canonicalID puts a UUID in lower case, as Neutron writes it. The IDs of other
// hosts may depend on their case, and keep it.
func canonicalID(id string) string {
	if id = strings.TrimSpace(id); uuid.MatchString(id) {
		return strings.ToLower(id)
	}
	return id
}

func id(into *string) reader {
	return scalar(func(key, text string) error {
		*into = canonicalID(text)
		return leak.ValidateName(key, text)
	})
}

func boolean(into *bool) reader {
	return scalar(func(key, text string) error {
		switch strings.ToLower(text) {
		case "true", "yes", "y", "on", "1":
			*into = true
		case "false", "no", "n", "off", "0":
			*into = false
		default:
			return bad(0, "write true or false", "%s is %.60q", key, text)
		}
		return nil
	})
}

func prefix(store func(netip.Prefix) error) reader {
	return scalar(func(key, text string) error {
		p, err := netip.ParsePrefix(text)
		if err != nil {
			return bad(0, "write an address and a prefix length, like 192.0.2.0/24", "%s is %.60q", key, text)
		}
		return store(p)
	})
}

func address(into *netip.Addr) reader {
	return scalar(func(key, text string) (err error) {
		if *into, err = netip.ParseAddr(text); err != nil || into.Zone() != "" {
			return bad(0, "write an address, like 192.0.2.1", "%s is %.60q", key, text)
		}
		return nil
	})
}
