//go:build unix

package pgtest

import (
	"os"
	"os/exec"
	"syscall"
)

const nobody = 65534

// detach lets cmd survive a signal to the test's process group, so that it can clean up. Since
// PostgreSQL refuses to run as root, root hands cmd and dir to an unprivileged user.
func detach(cmd *exec.Cmd, dir string) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(dir, nobody, nobody)
}
