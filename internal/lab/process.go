package lab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// patience bounds every wait. Only a broken test or daemon uses it up.
const patience = time.Minute

// sandbox is a directory and the processes that work in it, all of which end
// with a test.
type sandbox struct {
	dir string
	ovn installation // where its programs come from

	// enter, if set, moves the calling thread to where the processes run.
	enter func() error

	// alive ends when a daemon exits, so that nothing waits for a dead one.
	alive context.Context
	fail  context.CancelCauseFunc

	daemons sync.Map // the *os.Process of each that has been started, by name
}

func newSandbox(t testing.TB) *sandbox {
	t.Helper()
	s := &sandbox{dir: SocketDir(t), ovn: installed(t)}
	s.alive, s.fail = context.WithCancelCause(context.Background())
	t.Cleanup(func() { s.fail(fmt.Errorf("%s is over", t.Name())) })
	return s
}

// SocketDir is like t.TempDir, but short enough for the path of a unix socket,
// which holds about 100 bytes.
func SocketDir(t testing.TB) string {
	t.Helper()
	parent := os.TempDir()
	if len(parent) > 40 {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "ovnlab")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

// deadline returns the context for one wait. Its cause says why it ended.
func (s *sandbox) deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(s.alive, patience, fmt.Errorf("no answer in %v", patience))
}

// command prepares a program, given its absolute path or a name for [Tool]. It
// sees none of the caller's OVN and Open vSwitch variables, and its default
// paths lead into the sandbox, so it cannot reach the machine's own daemons.
func (s *sandbox) command(ctx context.Context, t testing.TB, tool string, args ...string) *exec.Cmd {
	t.Helper()
	if !filepath.IsAbs(tool) {
		var err error
		tool, err = s.ovn.tool(tool)
		need(t, err)
	}
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"), "OVS_SYSLOG_METHOD=null"}
	for _, dir := range []string{"RUNDIR", "LOGDIR", "DBDIR", "SYSCONFDIR"} {
		cmd.Env = append(cmd.Env, "OVS_"+dir+"="+s.dir, "OVN_"+dir+"="+s.dir)
	}
	dieWithParent(cmd)
	return cmd
}

// run runs a program to its end, and returns its output without the last newline.
func (s *sandbox) run(t testing.TB, tool string, args ...string) string {
	t.Helper()
	ctx, cancel := s.deadline()
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.command(ctx, t, tool, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := <-s.launch(cmd.Run); err != nil {
		t.Fatalf("%s %q: %v\n%s", tool, args, explain(ctx, err), &stderr)
	}
	return strings.TrimSuffix(stdout.String(), "\n")
}

// daemon starts a program that must run until the test ends or calls kill. If
// the test fails, it prints the end of the program's output, which is in name.log.
func (s *sandbox) daemon(t testing.TB, name, tool string, args ...string) (kill func()) {
	t.Helper()
	return s.start(t, name, tool, args...).Kill
}

// Process is a program that runs in the background. If it ends before the test
// asks it to, the test fails.
type Process struct {
	box  *sandbox
	name string

	kill    func()
	mayEnd  atomic.Bool
	started chan struct{} // closed once process is set
	process *os.Process
	exited  chan struct{} // closed once exit is set
	exit    error
}

// start is [sandbox.daemon] for a caller that does more than kill the program.
func (s *sandbox) start(t testing.TB, name, tool string, args ...string) *Process {
	t.Helper()
	running, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	cmd := s.command(running, t, tool, args...)
	log, err := os.Create(s.path(name + ".log"))
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stdout, cmd.Stderr = log, log

	p := &Process{box: s, name: name, kill: stop, started: make(chan struct{}), exited: make(chan struct{})}
	var crash error
	go func() {
		defer close(p.exited)
		p.exit = <-s.launch(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			s.daemons.Store(name, cmd.Process)
			p.process = cmd.Process
			close(p.started)
			return cmd.Wait()
		})
		if !p.mayEnd.Load() {
			crash = fmt.Errorf("%s ended early: %w", name, cmp.Or(p.exit, errors.New("exit status 0")))
			s.fail(crash)
		}
	}()
	t.Cleanup(func() {
		p.Kill()
		if err := errors.Join(crash, log.Close()); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the end of %s.log:\n%s", name, tail(log.Name(), 15))
		}
	})
	return p
}

// Kill ends the program without warning, and returns once it has gone.
func (p *Process) Kill() {
	p.mayEnd.Store(true)
	p.kill()
	<-p.exited
}

// Hang stops the program from running, but does not end it. It may end afterwards.
func (p *Process) Hang(t testing.TB) {
	t.Helper()
	p.signal(t, stopSignal)
}

// Interrupt asks the program to end, and does not wait.
func (p *Process) Interrupt(t testing.TB) {
	t.Helper()
	p.signal(t, os.Interrupt)
}

func (p *Process) signal(t testing.TB, signal os.Signal) {
	t.Helper()
	p.mayEnd.Store(true)
	select {
	case <-p.exited:
		t.Fatalf("%s is not running: %v", p.name, p.exit)
	case <-p.started:
	}
	if err := p.process.Signal(signal); err != nil {
		t.Fatalf("%s: %v", p.name, err)
	}
}

// Log returns the last lines that the program has written.
func (p *Process) Log() string { return tail(p.box.path(p.name+".log"), 1000) }

// Wait returns how the program ended, as [exec.Cmd.Wait] does. It fails the test
// if the program runs for another minute.
func (p *Process) Wait(t testing.TB) error {
	t.Helper()
	ctx, cancel := p.box.deadline()
	defer cancel()
	select {
	case <-ctx.Done():
		t.Fatalf("waiting for %s to end: %v", p.name, context.Cause(ctx))
	case <-p.exited:
	}
	return p.exit
}

// signal sends a signal to every daemon.
func (s *sandbox) signal(t testing.TB, signal os.Signal) {
	t.Helper()
	for name, process := range s.daemons.Range {
		if err := process.(*os.Process).Signal(signal); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
}

// launch calls run, which runs a program, on a thread of its own. The kernel
// kills a child when the thread that started it ends, and Go may end any thread
// that is not held.
func (s *sandbox) launch(run func() error) <-chan error {
	if s.enter != nil {
		return elsewhere(s.enter, run)
	}
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		done <- run()
	}()
	return done
}

// explain returns why ctx ended if it has, which says more than err does.
func explain(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }

func tail(path string, n int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
