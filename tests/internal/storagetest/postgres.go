package storagetest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

// PostgresPassword is the password of the PostgreSQL user kyma.
const PostgresPassword = "pg-Secret@for/tests"

// nobodyID is the user and group ID of the server if the tests run as root, which PostgreSQL does not allow.
const nobodyID = 65534

// Postgres is a PostgreSQL server.
type Postgres struct {
	Host string

	serverProcess
	binDirectory string
}

// StartPostgres returns once the server accepts connections.
func StartPostgres() (_ *Postgres, err error) {
	server := &Postgres{}
	if err = server.initializeCluster(); err == nil {
		err = server.startServer()
	}
	if err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}

func (p *Postgres) initializeCluster() error {
	program, err := exec.LookPath("pg_ctl")
	if err != nil {
		return fmt.Errorf("%w: install PostgreSQL, or run the tests with make, which installs it", err)
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return err
	}
	if p.directory, err = os.MkdirTemp("", "kyma-postgres-"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.directory, "password"), []byte(PostgresPassword), 0o644); err != nil {
		return err
	}
	p.binDirectory = filepath.Dir(program)
	if os.Geteuid() == 0 {
		if err := p.grantAccessToNobody(); err != nil {
			return err
		}
	}
	return runCommand(p.newCommand("initdb", "--pgdata=data", "--username=kyma", "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"))
}

// grantAccessToNobody gives the data directory to the user nobody. It also copies the installation if that user cannot
// execute it, as in the home directory of root.
func (p *Postgres) grantAccessToNobody() error {
	if err := os.Chown(p.directory, nobodyID, nobodyID); err != nil ||
		p.newCommand("postgres", "--version").Run() == nil {
		return err
	}
	installDirectory := filepath.Dir(p.binDirectory)
	p.binDirectory = filepath.Join(p.directory, "installed", "bin")
	return runCommand(exec.Command("cp", "-RP", installDirectory, filepath.Dir(p.binDirectory)))
}

func runCommand(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func (p *Postgres) newCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.binDirectory, program), args...)
	cmd.Dir = p.directory
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	mongod.SetParentDeathSignal(cmd)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobodyID, Gid: nobodyID}
	}
	return cmd
}

func (p *Postgres) startServer() error {
	ports, err := p.reservePorts(1)
	if err != nil {
		return err
	}
	p.Host = formatLoopbackAddress(ports[0])
	return p.startAndWait(p.newCommand("postgres", "-D", "data", "-h", "127.0.0.1", "-p", fmt.Sprint(ports[0]), "-k",
		"",
		"-c", "fsync=off", "-c", "max_connections=200"), func() error { return p.Exec("postgres", "SELECT 1") })
}

// BuildURL returns the URL of database at host, which is Host or the address of a proxy.
func (*Postgres) BuildURL(host, database string) string {
	databaseURL := url.URL{
		Scheme: "postgres", User: url.UserPassword("kyma", PostgresPassword), Host: host, Path: database,
		RawQuery: "sslmode=disable",
	}
	return databaseURL.String()
}

// Exec runs statements in a database.
func (p *Postgres) Exec(database, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.BuildURL(p.Host, database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}

// Stop terminates the server and removes its data.
func (p *Postgres) Stop() {
	p.stopWithSignal(syscall.SIGQUIT)
	_ = os.RemoveAll(p.directory)
}
