package judge

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the damage")
	cases = flag.Int("cases", 100, "the number of cases, which the clouds share")
	only  = flag.Int("case", -1, "run only the case with this number, and print its traces")
)

// A tally counts cases.
type tally struct {
	sync.Mutex
	fates                  map[fate]int
	audited, mended, wrong int
}

func TestExplainAgreesWithOVNTrace(t *testing.T) {
	count := tally{fates: map[fate]int{}}
	t.Run("cloud", func(t *testing.T) {
		for first, s := range setups {
			if *only >= 0 && *only%len(setups) != first {
				continue
			}
			t.Run(s.String(), func(t *testing.T) {
				t.Parallel()
				c := s.start(t)
				c.expectHealthy()
				for n := first; n < max(*cases, *only+1); n += len(setups) {
					if *only < 0 || n == *only {
						c.try(n, &count)
					}
				}
				for _, v := range c.judge(c.targets...) {
					require.Equal(t, arrived, v.fate, "some damage was not undone: %s", v.why)
				}
			})
		}
	})
	total := count.fates[arrived] + count.fates[dropped] + count.fates[handedOn]
	t.Logf("of %d paths, %d work, %d drop and %d are handed to another workload; %d audits and %d commands were checked; %d cases are wrong",
		total, count.fates[arrived], count.fates[dropped], count.fates[handedOn], count.audited, count.mended, count.wrong)
	if total >= 100 {
		assert.Greater(t, count.fates[arrived], total/5, "too little damage is harmless")
		assert.Greater(t, count.fates[dropped], total/5, "too little damage does harm")
		assert.Greater(t, count.audited, total/5, "too few audits were checked")
		assert.Positive(t, count.mended, "no command was checked")
	}
}

func (c *cloud) explain(to target) leak.Path {
	path, err := c.manager.Explain(c.t.Context(), netip.PrefixFrom(to.addr, to.addr.BitLen()), lifecycle.ExplainOptions{})
	require.NoError(c.t, err)
	return path
}

func (c *cloud) audit() []leak.Finding {
	findings, err := c.manager.Audit(c.t.Context())
	require.NoError(c.t, err)
	return findings
}

func (c *cloud) expectHealthy() {
	for _, to := range c.targets {
		if path := c.explain(to); disagreement(path, arrived) != "" {
			c.t.Errorf("before any damage, %s:\n%s", disagreement(path, arrived), describe(path))
		}
	}
	c.findings = c.audit()
}

// try runs one case, and undoes its damage.
func (c *cloud) try(n int, count *tally) {
	v := vandal{Rand: rand.New(rand.NewPCG(*seed, uint64(n))), rows: c.healthy}
	v.to = oneOf(v, c.targets...)
	d := v.damage()
	finished := false
	defer func() {
		if !finished {
			c.t.Logf("in case %d: %s", n, d.what)
		}
	}()
	lab.Transact(c.t, c.db, d.ops...)
	c.ovn.Recompute(c.t) // so that a slip in northd's incremental work is not the judge

	truth, path := c.judge(v.to)[0], c.explain(v.to)
	wrong := disagreement(path, truth.fate)
	audited := wrong == "" && truth.fate == dropped && !d.oneWorkload
	if audited && !c.auditWarnsOf(v.to) {
		wrong = "the audit has no new warning"
	}
	command := mendingCommand(path)
	mended := wrong == "" && truth.fate == dropped && d.disables && command != nil
	if mended {
		c.ovn.NBCtl(c.t, command[1:]...)
		if c.ovn.Recompute(c.t); c.judge(v.to)[0].fate != arrived {
			wrong = fmt.Sprintf("%q does not mend it", command)
		}
	}
	report := fmt.Sprintf("case %d, to %v: %s\n  the path %v", n, v.to.addr, d.what, truth.fate)
	if truth.fate == dropped {
		report += " (" + truth.why + ")"
	}
	if wrong != "" {
		c.t.Errorf("%s, but %s:\n%s", report, wrong, describe(path))
	} else if *only >= 0 {
		c.t.Logf("%s:\n%s", report, describe(path))
	}
	count.add(truth.fate, audited, mended, wrong != "")

	if ops := readRows(c.t, c.db).backTo(c.healthy); len(ops) > 0 {
		lab.Transact(c.t, c.db, ops...)
	}
	c.ovn.Sync(c.t)
	finished = true
}

func (count *tally) add(f fate, audited, mended, wrong bool) {
	count.Lock()
	defer count.Unlock()
	count.fates[f]++
	if audited {
		count.audited++
	}
	if mended {
		count.mended++
	}
	if wrong {
		count.wrong++
	}
}

// disagreement says what is wrong with an explanation, if anything.
func disagreement(path leak.Path, truth fate) string {
	has := func(verdicts ...leak.Verdict) bool {
		return slices.ContainsFunc(path.Hops, func(h leak.Hop) bool { return slices.Contains(verdicts, h.Verdict) })
	}
	notedOnTheWayIn := slices.ContainsFunc(path.Hops, func(h leak.Hop) bool {
		return !h.Reply && (h.Verdict == leak.HopOutside || h.Verdict == leak.HopWarning)
	})
	switch {
	case has(leak.HopUnknown):
		return "Explain cannot evaluate it"
	case truth == dropped && path.Works():
		return "Explain calls it healthy"
	case truth == arrived && !path.Works():
		return "Explain calls it broken"
	case truth == handedOn && path.Works() && !notedOnTheWayIn:
		return "Explain does not note that"
	}
	return ""
}

// auditWarnsOf reports whether the audit has a warning or worse that the healthy
// cloud did not have, about a workload's subnet or about all of them. Damage to a row
// that several leaks share is reported once, under any one of them.
func (c *cloud) auditWarnsOf(to target) bool {
	return slices.ContainsFunc(c.audit(), func(f leak.Finding) bool {
		concerns := f.SubnetID == "" || f.SubnetID == to.subnet.ID || f.Code == leak.RowMissing || f.Code == leak.RowAltered
		return f.Severity >= leak.Warning && concerns && !slices.Contains(c.findings, f)
	})
}

// mendingCommand returns the command of the first broken hop, if it is one of ovn-nbctl.
func mendingCommand(path leak.Path) []string {
	i := slices.IndexFunc(path.Hops, func(h leak.Hop) bool { return h.Verdict == leak.HopBroken })
	if i < 0 || len(path.Hops[i].Command) == 0 || path.Hops[i].Command[0] != "ovn-nbctl" {
		return nil
	}
	return path.Hops[i].Command
}

func describe(path leak.Path) string {
	var text strings.Builder
	for _, h := range path.Hops {
		fmt.Fprintf(&text, "    reply=%-5v %v: %s %s: %s\n", h.Reply, h.Verdict, h.Kind, h.Name, h.Detail)
	}
	return text.String()
}
