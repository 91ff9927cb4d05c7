package bench

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

// laps are the times of one contestant.
type laps []time.Duration

// time runs f once, with no garbage left over from the other contestants.
func (l *laps) time(f func()) {
	runtime.GC()
	l.timeHot(f)
}

// timeHot is for work that is too short to be worth a collection.
func (l *laps) timeHot(f func()) {
	start := time.Now()
	f()
	*l = append(*l, time.Since(start))
}

// ms returns the median, in milliseconds.
func (l laps) ms() float64 {
	return ms(slices.Sorted(slices.Values(l))[len(l)/2])
}

// figures replaces the time per iteration, which covers every contestant and
// the clearing up between them, with these metrics.
func figures(b *testing.B, byUnit map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, n := range byUnit {
		b.ReportMetric(n, unit)
	}
}

// heap returns the bytes in use.
func heap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what sync.Pools hold
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// raise keeps the larger of each figure.
func raise(worst, latest map[string]float64) {
	for unit, n := range latest {
		worst[unit] = max(worst[unit], n)
	}
}

// repeat calls f at least once, and then until it has had n turns or the window is over.
func repeat(n int, f func(turn int)) {
	for turn, start := 0, time.Now(); turn == 0 || turn < n && time.Since(start) < *window; turn++ {
		f(turn)
	}
}
