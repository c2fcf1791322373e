// Package supervisor keeps child processes running, and sees that none outlives its parent.
package supervisor

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const (
	firstDelay = 100 * time.Millisecond
	lastDelay  = 5 * time.Second
	// steadyRun is how long a process must run for its earlier failures to be forgotten.
	steadyRun = 30 * time.Second
	// crashLoop is the number of quick failures after which Failing reports a process.
	crashLoop = 3
)

// Spec describes a child.
type Spec struct {
	// Name names its log and its pid file.
	Name    string
	Command []string
	// Env is added to this process's environment.
	Env []string
	// Grace is the time from SIGTERM to SIGKILL.
	Grace time.Duration
}

// Supervisor runs children in a process group of their own, which a reaper leads.
type Supervisor struct {
	dir      layout.Dir
	report   func(format string, args ...any)
	reaper   *exec.Cmd
	lifeline io.Closer
	failing  chan error
	children map[string]*child
}

type child struct {
	Spec
	stop, stopped chan struct{}
}

// New starts the reaper: a command that calls Reap. It inherits lock, so the lock is held until every child has been killed.
func New(dir layout.Dir, reaperCommand []string, lock *os.File, report func(format string, args ...any)) (*Supervisor, error) {
	for _, folder := range []string{"logs", "pids"} {
		if err := os.MkdirAll(dir.Path(folder), 0o700); err != nil {
			return nil, err
		}
	}
	reaper := exec.Command(reaperCommand[0], reaperCommand[1:]...)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	reaper.ExtraFiles = []*os.File{lock}
	lifeline, err := reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := reaper.Start(); err != nil {
		return nil, err
	}
	return &Supervisor{dir: dir, report: report, reaper: reaper, lifeline: lifeline, failing: make(chan error, 1), children: map[string]*child{}}, nil
}

// Start starts a child, and restarts it whenever it ends until Stop is called.
func (s *Supervisor) Start(spec Spec) error {
	c := &child{Spec: spec, stop: make(chan struct{}), stopped: make(chan struct{})}
	command, err := s.launch(c)
	if err != nil {
		return fmt.Errorf("start %s: %w", spec.Name, err)
	}
	s.children[spec.Name] = c
	go s.supervise(c, command)
	return nil
}

// Failing yields an error, with the end of its log, when a child keeps failing.
func (s *Supervisor) Failing() <-chan error { return s.failing }

func (s *Supervisor) launch(c *child) (*exec.Cmd, error) {
	log, err := os.OpenFile(s.dir.Log(c.Name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	extra, err := os.ReadFile(s.dir.ArgsFile(c.Name))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	args := slices.Concat(c.Command[1:], strings.FieldsFunc(string(extra), func(r rune) bool { return r == '\n' }))
	command := exec.Command(c.Command[0], args...)
	command.Env = append(os.Environ(), c.Env...)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.reaper.Process.Pid}
	dieWithParent(command.SysProcAttr)
	if err := command.Start(); err != nil {
		return nil, err
	}
	if err := layout.WriteFile(s.dir.PIDFile(c.Name), []byte(strconv.Itoa(command.Process.Pid)+"\n")); err != nil {
		return nil, errors.Join(err, command.Process.Kill(), command.Wait())
	}
	return command, nil
}

func (s *Supervisor) supervise(c *child, command *exec.Cmd) {
	defer close(c.stopped)
	for failures := 0; command != nil; {
		began := time.Now()
		c.wait(command)
		if err := layout.Remove(s.dir.PIDFile(c.Name)); err != nil {
			s.report("%v", err)
		}
		if c.sleep(0) {
			return
		}
		// A process that was killed or told to stop has not failed.
		if failures++; command.ProcessState.ExitCode() <= 0 || time.Since(began) > steadyRun {
			failures = 0
		}
		s.report("%s ended (%s); restarting it. Its log is %s", c.Name, command.ProcessState, s.dir.Log(c.Name))
		if failures == crashLoop {
			select {
			case s.failing <- fmt.Errorf("%s keeps failing; its log ends:\n%s", c.Name, s.dir.Tail(c.Name, "", 8)):
			default:
			}
		}
		command = s.relaunch(c, min(firstDelay<<min(failures, 10), lastDelay))
	}
}

// relaunch returns nil if the child is stopped first.
func (s *Supervisor) relaunch(c *child, delay time.Duration) *exec.Cmd {
	for !c.sleep(delay) {
		if _, err := os.Stat(s.dir.HoldFile(c.Name)); err == nil {
			delay = firstDelay
			continue
		}
		command, err := s.launch(c)
		if err == nil {
			return command
		}
		s.report("cannot restart %s: %v", c.Name, err)
		delay = lastDelay
	}
	return nil
}

// sleep reports whether the child has been told to stop.
func (c *child) sleep(delay time.Duration) (stopping bool) {
	select {
	case <-c.stop:
	case <-time.After(delay):
	}
	select {
	case <-c.stop:
		return true
	default:
		return false
	}
}

// wait returns when the process has ended, by itself or because the child is stopped.
func (c *child) wait(command *exec.Cmd) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = command.Wait() // The caller reads ProcessState.
	}()
	select {
	case <-ended:
		return
	case <-c.stop:
	}
	// Signalling fails only if the process has ended already. SIGCONT wakes one that was paused.
	_ = command.Process.Signal(syscall.SIGTERM)
	_ = command.Process.Signal(syscall.SIGCONT)
	select {
	case <-ended:
	case <-time.After(c.Grace):
		_ = command.Process.Kill()
		<-ended
	}
}

// Stop ends the named children together, and waits for them. It skips those that were never started.
func (s *Supervisor) Stop(names ...string) {
	var group sync.WaitGroup
	for _, name := range names {
		if c, started := s.children[name]; started {
			delete(s.children, name)
			close(c.stop)
			group.Go(func() { <-c.stopped })
		}
	}
	group.Wait()
}

// Close stops the remaining children and lets the reaper sweep up anything that they left.
func (s *Supervisor) Close() {
	s.Stop(slices.Collect(maps.Keys(s.children))...)
	_ = s.lifeline.Close()
	_ = s.reaper.Wait() // It ends by its own SIGKILL.
}
