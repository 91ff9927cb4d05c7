package manifest

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/ovnleak/ovnleak/leak"
)

// Read reads a manifest in YAML or JSON, as UTF-8 or as UTF-16 with a byte
// order mark. It stops one byte past [MaxSize]. Whatever is wrong with the
// content is a [leak.ErrBadInput] that names the line, where one is known.
func Read(r io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > MaxSize {
		return File{}, bad(0, tooLargeRemedy, "the file is over the limit of %d MiB", MaxSize>>20)
	}
	root, err := parse(data)
	if err != nil {
		return File{}, err
	}
	var f File
	if err := f.read(root); err != nil {
		return File{}, err
	}
	return f, nil
}

const tooLargeRemedy = "check that it is the right file, and list the leaks by subnet ID alone"

func (f *File) read(root *yaml.Node) error {
	if err := checkVersion(root); err != nil {
		return err
	}
	err := object(map[string]reader{
		"version":  scalar(func(string, string) error { return nil }),
		"router":   optional(name(&f.Router)),
		"settings": f.readSettings,
		"base":     f.readBase,
		"leaks":    f.readLeaks,
	})("the file", root)
	if err == nil && f.Leaks == nil {
		return bad(0, noLeaksRemedy, `the file has no "leaks"`)
	}
	return err
}

// checkVersion comes first, since the keys of another version are unknown.
func checkVersion(root *yaml.Node) error {
	if err := expect(yaml.MappingNode, "the file", root); err != nil {
		return err
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[0].Value == "version" {
			return scalar(func(_, text string) error {
				if v, err := strconv.ParseFloat(text, 64); err != nil || v != Version {
					return bad(0, fmt.Sprintf("this ovnleak reads version %d; use the one that wrote the file", Version), "the version is %.40q", text)
				}
				return nil
			})("version", pair[1])
		}
	}
	return bad(0, fmt.Sprintf(`if it was not cut short, end it with "version: %d"`, Version), `the file has no "version"`)
}

func (f *File) readSettings(key string, n *yaml.Node) error {
	s := new(leak.Settings)
	f.Settings = s
	err := object(map[string]reader{
		"advertise":               scalar(func(_, text string) error { return s.Advertise.UnmarshalText([]byte(text)) }),
		"delivery":                optional(scalar(func(_, text string) error { return s.Delivery.UnmarshalText([]byte(text)) })),
		"whole_networks_only":     boolean(&s.WholeNetworksOnly),
		"discard_without_gateway": boolean(&s.DiscardWithoutGateway),
		"skip_version_check":      boolean(&s.SkipVersionCheck),
		"reserved": optional(list(prefix(func(p netip.Prefix) error {
			s.Reserved = append(s.Reserved, p)
			return leak.Settings{Reserved: []netip.Prefix{p}}.Validate()
		}))),
		"external_ids": optional(mapping(func(key string) (reader, error) {
			return scalar(func(_, value string) error {
				if s.ExternalIDs == nil {
					s.ExternalIDs = map[string]string{}
				}
				s.ExternalIDs[key] = value
				return leak.Settings{ExternalIDs: s.ExternalIDs}.Validate()
			}), nil
		})),
		"providers": optional(mapping(func(port string) (reader, error) {
			return list(prefix(func(p netip.Prefix) error {
				if s.Providers == nil {
					s.Providers = map[string][]netip.Prefix{}
				}
				s.Providers[port] = append(s.Providers[port], p)
				return leak.Settings{Providers: map[string][]netip.Prefix{port: {p}}}.Validate()
			})), nil
		})),
	})(key, n)
	if err != nil {
		return err
	}
	return atLine(n.Line, s.Validate())
}

const noLeaksRemedy = `list them, or write "leaks: []" to end every leak`

func (f *File) readLeaks(key string, n *yaml.Node) error {
	if isNull(n) {
		return bad(n.Line, noLeaksRemedy, "leaks has no value")
	}
	if len(n.Content) > MaxLeaks {
		return bad(n.Line, "check that it is the right file", "the file lists over %d leaks", MaxLeaks)
	}
	f.Leaks = make([]Entry, 0, len(n.Content))
	seen := map[string]int{}
	return list(func(key string, n *yaml.Node) error {
		e := Entry{Line: n.Line}
		if err := e.read(key, n); err != nil {
			return err
		}
		if first, ok := seen[e.Subnet]; ok {
			return bad(e.Line, "list each subnet once", "subnet %q is also on line %d", e.Subnet, first)
		}
		seen[e.Subnet] = e.Line
		f.Leaks = append(f.Leaks, e)
		return nil
	})(key, n)
}

func (e *Entry) read(key string, n *yaml.Node) error {
	if n.Kind != yaml.MappingNode {
		return id(&e.Subnet)(key, n)
	}
	err := object(map[string]reader{
		"subnet":       id(&e.Subnet),
		"network":      optional(id(&e.Network)),
		"router":       optional(id(&e.Router)),
		"next_hop":     optional(address(&e.NextHop)),
		"gateway_lost": optional(boolean(&e.GatewayLost)),
		"owner":        optional(name(&e.Owner)),
		"cidr": optional(prefix(func(p netip.Prefix) error {
			if e.CIDR = p; p != p.Masked() {
				return bad(0, fmt.Sprintf("write %v", p.Masked()), "cidr %v has host bits set", p)
			}
			return nil
		})),
	})(key, n)
	if err == nil && e.Subnet == "" {
		return bad(n.Line, "give the subnet's ID", `the leak has no "subnet"`)
	}
	return err
}
