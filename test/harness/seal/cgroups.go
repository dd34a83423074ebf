package seal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	cgroupRoot     = "/sys/fs/cgroup"
	cgroupVariable = "SYNCGATE_SEAL_CGROUP"
	// cgroupPrefix is followed by the keeper's process id.
	cgroupPrefix = "syncgate-node-"
	// podsCgroup is where containerd puts the pods.
	podsCgroup = "k8s.io"
	// cpuShares weighs as eight threads. By default a busy machine would treat the whole node as one, and
	// the node's programs would treat all pods as one, which then take many seconds to start.
	cpuShares = "8192"
	// removeTimeout is for the kernel to let go of processes that it has killed.
	removeTimeout = 30 * time.Second
)

// cgroups is one new cgroup in each hierarchy. The node sees them as the roots, so all that it makes is below them.
type cgroups struct {
	name    string
	unified bool
	// dirs is keyed by a hierarchy's controllers, such as "cpu,cpuacct"; cgroup v2 has one, keyed by "".
	dirs map[string]string
}

func findCgroups(name string) (cgroups, error) {
	var filesystem unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &filesystem); err != nil {
		return cgroups{}, fmt.Errorf("look at %s: %w", cgroupRoot, err)
	}
	if filesystem.Type == unix.CGROUP2_SUPER_MAGIC {
		// Only the root may both hold processes and pass controllers down, so ours cannot be the parent.
		return cgroups{name: name, unified: true, dirs: map[string]string{"": filepath.Join(cgroupRoot, name)}}, nil
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return cgroups{}, err
	}
	groups := cgroups{name: name, dirs: map[string]string{}}
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controllers, mountPoint := fields[1], filepath.Join(cgroupRoot, fields[1])
		if controllers == "" || !exists(mountPoint) {
			continue
		}
		// Below our own cgroup, its limits still apply. In a container that one is the mount point itself.
		parent := filepath.Join(mountPoint, fields[2])
		if !exists(parent) {
			parent = mountPoint
		}
		groups.dirs[controllers] = filepath.Join(parent, name)
	}
	return groups, nil
}

func newCgroups() (cgroups, error) {
	groups, err := findCgroups(cgroupPrefix + strconv.Itoa(os.Getpid()))
	if err != nil {
		return groups, err
	}
	for controllers, dir := range groups.dirs {
		removeAbandoned(filepath.Dir(dir))
		if err := os.Mkdir(dir, 0o755); err != nil {
			return groups, fmt.Errorf("make a cgroup: %w", err)
		}
		if err := configure(dir, strings.Split(controllers, ",")); err != nil {
			return groups, err
		}
	}
	return groups, nil
}

func configure(dir string, controllers []string) error {
	if slices.Contains(controllers, "cpuset") {
		// A new cpuset is empty, and no process can join it.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
			if err != nil {
				return err
			}
			if err := write(dir, file, string(value)); err != nil {
				return err
			}
		}
	}
	if slices.Contains(controllers, "cpu") {
		pods := filepath.Join(dir, podsCgroup)
		return errors.Join(write(dir, "cpu.shares", cpuShares), os.Mkdir(pods, 0o755), write(pods, "cpu.shares", cpuShares))
	}
	return nil
}

// join moves this process into the cgroups, and makes them the roots for this thread.
func (c cgroups) join() error {
	for _, dir := range c.dirs {
		if err := write(dir, "cgroup.procs", "0"); err != nil {
			return err
		}
	}
	return os.NewSyscallError("unshare the cgroup namespace", syscall.Unshare(syscall.CLONE_NEWCGROUP))
}

func (c cgroups) mount() error {
	if c.unified {
		return mountUnified()
	}
	if err := mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for controllers := range c.dirs {
		dir := filepath.Join(cgroupRoot, controllers)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := mount("cgroup", dir, "cgroup", 0, controllers); err != nil {
			return err
		}
		for controller := range strings.SplitSeq(controllers, ",") {
			if controller == controllers {
				continue
			}
			if err := os.Symlink(controllers, filepath.Join(cgroupRoot, controller)); err != nil {
				return err
			}
		}
	}
	return nil
}

func mountUnified() error {
	if err := mount("cgroup2", cgroupRoot, "cgroup2", 0, ""); err != nil {
		return err
	}
	available, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.controllers"))
	if err != nil {
		return err
	}
	controllers := strings.Fields(string(available))
	for _, needed := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(controllers, needed) {
			return fmt.Errorf("the cgroup controller %s is off: add it to the host's %s/cgroup.subtree_control", needed, cgroupRoot)
		}
	}
	// A cgroup that holds processes cannot pass controllers down, so they move into a leaf.
	leaf := filepath.Join(cgroupRoot, "init")
	if err := errors.Join(os.Mkdir(leaf, 0o755), write(leaf, "cgroup.procs", "0")); err != nil {
		return err
	}
	return write(cgroupRoot, "cgroup.subtree_control", "+"+strings.Join(controllers, " +"))
}

func (c cgroups) remove() error {
	return poll.UntilWithin(context.Background(), removeTimeout, func() error {
		var errs []error
		for _, dir := range c.dirs {
			errs = append(errs, removeTree(dir))
		}
		return errors.Join(errs...)
	})
}

// removeAbandoned removes the empty cgroups of keepers that were themselves killed.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) // the Mkdir that follows reports a bad parent
	for _, entry := range entries {
		pid, ours := strings.CutPrefix(entry.Name(), cgroupPrefix)
		if ours && (pid == strconv.Itoa(os.Getpid()) || !exists("/proc/"+pid)) {
			_ = removeTree(filepath.Join(parent, entry.Name())) // the kernel refuses while it is in use
		}
	}
}

// removeTree differs from os.RemoveAll in leaving the files alone: they go with their cgroup.
func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

func write(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
