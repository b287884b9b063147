//go:build !unix

package pgtest

import (
	"fmt"
	"os/exec"
)

func detach(*exec.Cmd, string) error {
	return fmt.Errorf("%w that tests can start on this system", ErrNoServer)
}
