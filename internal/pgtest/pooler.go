package pgtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
)

const poolerVariable = "WAQAR_TEST_PGBOUNCER"

// IsPooled reports whether database URLs lead through PgBouncer in transaction mode.
func IsPooled() bool { return os.Getenv(poolerVariable) != "" }

// poolerScript runs PgBouncer until its input is closed.
const poolerScript = `
dir=$1
cd "$dir" || exit
exec 2>>log
printf '%s\n' "$PGTEST_CONFIG" >pgbouncer.ini
printf '%s\n' "$PGTEST_USERS" >users
"$2" pgbouncer.ini >&2 &
echo started
read -r _
kill $!
wait
rm -rf "$dir"
`

// Round robin moves a client between server connections, which exposes any use of session state.
const poolerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %d
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
server_round_robin = 1
server_login_retry = 0
max_client_conn = 500
log_connections = 0
log_disconnections = 0`

// startPooler puts PgBouncer in front of s, if [IsPooled].
func (s *Server) startPooler() error {
	s.clientURL = s.admin
	if !IsPooled() {
		return nil
	}
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		return fmt.Errorf("%s is set: %w", poolerVariable, err)
	}
	address, err := findFreeAddress()
	if err != nil {
		return err
	}
	password, _ := s.admin.User.Password()
	s.pooler, err = startSupervisor(poolerScript, []string{binary},
		"PGTEST_CONFIG="+fmt.Sprintf(poolerConfig, s.admin.Hostname(), cmp.Or(s.admin.Port(), "5432"), address.IP, address.Port),
		fmt.Sprintf(`PGTEST_USERS="%s" "%s"`, s.admin.User.Username(), password))
	if err != nil {
		return err
	}
	s.clientURL.Host, s.clientURL.RawQuery = address.String(), "sslmode=disable"
	err = errors.Join(s.pooler.awaitStart(), s.pooler.awaitReady(s.clientURL))
	// PgBouncer supports prepared statements only from version 1.21.
	s.clientURL.RawQuery = url.Values{"sslmode": {"disable"}, "default_query_exec_mode": {"exec"}}.Encode()
	return err
}
