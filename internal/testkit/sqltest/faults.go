package sqltest

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrDown is the error of a fault.
var ErrDown = errors.New("the database is down")

// Faults are those of one handle.
type Faults struct {
	mu     sync.Mutex
	isDown bool
	crash  *crash
	delay  atomic.Int64
}

// A crash is a commit at which the database goes down.
type crash struct {
	commits  int // that are still to pass
	applied  bool
	happened chan struct{}
}

// Fail has every transaction fail, until [Faults.Mend].
func (f *Faults) Fail() { f.set(true) }

// Slow adds to the time of each commit from now on.
func (f *Faults) Slow(by time.Duration) { f.delay.Store(int64(by)) }

// Mend ends every failure.
func (f *Faults) Mend() { f.set(false) }

func (f *Faults) set(isDown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isDown = isDown
	f.crash = nil
}

// FailAt lets so many more transactions that write commit, and is [Faults.Fail] from the next commit on. That is applied, or not, and
// fails either way.
func (f *Faults) FailAt(commits int, applied bool) (happened <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crash = &crash{commits: commits, applied: applied, happened: make(chan struct{})}
	return f.crash.happened
}

func (f *Faults) down() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.isDown
}

// atCommit says what becomes of one.
func (f *Faults) atCommit(hasWritten bool) (applies, fails bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.crash
	switch {
	case f.isDown:
		return false, true
	case c == nil || !hasWritten:
		return true, false
	case c.commits > 0:
		c.commits--
		return true, false
	}
	f.isDown = true
	f.crash = nil
	close(c.happened)
	return c.applied, true
}

type connector struct {
	driver.Connector
	faults *Faults
}

// wholeConn is what both drivers' connections have.
type wholeConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{wholeConn: inner.(wholeConn), faults: c.faults}, nil
}

type conn struct {
	wholeConn
	faults     *Faults
	hasWritten bool // in this transaction
}

func (c *conn) ExecContext(ctx context.Context, statement string, values []driver.NamedValue) (driver.Result, error) {
	c.hasWritten = true
	return c.wholeConn.ExecContext(ctx, statement, values)
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if c.faults.down() {
		return nil, ErrDown
	}
	c.hasWritten = false
	inner, err := c.wholeConn.BeginTx(ctx, options)
	return tx{Tx: inner, conn: c}, err
}

type tx struct {
	driver.Tx
	conn *conn
}

func (t tx) Commit() error {
	time.Sleep(time.Duration(t.conn.faults.delay.Load()))
	switch applies, fails := t.conn.faults.atCommit(t.conn.hasWritten); {
	case !fails:
		return t.Tx.Commit()
	case applies:
		return errors.Join(ErrDown, t.Tx.Commit())
	}
	return errors.Join(ErrDown, t.Rollback())
}
